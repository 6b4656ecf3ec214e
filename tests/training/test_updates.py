"""The optimisers' arithmetic on every kind of kernel, against the papers' formulas in NumPy."""

import tracemalloc

import numpy as np
import pytest

import gradten as gt
from gradten import nn, optim
from gradten._backend.cuda import updates
from tests.ops.running import a_gpu


def sgd(p, gradients, lr, momentum=0, dampening=0, weight_decay=0, nesterov=False, maximize=False):
    for step, g in enumerate(gradients):
        g = (-g if maximize else g) + weight_decay * p
        velocity = g if step == 0 else momentum * velocity + (1 - dampening) * g
        p = p - lr * (g + momentum * velocity if nesterov else velocity if momentum else g)
    return p


def adam(p, gradients, lr, betas=(0.9, 0.999), eps=1e-8, weight_decay=0, amsgrad=False, shrink=0):
    m = v = peak = 0
    for step, g in enumerate(gradients, 1):
        g = g + weight_decay * p
        m, v = betas[0] * m + (1 - betas[0]) * g, betas[1] * v + (1 - betas[1]) * g**2
        peak = np.maximum(peak, v) if amsgrad else v
        direction = m / (1 - betas[0] ** step) / (np.sqrt(peak / (1 - betas[1] ** step)) + eps)
        p = p - lr * (direction + shrink * p)
    return p


def adamw(p, gradients, weight_decay=0.01, **options):
    return adam(p, gradients, shrink=weight_decay, **options)


REFERENCES = {"SGD": sgd, "Adam": adam, "AdamW": adamw}
SHAPES = [(), (0,), (3, 5), (67,)]


def array(x):
    return x.to_dense().to(gt.float64).numpy()


def trained(device, name, options, dtype=gt.float32, shapes=SHAPES, steps=4):
    """Each parameter, with what the reference makes of it."""
    generator = gt.Generator(0)
    draws = [
        [gt.randn(shape, generator=generator).to(dtype) for _ in range(steps + 1)]
        for shape in shapes
    ]
    parameters = [gt.parameter(start.to(device)) for start, *_ in draws]
    optimizer = getattr(optim, name)(parameters, **options)
    for step in range(1, steps + 1):
        for p, drawn in zip(parameters, draws, strict=True):
            p.grad = drawn[step].to(device)
        optimizer.step()
    expected = [REFERENCES[name](array(p), map(array, rest), **options) for p, *rest in draws]
    return optimizer, zip(parameters, expected, strict=True)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "dampening": 0.5, "weight_decay": 0.1, "maximize": True}),
        ("SGD", {"momentum": 0.9, "nesterov": True}),
        ("Adam", {"betas": (0.5, 0.3), "eps": 0.1, "weight_decay": 0.2, "amsgrad": True}),
        ("AdamW", {"weight_decay": 0.3}),
    ],
)
def test_steps_follow_the_formula(device, name, options):
    for p, expected in trained(device, name, {"lr": 0.1, **options})[1]:
        np.testing.assert_allclose(array(p), expected, 1e-5, 1e-6)


def test_float64_keeps_its_precision(device):
    for p, expected in trained(device, "AdamW", {"lr": 0.1}, gt.float64)[1]:
        np.testing.assert_allclose(array(p), expected, 1e-13, 1e-14)


@pytest.mark.parametrize("dtype", [gt.float16, gt.bfloat16])
def test_16_bit_parameters_are_their_rounded_float32_masters(device, dtype):
    optimizer, pairs = trained(device, "AdamW", {"lr": 1e-4}, dtype)
    for p, expected in pairs:
        state = optimizer.state[p]
        assert {x.dtype for x in state.values()} == {gt.float32, gt.int64}
        np.testing.assert_allclose(array(state["master"]), expected, 1e-6)
        assert p.dtype is dtype
        assert p.tolist() == state["master"].to(dtype).tolist()


def test_steps_too_small_for_bfloat16_add_up_and_a_write_is_respected(device):
    p = gt.ones(2, dtype=gt.bfloat16, device=device, requires_grad=True)
    optimizer = optim.SGD([p], lr=2**-12)
    p.grad = gt.ones_like(p)
    for step in range(32):
        if step == 16:
            p.assign(p * gt.tensor([1, 0.5], dtype=gt.bfloat16, device=device))
        optimizer.step()
    assert p.tolist() == [1 - 2**-7, (1 - 2**-8) / 2 - 2**-8]


def test_many_and_long_parameters_on_a_gpu_take_one_pass(monkeypatch):
    shapes = [(2 * updates.CHUNK + 3,), (0,), *[(2,)] * 80, (updates.CHUNK,)]
    with a_gpu() as device:
        optimizer, pairs = trained(device, "AdamW", {"lr": 0.1}, shapes=shapes, steps=1)
        for p, expected in pairs:
            np.testing.assert_allclose(array(p), expected, 1e-5, 1e-6)
        gpu, launched = p._meta.backend._device, []
        bind = gpu.bind
        monkeypatch.setattr(gpu, "bind", lambda *a: launched.append(a[0].name) or bind(*a))
        for x in optimizer.state:
            x.assign(x)  # Reading has left it shared.
        del launched[:]
        optimizer.step()
        names = [name.rpartition("_")[0] for name in launched]
        assert names == ["gt_send", "gt_send", "gt_adam_count", "gt_adam"]


def test_parameters_and_gradients_with_any_strides(device):
    start = gt.arange(12.0, device=device).reshape(3, 4)
    parameters = [gt.parameter(x) for x in (start.T, start.T, start[:, 1], start[1, 1:])]
    gradients = [start.T, start[0, :3].expand(4, 3), start[0, 1:], start[1, 1:]]
    expected = [array(p) - 2 * array(g) for p, g in zip(parameters, gradients, strict=True)]
    optimizer = optim.SGD(parameters, lr=1.0)
    for p, g in zip(parameters, gradients, strict=True):
        p.grad = g
    optimizer.step()
    optimizer.step()
    assert [p.tolist() for p in parameters] == [x.tolist() for x in expected]
    assert start.flatten().tolist() == list(range(12))


def test_a_step_is_in_place_unless_someone_holds_the_old_values(device):
    p = gt.ones(3, device=device, requires_grad=True)
    optimizer = optim.SGD([p], lr=0.25, momentum=0.5, weight_decay=1)
    p.grad = gt.zeros_like(p)
    memory = p._value.data
    optimizer.step()
    assert p._value.data is memory
    held = p.detach(), p[:2], p.numpy(), optimizer.state_dict()["state.0.momentum_buffer"], p.grad
    optimizer.step()
    assert [x.tolist()[0] for x in (*held, p)] == [0.75, 0.4375, 0.75, 1, 0, 0.4375]


def test_a_graph_that_saved_the_old_values_is_refused():
    p = gt.ones(3, requires_grad=True)
    loss = (p * p).sum()
    loss.backward(retain_graph=True)
    optim.SGD([p]).step()
    with pytest.raises(gt.GradientError, match=r"overwritten by optimizer\.step"):
        loss.backward()


@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize(("name", "options"), [("SGD", {}), ("AdamW", {"weight_decay": 0.3})])
def test_sparse_gradients_update_only_their_rows(device, layout, name, options):
    start = gt.arange(10.0, device=device).reshape(5, 2) * gt.tensor([1.0, 0.0], device=device)
    table = gt.parameter(start.to_sparse() if layout == "sparse" else start)
    before = table.detach()
    optimizer = getattr(optim, name)([table], lr=0.1, **options)
    for rows in [3, 0, 3], [0, 3, 3], [3, 0, 3]:
        optimizer.zero_grad()
        gt.embedding(table, gt.tensor(rows, device=device), sparse_grad=True).sum().backward()
        assert table.grad.layout is gt.Sparse
        optimizer.step()
    expected = array(start).copy()
    for row, lookups in (0, 1.0), (3, 2.0):
        expected[row] = REFERENCES[name](expected[row], [lookups] * 3, lr=0.1, **options)
    np.testing.assert_allclose(array(table), expected, 1e-5)
    assert before.to_dense().tolist() == start.tolist()


@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize(
    "options",
    [
        {"momentum": 0.9, "nesterov": True},
        {"momentum": 0.9, "dampening": 0.5, "weight_decay": 0.1, "maximize": True},
        {"weight_decay": 0.1},
    ],
)
def test_sgd_takes_the_same_steps_with_sparse_gradients(device, layout, options):
    start = np.arange(10.0).reshape(5, 2) * [1, 0]
    values = gt.tensor(start, dtype=gt.float32, device=device)
    table = gt.parameter(values.to_sparse() if layout == "sparse" else values)
    optimizer, lookups = optim.SGD([table], lr=0.1, **options), [[3, 0, 3], [1], [], [0]]
    for rows in lookups:
        optimizer.zero_grad(set_to_none=False)
        if rows:
            gt.embedding(table, gt.tensor(rows, device=device), sparse_grad=True).sum().backward()
        optimizer.step()
    gradients = [np.array([[rows.count(row)] for row in range(5)]) for rows in lookups]
    np.testing.assert_allclose(array(table), sgd(start, gradients, 0.1, **options), 1e-5, 1e-6)


@pytest.mark.parametrize("way", ["plain", "scaled", "compiled"])
def test_a_gpu_takes_no_step_while_an_index_error_is_pending(way):
    with a_gpu() as device:
        table = gt.ones(3, 2, device=device, requires_grad=True)
        optimizer, scaler = optim.AdamW([table], 0.1), optim.GradScaler(growth_interval=1)

        def step(rows):
            optimizer.zero_grad()
            loss = gt.embedding(table, rows).sum()
            if way == "scaled":
                scaler.scale(loss).backward()
                scaler.step(optimizer)
                scaler.update()
            else:
                loss.backward()
                optimizer.step()

        def state():
            held = table, *optimizer.state[table].values()
            return [scaler.get_scale(), *((x * 1).tolist() for x in held)]

        step = gt.compile(step) if way == "compiled" else step
        good, bad = gt.tensor([0, 1], device=device), gt.tensor([0, 3], device=device)
        for _ in range(6):
            step(good)
        before = state()
        step(bad)
        step(good)
        with pytest.raises(IndexError, match="index 3 is out of range"):
            state()
        assert state() == before
        step(good)
        assert optimizer.state[table]["step"].item() == 7
        assert scaler.get_scale() == 2 ** (16 + 7 * (way == "scaled"))


def test_a_sparse_step_allocates_nothing_of_the_table_s_size():
    table = nn.Embedding(100_000, 8, sparse=True)
    optimizer = optim.Adam(table.parameters())
    table(gt.tensor([5, 99_999])).sum().backward()
    optimizer.step()
    tracemalloc.start()
    try:
        optimizer.step(max_norm=1.0)
        optim.clip_grad_norm_(table.parameters(), 1.0)
        optimizer.zero_grad(set_to_none=False)
        optimizer.step()
        assert tracemalloc.get_traced_memory()[1] < 400_000
    finally:
        tracemalloc.stop()


def test_the_state_follows_the_module_to_another_device_and_dtype():
    with a_gpu() as device:
        layer = nn.Linear(1, 1, bias=False)
        layer.weight.assign(gt.ones(1, 1))
        optimizer = optim.SGD(layer.parameters(), lr=0.25, momentum=0.5)
        for target in "cpu", device, gt.float16, "cpu", gt.float64:
            layer.to(target)
            layer.weight.grad = gt.ones_like(layer.weight)
            optimizer.step()
        assert layer.weight.item() == sgd(1, [1] * 5, lr=0.25, momentum=0.5)


@pytest.mark.parametrize("order", [2, 1, 3.5, np.inf])
def test_clipping_by_norm(device, order):
    values = [np.linspace(-9, 5, 5000), np.array([0.0, 12.0]), np.array(2.0), np.zeros(0)]
    dtypes = [gt.float32, gt.float32, gt.float16, gt.float32]
    gradients = [gt.tensor(x, dtype=d, device=device) for x, d in zip(values, dtypes, strict=True)]
    parameters = [gt.parameter(g) for g in gradients]
    for p, g in zip(parameters, gradients, strict=True):
        p.grad = g.to_sparse() if g.shape == (2,) else g
    norm = np.linalg.norm(np.hstack(values), order)
    assert optim.clip_grad_norm_(parameters, 2 * norm, order).item() == pytest.approx(norm, 1e-5)
    assert optim.clip_grad_norm_(parameters * 2, norm / 4, order).item() == pytest.approx(
        norm, 1e-5
    )
    for p, x in zip(parameters, values, strict=True):
        np.testing.assert_allclose(array(p.grad), x / 4, 1e-4)
    assert parameters[1].grad.layout is gt.Sparse


def test_clipping_leaves_gradients_that_share_memory_right():
    a, b = gt.ones(4, requires_grad=True), gt.ones(4, requires_grad=True)
    (a + b).sum().backward()
    optim.clip_grad_value_(a, 0.25)
    optim.clip_grad_norm_(b, 1.0)
    assert (a.grad.tolist(), b.grad.tolist()) == ([0.25] * 4, pytest.approx([0.5] * 4, 1e-5))


@pytest.mark.parametrize("size", [4, 40_000])
def test_a_held_gradient_follows_clipping_unscaling_and_zeroing(size):
    p = gt.zeros(size, requires_grad=True)
    optimizer, scaler = optim.SGD([p]), optim.GradScaler(init_scale=4)
    scaler.scale(8 * p.sum()).backward()
    held, part, before = p.grad, p.grad[:2], p.grad.detach()
    for change, expected in [
        (lambda: scaler.unscale_(optimizer), 8),
        (lambda: optim.clip_grad_value_(p, 2), 2),
        (lambda: optim.clip_grad_norm_(p, size**0.5), 1),
        (lambda: optimizer.zero_grad(set_to_none=False), 0),
        (lambda: p.sum().backward(), 1),
    ]:
        change()
        assert [held[-1].item(), part[0].item()] == pytest.approx([expected] * 2, 1e-5)
    assert before[0].item() == 32


def test_a_gradient_that_is_common_to_two_parameters_or_expanded_is_changed_once():
    a, b, c = parameters = [gt.zeros(3, requires_grad=True) for _ in range(3)]
    optimizer, scaler = optim.SGD(parameters, 1), optim.GradScaler(init_scale=4)
    scaler.scale(gt.ones())
    a.grad = b.grad = gt.full((3,), 8.0)
    c.grad = gt.full((1,), 8.0).expand(3)
    scaler.unscale_(optimizer)
    assert optim.clip_grad_norm_(parameters, 3).item() == 6
    scaler.step(optimizer)
    assert [p.tolist() for p in parameters] == [pytest.approx([-1] * 3)] * 3


def test_a_moment_may_be_set_to_a_view():
    p, source = gt.zeros(2, requires_grad=True), gt.ones(4)
    p.grad, optimizer = gt.ones(2), optim.SGD([p], 1, momentum=0.5)
    optimizer.state[p] = {"momentum_buffer": source[:2]}
    optimizer.step()
    optimizer.step()
    assert (p.tolist(), source.tolist()) == ([-3.25] * 2, [1] * 4)


def test_clipping_within_the_step(device):
    a, b = (gt.zeros(1, device=device, requires_grad=True) for _ in range(2))
    a.grad, b.grad = gt.full_like(a, 30), gt.full_like(b, 40)
    optim.SGD([{"params": [a]}, {"params": [b], "maximize": True}], lr=1).step(max_norm=5)
    assert [a.item(), b.item(), a.grad.item()] == pytest.approx([-3, 4, 30])


def test_loss_scaling_skips_an_overflow_without_reading_the_device(device, monkeypatch):
    p = gt.ones(2, dtype=gt.float16, device=device, requires_grad=True)
    optimizer = optim.Adam([p], lr=0.01, eps=1e-9)
    scaler = optim.GradScaler(init_scale=2.0**14, growth_interval=2)
    slopes, scales, norms = [2**-27, 4, 2**-26, 2**-27, np.nan, 2**-28], [], []
    with monkeypatch.context() as patch:
        patch.setattr(type(p._meta.backend), "to_host", None)
        for slope in slopes:
            optimizer.zero_grad()
            scaler.scale(p.float().sum() * float(slope)).backward()
            norms.append(scaler.step(optimizer))
            scaler.update()
            scales.append(scaler.state_dict()["scale"])
    assert [np.log2(scale.item()) for scale in scales] == [14, 13, 13, 14, 13, 13]
    assert norms[0].item() == pytest.approx(2**-26.5)
    assert optimizer.state[p]["step"].item() == 4
    expected = adam(1, [2**-27, 2**-26, 2**-27, 2**-28], lr=0.01, eps=1e-9)
    np.testing.assert_allclose(array(optimizer.state[p]["master"]), expected, 1e-6)


@pytest.mark.parametrize("enabled", [True, False])
def test_loss_scaling_clips_the_unscaled_gradients(enabled):
    p = gt.zeros(2, requires_grad=True)
    scaler = optim.GradScaler(enabled=enabled)
    scaler.scale(p @ gt.tensor([30.0, 40.0])).backward()
    assert scaler.step(optim.SGD([p], lr=1), max_norm=5).item() == 50
    scaler.update()
    assert p.tolist() == pytest.approx([-3, -4])
    assert scaler.get_scale() == (2**16 if enabled else 1)


@pytest.mark.filterwarnings("ignore:.*got no gradient")
@pytest.mark.parametrize("dtype", [gt.float32, gt.bfloat16])
def test_one_pass_over_many_parameters_updates_each_as_if_alone(dtype):
    """The large parameter brings the compiled pass in. Alone, the small ones take NumPy's."""

    def trained(together):
        gt.manual_seed(0)
        shapes = [(), (0, 3), (130, 301), *[(n, 7) for n in range(1, 70)]]
        parameters = [gt.parameter(gt.randn(shape).to(dtype)) for shape in shapes]
        groups = [parameters] if together else [[p] for p in parameters]
        optimizers = [optim.AdamW(group, lr=0.1) for group in groups]
        for number in range(3):
            for index, p in enumerate(parameters):
                gradient = gt.randn(p.shape[::-1]).to(dtype).t()
                # Some gradients are transposed, and some parameters miss a step.
                p.grad = gradient if index % 9 == 5 else gradient.contiguous()
                if (number, index) in ((0, 4), (1, 40)):
                    p.grad = None
            for optimizer in optimizers:
                optimizer.step()
        return np.concatenate([p.detach().float().numpy().ravel() for p in parameters])

    np.testing.assert_array_equal(trained(True), trained(False))
