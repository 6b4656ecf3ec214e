"""`vmap`: its arguments, its graph, writes and randomness within it, and what it refuses."""

import gc
import tracemalloc
import weakref
from collections import namedtuple

import numpy as np
import pytest

import gradten as gt
from gradten import nn
from gradten.errors import ArgumentError, ShapeError, TransformError, WriteError
from gradten.func import grad, jacrev, vmap
from tests.ops.running import a_gpu


def randn(*shape, **options):
    return gt.randn(*shape, dtype=gt.float64, **options)


def looped(function):
    return lambda *wholes: gt.stack([function(*each) for each in zip(*wholes, strict=True)])


def assert_close(actual, expected):
    np.testing.assert_allclose(actual.detach().numpy(), expected.detach().numpy(), 1e-9, 1e-11)


@pytest.fixture(autouse=True)
def seeded():
    gt.manual_seed(0)


def test_dims_are_chosen_by_index_or_name():
    x, w = randn(feature=3, batch=2), randn(feature=3)
    y = gt.vmap(lambda row, w: row * w, ("batch", None))(x, w)
    assert y.names == ("batch", "feature")
    assert_close(y, x.T * w)
    assert vmap(gt.sin, -1, 1)(x).names == ("feature", "batch")
    assert vmap(gt.sin, 1, "example")(x).names == ("example", "feature")
    assert vmap(lambda row: row.sum("feature"), 1)(x).shape == (2,)


def test_nests_keywords_and_shared_results():
    pair = namedtuple("pair", "first second")
    x, w = randn(4, 3), randn(3)

    def function(given, items, *, scale):
        return {"y": pair(given["x"] * given["w"] * scale, [items[0].sum(), None]), "w": w, "n": 5}

    mapped = vmap(function, ({"x": 0, "w": None}, 1), {"y": 0, "w": None, "n": None})
    result = mapped({"w": w, "x": x}, [x.T], scale=2)
    assert_close(result["y"].first, x * w * 2)
    assert_close(result["y"].second[0], x.sum(1))
    assert result["w"] is w
    assert result["n"] == 5
    assert_close(vmap(lambda _: w)(x), w.expand(4, 3))


@pytest.mark.parametrize("chunk_size", [None, 1, 2, 9])
def test_backward_passes_through_vmap(chunk_size):
    x, w = randn(5, 3, requires_grad=True), randn(6, 3, requires_grad=True)

    def function(row):
        a, b = (w * 2).chunk(2)
        return (a @ row).tanh() * (b @ row) + w.sum()

    found = []
    for mapped in (vmap(function, chunk_size=chunk_size), looped(function)):
        first = gt.grad(mapped(x).sin().sum(), (x, w), create_graph=True)
        found.append([*first, *gt.grad(sum((g * g).sum() for g in first), (x, w))])
    for actual, expected in zip(*found, strict=True):
        assert_close(actual, expected)


def test_nested_maps_close_over_each_other():
    x, y, w = (randn(n, 3, requires_grad=True) for n in (4, 5, 3))

    def kernel_matrix(mapper):
        return mapper(lambda a: mapper(lambda b: ((a - b) @ w).norm() + a.sum())(y))(x)

    actual, expected = kernel_matrix(vmap), kernel_matrix(looped)
    assert_close(actual, expected)
    gradients = [gt.grad(each.sin().sum(), (x, y, w)) for each in (actual, expected)]
    for a, b in zip(*gradients, strict=True):
        assert_close(a, b)


def test_a_shared_weight_gets_no_gradient_for_each_example():
    x, layer = gt.randn(2000, 64), nn.Linear(64, 64)

    def step():
        slopes = vmap(grad(lambda row: layer(layer(row).tanh()).sum()))(x)
        slopes.square().sum().backward()

    step()
    tracemalloc.start()
    step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * layer.weight.numel() * 4 / 3


def test_the_graph_is_freed_without_the_collector():
    w = randn(3, requires_grad=True)
    gc.disable()
    try:
        y = vmap(lambda row: (row * w).exp())(randn(4, 3))
        memory = weakref.ref(y._value.data)
        y.sum().backward()
        del y
        assert memory() is None
    finally:
        gc.enable()


def fill_rows(x):
    out = x.new_zeros(3, 3)
    out[0] = x
    view = out[1]
    out[1:, :2] += x[:2] * 2
    out.T[2].mul_(x)
    out[2, [0, 2]] = x[1:].sin()
    out[out < 0] = 0.5
    return out * view


def write_at_index(x):
    y = x.clone()
    y[x.argmax()] = x.sum()
    y[x.argmin()].mul_(3)
    return y.index_add_(0, x.argsort(0)[:2], x[:2] ** 2)


def write_outside_graph(x):
    y = x * 2
    with gt.no_grad():
        y[0] = 7
        y.clamp_(max=5)
    z = x.detach().clone().detach()
    z += x
    return y * z


def write_to_out(x):
    out = gt.zeros_like(x)
    gt.softmax(x.detach(), 0, out=out)
    return out * x


def write_to_complex_part(x):
    z = gt.complex(x, x)
    z.real[0] = x[1] * 3
    return z.abs()


@pytest.mark.parametrize(
    "function",
    [fill_rows, write_at_index, write_outside_graph, write_to_out, write_to_complex_part],
)
def test_writes_to_local_tensors(function):
    x = randn(4, 3, requires_grad=True)
    assert_close(vmap(function)(x), looped(function)(x))
    assert_close(vmap(function)(x.detach()), looped(function)(x))
    assert_close(*[gt.grad(each(function)(x).sin().sum(), x) for each in (vmap, looped)])
    assert_close(vmap(jacrev(function))(x), looped(jacrev(function))(x))
    assert_close(vmap(vmap(function))(x.view(2, 2, 3)).flatten(0, 1), looped(function)(x))


@pytest.mark.parametrize("chunk_size", [None, 1])
def test_a_write_to_an_argument_reaches_the_caller(chunk_size):
    x = gt.zeros(3, 2)
    vmap(lambda column, k: column[1:].add_(k), (1, 0), chunk_size=chunk_size)(
        x, gt.tensor([1.0, 2])
    )
    assert x.tolist() == [[0, 0], [1, 2], [1, 2]]


def test_results_keep_their_values_when_the_argument_is_written():
    x = gt.ones(2, 3)
    y = vmap(lambda row: row[:2])(x)
    x += 1
    assert (x.unique().tolist(), y.unique().tolist()) == ([2], [1])


@pytest.mark.parametrize("chunk_size", [None, 2])
@pytest.mark.parametrize(
    "draw", [lambda x: gt.dropout(x, 0.5), gt.randn_like, lambda x: x * gt.randperm(40)]
)
def test_randomness(draw, chunk_size):
    x = gt.ones(4, 40)
    for randomness, count in (("same", 1), ("different", 4)):
        drawn = vmap(draw, randomness=randomness, chunk_size=chunk_size)(x)
        assert len({tuple(row) for row in drawn.tolist()}) == count
    with pytest.raises(TransformError, match='randomness="different" or "same"'):
        vmap(draw)(x)


def test_no_examples():
    w = randn(3, 2, requires_grad=True)
    y = vmap(lambda row: (row @ w).softmax(0))(randn(0, 3))
    assert y.shape == (0, 2)
    assert not gt.grad(y.sum(), w).any()


def test_a_dry_run_gives_the_types():
    with gt.dry_run():
        net = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Flatten(0), nn.Linear(144, 1)).to("cuda")
        x = gt.randn(10**6, 3, 8, 8, device="cuda")
        slopes = vmap(grad(lambda image: net(image.transpose(1, 2).contiguous()).sum()))(x)
        slopes.sum().backward()
        assert (slopes.shape, net[0].weight.grad.shape) == (x.shape, (4, 3, 3, 3))


def test_on_a_gpu():
    x, w = gt.randn(4, 3), gt.randn(3, 2)
    function = vmap(grad(lambda w, row: (row @ w).log_softmax(0)[0]), (None, 0))
    with a_gpu() as device:
        actual = function(w.to(device), x.to(device)).cpu()
    np.testing.assert_allclose(actual.numpy(), function(w, x).numpy(), 1e-4, 1e-6)


def test_a_batched_tensor_can_be_printed():
    shown = []
    vmap(lambda row: shown.append(repr(row)))(gt.zeros(2, feature=3))
    assert "float32[feature=3]" in shown[0]
    assert "batched" in shown[0]


def test_an_anomaly_within_vmap_is_found():
    with gt.detect_anomaly(), pytest.raises(gt.AnomalyError, match="log"):
        vmap(gt.log)(gt.tensor([[1.0], [-1.0]]))


def test_a_bad_value_is_refused_with_its_example():
    p = gt.tensor([[0.5], [1.5]])
    with pytest.raises(ArgumentError, match="between 0 and 1, in example 1 of vmap"):
        vmap(gt.binary_cross_entropy)(p, gt.ones(2, 1))
    with pytest.raises(IndexError, match="indexing"):
        vmap(lambda row, i: row[i])(gt.zeros(2, 3), gt.tensor([3, 0]))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.sum().item(), "item: vmap cannot pass through"),
        (lambda x: x if x.sum() > 0 else -x, "use gt.where in place of `if`"),
        (lambda x: x.numpy(), "numpy: vmap cannot"),
        (lambda x: x[x > 0], "indexing: .* shape would differ"),
        (lambda x: x.nonzero(), "nonzero: .* shape would differ"),
        (lambda x: x.unique(), "unique: .* shape would differ"),
        (lambda x: x.to_sparse(), "to_sparse: .* sparse"),
        (lambda x: gt.zeros(3).add_(x), "cannot write a batched tensor"),
        (lambda x: gt.zeros(3).__setitem__(0, x[0]), "cannot write a batched tensor"),
        (lambda x: gt.zeros(3).__setitem__(x.argmax(), 1), "cannot write a batched tensor"),
        (lambda x: nn.BatchNorm1d(1)(x[:, None]), "track_running_stats=False"),
        (
            lambda x: (x * gt.ones(3, requires_grad=True)).sum().backward(),
            "(?s)backward: .*gt.func.grad",
        ),
    ],
)
def test_what_vmap_cannot_pass_through_is_named(function, message):
    with pytest.raises(TransformError, match=message):
        vmap(function)(gt.randn(2, 3))


def test_a_write_to_an_expanded_tensor_is_refused():
    with pytest.raises(WriteError, match="expanded"):
        vmap(lambda x: x.clone().expand(2, 3).add_(1))(gt.zeros(4, 3))


@pytest.mark.parametrize(
    "use", [lambda x: x + 1, lambda x: x @ x, lambda x: x.tolist(), lambda x: x[0], vmap(gt.sin)]
)
def test_an_escaped_tensor_is_refused(use):
    kept = []
    vmap(kept.append)(gt.zeros(2, 3))
    with pytest.raises(TransformError, match="outside the vmap"):
        use(kept[0])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: vmap(gt.add)(x, x.T), ShapeError, r"sizes differ: batch=2 of args\[0\]"),
        (lambda x: vmap(gt.add)(x, gt.ones(time=2)), ShapeError, "names differ"),
        (lambda x: vmap(gt.sin, "bach")(x), ShapeError, "did you mean 'batch'"),
        (lambda x: vmap(gt.sin, 2)(x), ShapeError, "no dim 2"),
        (lambda x: vmap(gt.sin, 0, 3)(x), ShapeError, "cannot go at 3"),
        (lambda x: vmap(gt.sin)(x.sum()), ShapeError, "0-d"),
        (lambda x: vmap(gt.add)(x, 1), ArgumentError, r"args\[1\] must be a tensor, got int"),
        (lambda x: vmap(gt.add, (0,))(x, x), ArgumentError, "in_dims has 1 item, but args has 2"),
        (lambda x: vmap(gt.sin, None)(x), ArgumentError, "no argument is mapped"),
        (lambda x: vmap(len)(x), ArgumentError, "result must be a tensor"),
        (lambda x: vmap(gt.sin, 0, None)(x), TransformError, "out_dims is None"),
        (lambda x: vmap(gt.sin, randomness="yes"), ArgumentError, "randomness must be"),
        (lambda x: vmap(gt.sin, chunk_size=0), ArgumentError, "chunk_size"),
        (lambda x: vmap(x), ArgumentError, "func must be a function"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=f"(?s)^vmap: .*{message}"):
        call(gt.zeros(batch=2, feature=3))


@pytest.mark.parametrize("part", [lambda row: row, lambda row: row[1:], lambda row: row[None].mT])
def test_a_returned_view_of_an_argument_refuses_a_write_that_would_be_lost(part):
    x = gt.ones(4, 3)
    with pytest.raises(WriteError, match="vmap had to copy"):
        vmap(part)(x).zero_()
    assert not vmap(lambda row: part(row) * 2)(x).zero_().any()
    of_temporary = vmap(part)(x.clone())
    assert not of_temporary.zero_().any()
    assert x.all()


def test_a_jacobian_of_a_view_takes_writes():
    assert jacrev(lambda x: x)(gt.ones(2)).add_(1).tolist() == [[2, 1], [1, 2]]


def test_an_error_in_a_later_chunk_counts_from_the_first_example():
    matrices = gt.eye(2).repeat(5, 1, 1)
    matrices[3] = 0
    with pytest.raises(gt.LinAlgError, match="in example 3 of vmap"):
        vmap(gt.linalg.inv, chunk_size=2)(matrices)
