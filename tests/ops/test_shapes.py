"""What a row of the operation table cannot say: shared memory, costs, and every dtype."""

import pytest

import gradten as gt
from gradten._core.autograd import Edge
from gradten._ops.shape import splitting as pieces
from gradten._spec import dtypes

VIEWS = ["x[:]", "x[0]", "x[0:1]", "x.chunk(1)[0]", "x.expand_as(x)", "x[:, gt.tensor(0)]"]
COPIES = ["gt.cat([x])", "gt.pad(x, (0, 0))", "x.roll(0, 0)", "x.T[[0]]", "x.flip(0)", "x.tile(1)"]


@pytest.mark.parametrize("call", VIEWS)
def test_a_view_and_its_base_see_each_others_writes(call):
    x = gt.ones(2, 2)
    y = eval(call)
    y.assign(y * 2)
    assert x.sum().item() == 4 + y.numel()
    x.assign(x * 0)
    assert y.sum().item() == 0


@pytest.mark.parametrize("call", COPIES)
def test_a_write_reaches_no_other_tensor(call):
    x = gt.ones(2, 2)
    y = eval(call)
    y.assign(y * 2)
    assert x.sum().item() == 4
    y = eval(call)
    x.assign(x * 0)
    assert y.mean().item() == 1


def test_iteration_yields_views():
    x = gt.tensor([1.0, 2.0])
    rows = iter(x)
    x.assign(x * 0)
    assert [row.item() for row in rows] == [0, 0]


def test_the_gradients_of_all_pieces_are_joined_once(monkeypatch):
    joins, joined = [], pieces.concatenate
    monkeypatch.setattr(pieces, "concatenate", lambda *given: joins.append(given) or joined(*given))
    x = gt.ones(2, 50, requires_grad=True)
    steps = x.unbind(1)
    loss = sum(t * steps[t].sum() for t in range(3, 40))
    assert gt.grad(loss, x)[0].tolist() == [t if 3 <= t < 40 else 0 for t in range(50)]
    assert len(joins) == 1


def test_pieces_serve_several_backward_passes():
    x = gt.ones(3, requires_grad=True)
    a, b, c = x
    assert gt.grad(a + 2 * c, x).tolist() == [1, 0, 2]
    assert gt.grad(a + b, a).item() == 1
    assert gt.grad(b + b, x).tolist() == [0, 2, 0]


def test_a_failed_pass_leaves_no_gradient_for_the_next():
    def fail(gradient):
        raise KeyboardInterrupt

    x = gt.ones(2, requires_grad=True)
    a, b = x.unbind()
    loss, node = a + b, a._value.node
    edges, node.edges = node.edges, [Edge(node.edges[0].parent, fail, ())]
    with pytest.raises(KeyboardInterrupt):
        loss.backward()
    node.edges = edges
    assert gt.grad(a * 3, x).tolist() == [3, 0]


def test_a_piece_takes_a_sparse_gradient():
    x = gt.ones(4, 1, requires_grad=True)
    rows = gt.embedding(x.chunk(2)[1], gt.tensor([0]), sparse_grad=True)
    assert gt.grad(rows.sum(), x).tolist() == [[0], [0], [1], [0]]


def test_an_empty_dim_splits_into_no_pieces():
    assert gt.zeros(0, 3).split(2) == gt.zeros(0, 3).unbind() == ()


def test_the_joined_dim_keeps_a_name_that_nothing_contradicts():
    key, query, plain = gt.zeros(key=1), gt.zeros(query=2), gt.zeros(3)
    assert gt.cat([plain, key], "key").names == ("key",)
    assert gt.cat([key, plain, query]).names == (None,)


@pytest.mark.parametrize("dtype", sorted(dtypes.ALL, key=repr), ids=repr)
def test_every_dtype_moves(dtype):
    x, i = gt.tensor([[1, 0], [0, 1]]).to(dtype), gt.tensor([1, 1], dtype=gt.int32)
    results = {
        "cat": (gt.cat([x[1], x[0]]), [0, 1, 1, 0]),
        "pad": (gt.pad(x[0], (1, 0), value=1), [1, 1, 0]),
        "take": (x[i, 1], [1, 1]),
        "scatter": (x[0].scatter(0, i, 1), [1, 1]),
        "diag": (x[0].diag(), [[1, 0], [0, 0]]),
    }
    for name, (y, expected) in results.items():
        assert (y.dtype, y.real.to(gt.int64).tolist()) == (dtype, expected), name
    assert x.nonzero().tolist() == [[0, 0], [1, 1]]


@pytest.mark.parametrize("width", [1, 16])
def test_16_bit_sums_accumulate_in_float32(width):
    ones = gt.ones(512, width, dtype=gt.bfloat16)
    total = (ones[:1] * 0).index_add(0, gt.zeros(512, dtype=gt.int64), ones)
    assert total.to(gt.float32).tolist() == [[512] * width]


def test_a_huge_graph_costs_only_its_edges():
    nodes = 10**9
    weights = gt.tensor([1.0, 2.0, 4.0], requires_grad=True)
    edges = gt.tensor([[nodes - 1, 0, 0], [3, 5, 5]], dtype=gt.int32)
    adjacency = gt.sparse_coo_tensor(edges, weights, (nodes, nodes))
    assert adjacency.indices().tolist() == [[0, nodes - 1], [5, 3]]
    assert adjacency.values().tolist() == [6, 1]
    loss = (adjacency.values() * gt.tensor([10.0, 20.0])).sum()
    assert gt.grad(loss, weights).tolist() == [20, 10, 10]


def test_an_entry_that_the_gradient_lacks_gets_zero():
    values = gt.ones(3, requires_grad=True)
    table = gt.sparse_coo_tensor(gt.tensor([[3, 1, 0], [0, 0, 0]]), values, (4, 1))
    assert gt.grad(gt.embedding(table, gt.tensor([1, 1, 2])).sum(), values).tolist() == [0, 2, 0]
