"""Clipping and `unscale_` under a `GradScaler`. The losses are linear in the parameters."""

import copy
import math

import pytest

import gradten as gt
from gradten import optim


class Run:
    """A parameter at zero, which one step of rate 1 moves by minus its gradient."""

    def __init__(self, dtype=gt.float32, device="cpu", scaler=None, lr=1.0):
        self.p = gt.zeros(2, dtype=dtype, device=device, requires_grad=True)
        self.optimizer = optim.SGD([self.p], lr=lr)
        self.scaler = scaler or optim.GradScaler(init_scale=256)

    def loss(self, *gradient):
        return (self.p.float() * gt.tensor(gradient, dtype=gt.float32, device=self.p.device)).sum()

    def backward(self, *gradient):
        self.scaler.scale(self.loss(*gradient)).backward()

    def step(self, **options):
        self.scaler.step(self.optimizer, **options)
        self.scaler.update()
        return [-x for x in self.p.tolist()]


each_habit = pytest.mark.parametrize("unscales", [False, True])


@each_habit
@pytest.mark.parametrize("dtype", [gt.float32, gt.float16])
@pytest.mark.parametrize(
    ("clip", "norm", "expected"),
    [
        (lambda p: optim.clip_grad_norm_(p, 100), 50, [30, -40]),
        (lambda p: optim.clip_grad_norm_(p, 5), 50, [3, -4]),
        (lambda p: optim.clip_grad_norm_(p, 10, math.inf), 40, [7.5, -10]),
        (lambda p: optim.clip_grad_value_(p, 35), None, [30, -35]),
    ],
)
def test_accumulated_gradients_are_clipped_as_unscaled(dtype, unscales, clip, norm, expected):
    run = Run(dtype)
    run.backward(10, -10)
    run.backward(20, -30)
    if unscales:
        run.scaler.unscale_(run.optimizer)
        assert run.p.grad.tolist() == [30, -40]
    found = clip([run.p])
    assert (None if found is None else found.item()) == norm
    assert run.step() == pytest.approx(expected, 1e-3)


@each_habit
@pytest.mark.parametrize("clip", [optim.clip_grad_norm_, optim.clip_grad_value_])
def test_clipping_hides_no_overflow_and_reads_nothing(device, unscales, clip, monkeypatch):
    run = Run(gt.float16, device)
    with monkeypatch.context() as patch:
        patch.setattr(type(run.p._meta.backend), "to_host", None)
        run.backward(1, 300)
        if unscales:
            run.scaler.unscale_(run.optimizer)
        clip([run.p], 1)
    assert (run.step(), run.scaler.get_scale()) == ([0, 0], 128)


def test_a_norm_that_overflows_counts_as_an_overflow():
    run = Run(scaler=optim.GradScaler(init_scale=2.0**80))
    run.backward(3, 4)
    optim.clip_grad_norm_([run.p], 1)
    assert (run.step(), run.scaler.get_scale()) == ([0, 0], 2.0**79)


def test_each_gradient_is_clipped_by_its_own_scale_or_none():
    a, b, plain = Run(), Run(scaler=optim.GradScaler(init_scale=4)), Run()
    a.backward(2, 0)
    b.backward(0, 3)
    plain.loss(6, 0).backward()
    assert optim.clip_grad_norm_([a.p, b.p, plain.p], 3.5).item() == 7
    plain.optimizer.step()
    assert [*a.step(), *b.step(), *plain.p.tolist()] == pytest.approx([1, 0, 0, 1.5, -3, 0])


def test_one_of_two_optimisers_is_unscaled_and_only_the_one_that_overflows_skips():
    first = Run()
    second, third = Run(scaler=first.scaler), Run(scaler=first.scaler)
    first.scaler.scale(first.loss(6, 0) + second.loss(0, 8) + third.loss(math.inf, 1)).backward()
    first.scaler.unscale_(first.optimizer)
    assert optim.clip_grad_norm_([first.p, second.p], 5).item() == 10
    for each in first, second:
        first.scaler.step(each.optimizer)
    assert third.step() == [0, 0]
    assert [*first.p.tolist(), *second.p.tolist()] == pytest.approx([-3, 0, 0, -4])


@pytest.mark.parametrize("stepper", ["scaler", "optimizer"])
def test_unscaling_loses_no_gradient_that_float16_cannot_show(stepper):
    run = Run(gt.float16, scaler=optim.GradScaler(), lr=2.0**30)
    run.backward(2.0**-30, 2.0**-28)
    run.scaler.unscale_(run.optimizer)
    assert run.p.grad.tolist() == [0, 0]
    optim.clip_grad_value_([run.p], 2.0**-29)
    run.optimizer.step() if stepper == "optimizer" else run.scaler.step(run.optimizer)
    run.scaler.update()
    assert run.p.tolist() == [-1, -2]


@pytest.mark.parametrize("dtype", [gt.float32, gt.float16])
@pytest.mark.parametrize("edit", ["p.grad = p.grad * 3", "p.grad *= 3", "p.grad.data[:].mul_(3)"])
def test_a_gradient_that_is_changed_after_unscaling_is_used(dtype, edit):
    run = Run(dtype)
    run.backward(1, 2)
    run.scaler.unscale_(run.optimizer)
    exec(edit, {"p": run.p})
    assert run.step() == [3, 6]


def test_an_overflow_that_was_found_by_unscaling_needs_no_step():
    run = Run()
    run.backward(math.inf, 1)
    run.scaler.unscale_(run.optimizer)
    run.scaler.update()
    assert run.scaler.get_scale() == 128


def test_a_sparse_gradient_is_unscaled_and_clipped():
    table = gt.zeros(3, 1, requires_grad=True)
    optimizer, scaler = optim.SGD([table], 1), optim.GradScaler()
    scaler.scale(gt.embedding(table, gt.tensor([0, 2, 2, 2]), sparse_grad=True).sum()).backward()
    optim.clip_grad_value_(table, 2)
    scaler.unscale_(optimizer)
    assert table.grad.values().tolist() == [1, 2]
    scaler.step(optimizer)
    assert table.tolist() == [[-1], [0], [-2]]


def test_zeroed_gradients_are_plain_again_unless_a_scaled_loss_is_waiting():
    run = Run()
    loss = run.scaler.scale(run.loss(3, 4))
    run.optimizer.zero_grad()
    loss.backward()
    assert optim.clip_grad_norm_([run.p], 9).item() == 5
    run.optimizer.zero_grad()
    run.loss(6, 8).backward()
    assert optim.clip_grad_norm_([run.p], 5).item() == 10
    run.optimizer.step()
    assert run.p.tolist() == pytest.approx([-3, -4])


def test_a_copy_made_within_a_step_trains_on_its_own():
    run = Run()
    run.backward(1, 1)
    twin = copy.deepcopy(run)
    twin.backward(30, 40)
    optim.clip_grad_norm_([twin.p], 5)
    assert [*twin.step(), *run.step()] == pytest.approx([3, 4, 1, 1])


@pytest.mark.parametrize(
    ("calls", "words"),
    [
        ("optimizer.step()", r"call scaler.step\(optimizer\)"),
        ("scaler.unscale_(optimizer), scaler.unscale_(optimizer)", "unscaled already"),
        ("scaler.step(optimizer), scaler.unscale_(optimizer)", "has had its step"),
        ("scaler.unscale_(optimizer), run.backward(1, 1)", "after the last backward"),
        ("optim.clip_grad_norm_([master], 1), scaler.step(optim.SGD([master]))", "set by hand"),
    ],
)
def test_an_order_of_calls_that_has_no_right_step_is_refused(calls, words):
    run, master = Run(), gt.zeros(2, requires_grad=True)
    run.backward(1, 1)
    master.grad = run.p.grad * 1
    with pytest.raises(gt.GradientError, match=words):
        eval(calls, {**vars(run), "run": run, "optim": optim, "master": master})


@each_habit
@pytest.mark.parametrize("dtype", [gt.float32, gt.float16])
def test_a_compiled_step_follows_the_changing_scale(unscales, dtype):
    run, calls = Run(dtype, scaler=optim.GradScaler(init_scale=4, growth_interval=1)), 6
    p, optimizer, scaler = run.p, run.optimizer, run.scaler

    @gt.compile
    def step(gradient):
        optimizer.zero_grad()
        scaler.scale((p.float() * gradient).sum()).backward()
        if unscales:
            scaler.unscale_(optimizer)
        norm = optim.clip_grad_norm_([p], 5.0)
        scaler.step(optimizer)
        scaler.update()
        return norm

    norms = [step(gt.tensor([3.0, 4.0]) * n).item() for n in range(1, calls + 1)]
    assert norms == [5 * n for n in range(1, calls + 1)]
    assert p.tolist() == pytest.approx([-3 * calls, -4 * calls], 1e-3)
