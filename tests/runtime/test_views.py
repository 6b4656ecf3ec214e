"""Writes through views and snapshots. NumPy, whose views write through too, is the reference."""

import copy
import gc
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest

import gradten as gt
from gradten import nn
from gradten._backend.cpu import buffers
from gradten._core.aliases import ancestry

VIEWS = {
    "x[1]": "x[1]",
    "x[:, 1:3]": "x[:, 1:3]",
    "x[::-1, None, 2]": "x[::-1, None, 2]",
    "x[gt.tensor(2)]": "x[2]",
    "x[:, gt.tensor(1)][1:]": "x[1:, 1]",
    "x.T[0]": "x.T[0]",
    "x.reshape(2, 6)[1]": "x.reshape(2, 6)[1]",
    "x.T.view(-1)[:3]": "x[:, 0]",
    "x.chunk(2, 1)[1]": "x[:, 2:]",
    "x.unbind(1)[3]": "x[:, 3]",
    "list(x)[2]": "x[2]",
    "x.diagonal(1)": "x.reshape(-1)[1::5]",
    "x.expand(2, 3, 4)[1]": "x[...]",
    "x.contiguous().flatten()": "x.reshape(-1)",
    "gt.rearrange(x, 'a (b c) -> b a c', b=2)[1]": "x[:, 2:]",
    "gt.einsum('ij -> ji', x)[1]": "x[:, 1]",
    "x.data[0]": "x[0]",
    "x[0].data": "x[0]",
    "x.named('a', 'b').select('b', 0)": "x[:, 0]",
}
WRITES = {
    "y += 2": "y += 2",
    "y[...] = 7": "y[...] = 7",
    "y.mul_(y)": "y *= y",
    "y.zero_()": "y[...] = 0",
    "y[y > 5] = -1": "y[y > 5] = -1",
    "y[[0]] = 9": "y[[0]] = 9",
    "y.assign(-y)": "y[...] = -y",
    "gt.square(y, out=y)": "y *= y",
    "nn.init.ones_(y)": "y[...] = 1",
}


def numbers():
    return np.arange(12, dtype=np.float32).reshape(3, 4)


def run(source, **names):
    scope = {"gt": gt, "nn": nn, **names}
    exec(source, scope)
    return scope


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("view", VIEWS)
def test_a_write_lands_in_the_base_and_shows_in_other_views(view, write):
    ours = run(f"z = x[1:]; y = {view}; x += 1; {write}", x=gt.tensor(numbers()))
    expected = run(f"z = x[1:]; y = {VIEWS[view]}; x += 1; {WRITES[write]}", x=numbers())
    assert [ours[name].tolist() for name in "xyz"] == [expected[name].tolist() for name in "xyz"]


@pytest.mark.parametrize("write", [write for write in WRITES if "y" not in write[2:]])
@pytest.mark.parametrize("snapshot", ["x.detach()", "x[1].detach()", "x.detach().detach()[1]"])
def test_a_snapshot_keeps_its_values_and_a_write_to_it_acts_on_the_current_ones(snapshot, write):
    x, expected = gt.tensor(numbers()), numbers()
    y = eval(snapshot)
    before = y.tolist()
    x += 1
    assert y.tolist() == before
    run(write, y=y)
    expected += 1
    part = expected[1] if "[1]" in snapshot else expected
    run(WRITES[write], y=part)
    assert (x.tolist(), y.tolist()) == (expected.tolist(), part.tolist())
    x += 1
    assert y.tolist() == part.tolist()


def test_a_refused_write_leaves_a_snapshot_its_values():
    x = gt.ones(3)
    y = x.detach()
    with pytest.raises(gt.OutOfRangeError, match=r"^item assignment"):
        y[gt.tensor([0, 3])] = 5.0
    x += 1
    assert (x.tolist(), y.tolist()) == ([2] * 3, [1] * 3)


def test_a_held_gradient_that_gained_a_graph_still_follows_the_next_pass():
    p = gt.ones(1, requires_grad=True)
    p.sum().backward()
    held = p.grad
    p.grad += 0.5 * p
    p.sum().backward()
    assert held.item() == p.grad.item() == 2.5


def test_a_lookup_in_an_outdated_snapshot_is_not_written_back():
    x, index = gt.ones(2), gt.tensor([0])
    y = x.detach()
    y[index] += 1
    y[index] += 1
    x += 10
    for snapshot in (y, y.detach()):
        with pytest.raises(gt.WriteError, match="read from a snapshot whose tensor has changed"):
            snapshot[index] += 1
    assert x.tolist() == [13, 11]


@pytest.mark.parametrize("size", [1, 100_000])
def test_a_snapshot_that_is_added_to_itself_gives_its_own_values(size):
    x = gt.ones(size)
    y = x.detach()
    x += 9
    assert y.add_(y)[0].item() == x[0].item() == 11


def test_a_sparse_tensor_is_written_to_as_a_whole():
    x = gt.eye(2).to_sparse()
    x *= 3
    x.data += x
    assert x.to_dense().tolist() == [[6, 0], [0, 6]]
    assert x.zero_().values().tolist() == []


def test_a_frozen_tensor_that_is_written_to_becomes_a_result():
    w, x = gt.ones(2, requires_grad=True), gt.ones(2, requires_grad=True).requires_grad_(False)
    x[...] = w
    x[0] /= 2
    assert gt.grad(x.sum(), w).tolist() == [0.5, 1]


def test_a_row_takes_the_column_that_crosses_it():
    x = gt.arange(9).reshape(3, 3)
    x[1] = x[:, 2]
    assert x[1].tolist() == [2, 5, 8]


@pytest.mark.parametrize("call", ["x.contiguous()", "x.flatten()", "+x", "x.float()"])
def test_a_leaf_stays_one_through_an_operation_with_nothing_to_do(call):
    y = eval(call, {"x": gt.ones(2, requires_grad=True)})
    y.sum().backward()
    assert y.grad.tolist() == [1, 1]


def test_a_moving_average_of_state_dicts_lands_in_the_model():
    model, average = nn.Linear(1, 1), nn.Linear(1, 1)
    nn.init.ones_(model.bias), nn.init.zeros_(average.bias)
    entries = average.state_dict()
    for _ in range(2):
        for key, value in model.state_dict().items():
            entries[key].lerp_(value, 0.5)
    assert average.bias.tolist() == [0.75]


def test_a_reshape_that_copied_is_never_stale_and_loses_no_write():
    x = gt.tensor(numbers())
    flat = x[:, :2].reshape(-1)
    for write in ("y[0] = 1", "y.zero_()", "y[:2] += 1", "y.detach().zero_()"):
        with pytest.raises(gt.WriteError, match="reshape had to copy"):
            run(write, y=flat)
    x[:, 3] = 0
    assert flat.tolist() == [0, 1, 4, 5, 8, 9]
    x[0, 0] = 5
    for read in (flat.tolist, flat.sum, lambda: flat[0]):
        with pytest.raises(gt.WriteError, match="source was overwritten"):
            read()


def test_a_reshape_that_copied_takes_the_writes_that_can_only_be_meant_for_it():
    x = gt.ones(2, 3)
    flat = x.T.reshape(-1)
    flat += 1
    flat[0] = 7
    assert (flat.tolist(), x.sum().item()) == ([7, 2, 2, 2, 2, 2], 6)
    of_a_temporary = (x + 1).T.reshape(-1)
    assert of_a_temporary.fill_(3).sum().item() == 18


@pytest.mark.parametrize(
    ("statement", "error", "words"),
    [
        ("x[0].expand(2, 4).add_(1)", gt.WriteError, "add_: the tensor is expanded"),
        ("x.unfold(1, 2, 2).zero_()", gt.WriteError, "unfold had to copy"),
        ("gt.einsum('ii -> i', x[:, :3]).zero_()", gt.WriteError, "einsum had to copy"),
        ("s = x.to_sparse(); s.values().mul_(2)", gt.WriteError, "values had to copy"),
        ("x += gt.ones(2, 3, 4)", gt.ShapeError, r"\+=: a write cannot change the shape"),
        ("i = x.long(); i /= 2", gt.DTypeError, "cannot change the dtype from int64 to float32"),
        ("x.long()[0] = x[1]", gt.DTypeError, "float32 values would be cut to fit int64"),
        ("x.long()[0] = 0.5", gt.DTypeError, "a float scalar needs a float tensor"),
        ("x[0] = gt.ones(3)", gt.ShapeError, "item assignment"),
        ("x[0] = [1, 2, 3, 4]", gt.ArgumentError, "item assignment"),
        ("x[3] = 1", gt.ShapeError, "out of range"),
        ("x.data = gt.ones(4, 3)", gt.ShapeError, "cannot change the shape"),
        ("x.data = x.double()", gt.DTypeError, "module.to"),
        ("x.fill_(x[0])", gt.ShapeError, "0-d tensor"),
        ("x.exp_(out=x)", gt.ArgumentError, "takes no out"),
        ("x.normal_(0, -1)", gt.ArgumentError, "normal_: std must be at least 0"),
        ("x.long().uniform_()", gt.DTypeError, "uniform_"),
        ("x.requires_grad_().add_(1)", gt.GradientError, "no_grad"),
        ("x.requires_grad_()[0] = 1", gt.GradientError, "no_grad"),
        ("(x.requires_grad_() * 2).requires_grad = False", gt.GradientError, "no leaf"),
        ("x.long().requires_grad_()", gt.GradientError, "only a float tensor"),
        ("x.retain_grad()", gt.GradientError, "has no gradient"),
    ],
)
def test_a_write_that_cannot_land_is_refused_and_changes_nothing(statement, error, words):
    x = gt.tensor(numbers())
    with pytest.raises(error, match=words):
        run(statement, x=x)
    assert x.tolist() == numbers().tolist()


@pytest.mark.parametrize("update", ["p -= 0.5 * p.grad", "p.data -= 0.5 * p.grad", "p[:] -= 0.5"])
def test_the_textbook_update_trains(update):
    model = nn.Linear(2, 1, bias=False)
    nn.init.ones_(model.weight)
    model(gt.ones(2)).sum().backward()
    with gt.no_grad():
        run(f"for p in model.parameters(): {update}", model=model)
    assert model(gt.ones(2)).item() == 1


def test_a_constant_gains_the_gradient_of_what_is_written_to_it():
    w = gt.tensor([1.0, 2.0], requires_grad=True)
    table = gt.zeros(2, 2)
    named, earlier_view = table.named("a", "b"), table[0]
    row = table[0]
    row += w * w
    total = gt.zeros(())
    total += named.sum() + earlier_view.sum()
    assert all(x.requires_grad for x in (table, named, earlier_view, total))
    assert gt.grad(total, w).tolist() == [4, 8]


def test_a_checked_function_that_fills_its_argument_gives_the_caller_the_gradient():
    @gt.checked
    def fill(out: gt.Float[gt.Tensor, "n=2"], w: gt.Tensor) -> None:
        out[0] = w

    w, out = gt.tensor(3.0, requires_grad=True), gt.zeros(2)
    fill(out, w)
    assert gt.grad((out * out).sum(), w).item() == 6


def test_writes_have_second_derivatives():
    def function(x):
        y = x * x
        y[0, 1:] *= x[1, :2]
        y.diagonal().exp_()
        y[gt.tensor([1]), gt.tensor([2])] = x[0, 0] ** 3
        return y.tanh_()

    gt.manual_seed(0)
    x = gt.rand(2, 3, dtype=gt.float64, requires_grad=True)
    assert gt.testing.gradcheck(function, x)
    assert gt.testing.gradgradcheck(function, x)


def test_data_follows_its_tensor_until_the_tensor_is_given_other_data():
    p = gt.ones(2, requires_grad=True)
    old = p.data
    p.grad = gt.ones(2)
    gt.optim.SGD([p], lr=0.5).step()
    p.data = gt.zeros(2)
    p.data += 3
    assert (old.tolist(), old.requires_grad, p.tolist()) == ([0.5] * 2, False, [3] * 2)
    p.data = old
    assert p.tolist() == [0.5] * 2


SHARED_BY_DATA = {
    "p.data = y": ("y += 1", 2),
    "p.data = y.data": ("y += 1", 2),
    "q = gt.parameter(y); p.data = q.data": ("q.data.add_(1)", 2),
    "flat = gt.ones(6); p.data = flat[1:5].view(2, 2)": ("flat += 1", 2),
    "old = p.data; p.data = y; p.data = old": ("y += 1; old += 3", 3),
    "p.data = y.detach()": ("y += 1", 1),
    "p.data = p.data + 1; p.data = p.data.T": ("p.data[0] = 1", 1),
}


@pytest.mark.parametrize("binding", SHARED_BY_DATA)
def test_setting_data_ties_a_tensor_to_the_new_elements(binding):
    write, expected = SHARED_BY_DATA[binding]
    p = gt.parameter(gt.zeros(2, 2))
    optimizer = gt.optim.SGD([p], lr=0.5)
    run(f"{binding}; {write}", p=p, y=gt.ones(2, 2))
    assert p.tolist() == [[expected] * 2] * 2
    p.sum().backward()
    optimizer.step()
    assert p.tolist() == [[expected - 0.5] * 2] * 2


@pytest.mark.parametrize("alias", ["x.detach()", "x[:]", "x.detach().requires_grad_()"])
def test_setting_data_writes_nothing_to_what_the_tensor_came_from(alias):
    x = gt.zeros(2)
    y = eval(alias, {"x": x})
    y.data = y.data + 1
    y.data.add_(1)
    assert (x.tolist(), y.tolist()) == ([0, 0], [2, 2])


def test_a_tensor_whose_layout_is_an_accident_flattens_to_a_view():
    layer = nn.Linear(2, 2, bias=False)
    layer.load_state_dict({"weight": gt.zeros(2, 2).mT})
    (layer.weight.T * gt.ones(2, 2)).sum().backward()
    weights, gradients = layer.weight.data.flatten(), layer.weight.grad.flatten()
    weights += 2
    gradients[1] = 5
    assert (layer.weight.sum().item(), layer.weight.grad.tolist()) == (8, [[1, 5], [1, 1]])


@pytest.mark.parametrize("layer", ["ReLU(", "Threshold(0, 0, ", "Dropout(1.0, ", "ReLU6("])
def test_a_layer_in_place_writes_to_its_input(layer):
    x = -gt.ones(2, requires_grad=True)
    assert eval(f"nn.{layer}inplace=True)")(x) is x
    assert x.tolist() == [0, 0]


def test_a_converted_parameter_may_be_written_to_and_passes_its_gradient_on():
    p = gt.parameter(gt.ones(1))
    scaled, clamped = p.double(), p.double()
    scaled *= 3
    with gt.no_grad():
        clamped.clamp_(0, 0.5)
    assert gt.grad((scaled + clamped).sum(), p).item() == 4


def test_a_pickle_with_buffers_out_of_band_is_a_copy():
    x, buffers = gt.zeros(4), []
    y = pickle.loads(pickle.dumps(x, 5, buffer_callback=buffers.append), buffers=buffers)
    x += 1
    assert y.tolist() == [0] * 4


def test_an_addition_to_a_copy_that_pytorch_may_not_have_made_lands_or_is_refused():
    stretched = gt.ones(4).expand(3, 4).clone()
    flat = stretched.flatten()
    flat *= 0
    assert stretched.sum().item() == 0
    permuted = gt.ones(2, 3).T * 2
    flat = permuted.flatten()
    with pytest.raises(gt.WriteError, match="flatten had to copy"):
        flat *= 0


@pytest.mark.parametrize("size", [3, 200])
def test_a_result_lies_in_memory_as_its_first_operand_does_at_any_size(size):
    x = gt.ones(size, size)
    assert (x.T + x).numpy().flags.f_contiguous
    assert (x + x.T).numpy().flags.c_contiguous


def test_tied_entries_gain_a_gradient_together(tmp_path):
    layer = nn.Linear(1, 1)
    layer.again = layer.bias
    gt.save(layer.state_dict(), tmp_path / "state")
    copies = [gt.load(tmp_path / "state"), pickle.loads(pickle.dumps(layer.state_dict()))]
    for state in (layer.state_dict(), *copies):
        state["again"].requires_grad_()
        assert gt.grad((state["bias"] + 2 * state["again"]).sum(), state["bias"]).item() == 3


def test_a_graph_from_before_a_conversion_fills_the_converted_gradient():
    layer = nn.Linear(1, 1)
    loss = layer(gt.ones(1)).sum()
    layer.to(gt.float16).to(gt.float64)
    loss.backward()
    assert (layer.bias.grad.dtype, layer.bias.grad.item()) == (gt.float64, 1)


def test_a_function_may_write_to_the_argument_that_vjp_gives_it():
    x = gt.ones(1)
    assert gt.vjp(lambda x: x.mul_(3).square(), x, x)[1].item() == 18
    assert x.item() == 1


def test_a_buffer_stays_a_constant_through_an_update_without_gradients():
    norm = nn.BatchNorm1d(2)
    with gt.no_grad():
        norm.running_mean += norm.weight
    assert norm.eval()(gt.ones(3, 2)).sum().item() == 0


def test_a_buffer_that_gained_a_gradient_is_pickled_as_a_buffer():
    norm = nn.BatchNorm1d(2)
    norm.running_mean += norm.weight
    assert list(dict(pickle.loads(pickle.dumps(norm)).named_parameters())) == ["weight", "bias"]


def test_the_data_of_a_dead_tensor_is_lent_apart_from_its_snapshots():
    x = gt.ones(2)
    before, data = x.detach(), x.data
    del x
    assert not np.shares_memory(np.from_dlpack(data), before.numpy())


def test_an_anomaly_is_blamed_on_the_write_that_made_it():
    with gt.detect_anomaly(), pytest.raises(gt.AnomalyError, match=r"^sqrt_: made NaN"):
        gt.ones(2)[1:].sub_(2).sqrt_()


def test_a_state_that_is_reshaped_at_each_step_keeps_few_ancestors():
    w = gt.ones((), requires_grad=True)
    x = first = gt.zeros(2, 2)
    for _ in range(100):
        x = x.view(4).add_(w).view(2, 2).T
        x = x.add_(w).T
    assert len(ancestry(x)[1]) < 20
    assert (first.sum().item(), gt.grad(first.sum() + x[0, 1], w).item()) == (800, 1000)


def test_a_saved_row_does_not_make_each_write_copy_its_table():
    w, table, terms = gt.ones(8, requires_grad=True), gt.zeros(50, 8), []
    memory = table._value.data
    for row in range(50):
        table[row] = row
        terms.append((table[row] * w).sum())
    table.zero_()
    assert table._value.data is memory
    assert gt.grad(sum(terms), w).tolist() == [sum(range(50))] * 8


def test_a_write_through_data_leaves_an_earlier_graph_its_values():
    p = gt.full((1,), 3.0, requires_grad=True)
    loss = (p * p).sum()
    p.data.mul_(10)
    assert (gt.grad(loss, p).item(), p.item()) == (6, 30)


@pytest.mark.parametrize("alias", ["y.detach()", "y.data", "y[0].detach()", "y[0].data"])
def test_a_detached_tensor_does_not_keep_the_graph_alive(alias):
    scope = {"y": gt.ones(2, requires_grad=True).exp()}
    kept = eval(alias, scope)
    value = weakref.ref(scope.pop("y")._value)
    assert value() is None
    assert kept.mul_(0).sum().item() == 0


def test_an_optimiser_trains_a_leaf_that_is_a_view():
    flat = gt.ones(4)
    p = flat[:2].requires_grad_()
    (p * p).sum().backward()
    gt.optim.SGD([p], lr=0.25).step()
    assert (p.tolist(), flat.tolist()) == ([0.5, 0.5], [0.5, 0.5, 1, 1])


def test_requires_grad_can_be_switched_and_keeps_the_gradient():
    model = nn.Linear(1, 1)
    model(gt.ones(1)).sum().backward()
    earlier = model(gt.ones(1)).sum()
    assert not model.requires_grad_(False)(gt.ones(1)).requires_grad
    earlier.backward()
    model.bias.requires_grad = True
    model(gt.ones(1)).sum().backward()
    assert [(p.requires_grad, p.grad.item()) for p in model.parameters()] == [(False, 1), (True, 2)]


def test_a_retained_gradient_is_that_of_the_latest_values():
    y = gt.ones(1, requires_grad=True) * 2
    y.retain_grad()
    y *= 3
    (y * y).sum().backward()
    assert y.grad.tolist() == [12]


def test_autograd_grad_gives_a_tuple_and_sums_over_outputs():
    a, b, unused = (gt.tensor([value], requires_grad=True) for value in (2.0, 3.0, 4.0))
    found = gt.autograd.grad([a * b, a * a], [a, b, unused], [gt.ones(1), None], allow_unused=True)
    assert [x and x.item() for x in found] == [7, 2, None]
    (slope,) = gt.autograd.grad(a**3, a, create_graph=True)
    assert gt.autograd.grad(slope, a)[0].item() == 12
    with pytest.raises(gt.GradientError, match=r"does not depend on inputs\[0\]"):
        gt.autograd.grad(a * b, [unused])


def test_copies_of_a_view_are_tensors_of_their_own():
    x = gt.ones(2, 2)
    for y in (copy.deepcopy(x[0]), pickle.loads(pickle.dumps(x[0])), x[0].clone()):
        y += 1
    assert x.sum().item() == 4


def test_a_dry_run_leaves_views_and_snapshots_as_they_were():
    x, w = gt.ones(2, 2), gt.ones(2, requires_grad=True)
    row, before = x[0], x.detach()
    with gt.dry_run():
        row += w
        before.zero_()
        assert x.requires_grad
    assert (x.tolist(), row.tolist(), x.requires_grad) == ([[1, 1]] * 2, [1, 1], False)
    x += 1
    assert (row.tolist(), before.sum().item()) == ([2, 2], 4)


def test_a_long_chain_of_views_follows_its_root():
    x = y = gt.zeros(5000)
    for _ in range(4999):
        y = y[1:]
    x += 1
    y += 1
    assert x[-2:].tolist() == [1, 2]


def test_random_fills_have_their_distributions():
    gt.manual_seed(0)
    x = gt.zeros(20_000)
    moments = {
        "normal_(3, 2)": (3, 2),
        "uniform_(1, 4)": (2.5, 3 / 12**0.5),
        "exponential_(2)": (0.5, 0.5),
        "bernoulli_(0.2)": (0.2, 0.4),
        "random_(0, 2)": (0.5, 0.5),
    }
    for call, expected in moments.items():
        eval(f"x.{call}")
        assert (x.mean().item(), x.std().item()) == pytest.approx(expected, rel=0.05), call


def test_writes_along_a_dim_and_to_a_diagonal():
    x = gt.zeros(row=2, column=3).fill_diagonal_(1)
    x.index_fill_("column", gt.tensor([2]), 5).index_copy_(0, gt.tensor([1]), gt.full((1, 3), 7.0))
    assert x.tolist() == [[1, 0, 5], [7, 7, 7]]


UPDATES = [
    *("x += y", "x *= 2", "x.add_(y, alpha=0.1)", "x.lerp_(y, 0.1)", "x.clamp_(0, 1)", "x.zero_()"),
    *("x.addcmul_(y, y, value=0.1)", "x.copy_(y)", "x.data -= y", "x.detach().mul_(0.5)"),
    *("x[:900] += 1", "x.masked_fill_(mask, 0)", "x[mask] = 0", "p.sub_(y)", "p.data.add_(y)"),
    *("x[5] = y[0]; x[:6].sum()", "x[:, 5] = 1; x[:, :6].T @ y[:, :1]", "x[index] = y[:1]"),
    *("x.index_add_(0, index, y[:1])", "x.index_copy_(0, index, y[:1])", "x[index[0]] += 1"),
    *("x[3] = 1; kept.append(x[3].detach())", "x[3] = 1; kept.append(x[3].numpy())"),
]


@pytest.mark.parametrize("update", UPDATES)
def test_an_update_of_a_large_tensor_allocates_no_tensor(update):
    x, y = gt.ones(1000, 1000), gt.ones(1000, 1000)
    names = {"x": x, "y": y, "p": gt.parameter(x), "mask": y > 0, "index": gt.tensor([7])}
    with gt.no_grad():
        run(update, **names, kept=[])
        gc.collect()
        buffers.release()
        tracemalloc.start()
        run("\n".join([update] * 2), **names, kept=[])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 400_000


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("on_gpu", [False, True])
@pytest.mark.parametrize("flatten", [lambda x: x.contiguous(), lambda x: x.reshape(-1)])
def test_a_write_to_a_row_of_a_column_major_gradient_lands(flatten, on_gpu, compiled, request):
    device = request.getfixturevalue("device") if on_gpu else "cpu"

    def bump(part):
        flat = flatten(part)
        flat += 1

    bump = gt.compile(bump) if compiled else bump
    # A compiled function that writes to a view by an index tensor runs plainly, and warns.
    for index in (0, 0, 1, 2 if compiled else gt.tensor(2, device=device)):
        weight = gt.ones(3, 4, 5, device=device, requires_grad=True)
        (weight.permute(2, 1, 0) * gt.ones(5, 4, 3, device=device)).sum().backward()
        bump(weight.grad[index])
        expected = np.ones((3, 4, 5))
        expected[int(index)] = 2
        assert weight.grad.tolist() == expected.tolist()
