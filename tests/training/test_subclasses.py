"""Users' optimisers and schedules, and gradten's further ones, with the rest of a training run."""

import copy
import warnings
from functools import partial

import pytest

import gradten as gt
from gradten import nn, optim
from gradten.optim import lr_scheduler
from tests.training import subclasses
from tests.training.subclasses import SAM, Halving, Lion, Lookahead, WarmCosine, Windowed

FUSED = [
    partial(optim.RMSprop, momentum=0.5, centered=True),
    partial(optim.Adagrad, initial_accumulator_value=0.5, lr_decay=0.1),
    *(optim.Adadelta, optim.Adamax, optim.NAdam, optim.RAdam),
    partial(optim.Muon, adjust_lr_fn="match_rms_adamw", ns_steps=3),
]
SCHEDULES = [
    *subclasses.SCHEDULES,
    partial(lr_scheduler.OneCycleLR, max_lr=[0.02, 0.05], total_steps=9),
    partial(lr_scheduler.CyclicLR, base_lr=0.01, max_lr=0.03, step_size_up=2),
    partial(lr_scheduler.MultiplicativeLR, lr_lambda=lambda step: 0.9),
    lambda o: lr_scheduler.SequentialLR(o, [lr_scheduler.LinearLR(o), Halving(o)], [2]),
    lambda o: lr_scheduler.ChainedScheduler([lr_scheduler.StepLR(o, 3), Halving(o)]),
]
CASES = [
    (make, partial(lr_scheduler.StepLR, step_size=3)) for make in subclasses.OPTIMIZERS + FUSED
]
CASES += [(make, schedule) for schedule in SCHEDULES for make in (optim.Adam, Lion)]


def name(maker):
    return getattr(maker, "func", maker).__name__


class Run:
    def __init__(self, make, schedule=WarmCosine, seed=0, dtype=gt.float32, device="cpu"):
        gt.manual_seed(seed)
        layers = nn.Linear(3, 4, bias=False), nn.Tanh(), nn.Linear(4, 2, bias=False)
        self.model = nn.Sequential(*layers).to(device, dtype)
        self.optimizer = make([{"params": [p]} for p in self.model.parameters()])
        self.schedule = schedule(self.optimizer)
        self.checkpoint = gt.Checkpoint(**vars(self))
        self.x = gt.randn(5, 3, generator=gt.Generator(0)).to(device, dtype)

    def loss(self):
        return (self.model(self.x).float() - 1).square().mean()

    def step(self):
        self.optimizer.zero_grad()
        self.loss().backward()
        self.optimizer.step()
        self.schedule.step()

    def weights(self):
        return [p.tolist() for p in self.model.parameters()]

    def history(self, steps, step=None):
        return [(step or self.step)() or self.weights() for _ in range(steps)]


@pytest.mark.parametrize(("make", "schedule"), CASES, ids=name)
def test_a_resumed_run_continues_bit_for_bit(make, schedule, tmp_path):
    whole, resumed = Run(make, schedule), Run(make, schedule, seed=1)
    whole.history(4)
    whole.checkpoint.save(tmp_path / "run")
    resumed.history(1)
    resumed.checkpoint.load(tmp_path / "run")
    expected = whole.history(5)
    assert resumed.history(5) == expected
    assert expected[0] != expected[1]


@pytest.mark.parametrize(("make", "schedule"), CASES, ids=name)
def test_a_compiled_step_is_never_stale_and_a_dry_one_changes_nothing(make, schedule):
    expected, run = Run(make, schedule).history(8), Run(make, schedule)
    with gt.dry_run():
        run.step()
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert run.history(8, gt.compile(run.step)) == expected
    if make in FUSED or (make is optim.Adam and schedule is not subclasses.Noam):
        assert [str(each.message) for each in caught] == []


@pytest.mark.filterwarnings("ignore:gt.compile")
@pytest.mark.parametrize("make", [Lion, SAM, Lookahead], ids=name)
@pytest.mark.parametrize("inside", [False, True])
def test_a_compiled_step_follows_a_schedule_that_comes_before_it(make, inside):
    def history(wrap):
        run = Run(make, partial(lr_scheduler.StepLR, step_size=4))

        @wrap
        def step():
            if inside:
                run.schedule.step()
            run.optimizer.zero_grad()
            run.loss().backward()
            run.optimizer.step()

        return run.history(10, lambda: (None if inside else run.schedule.step()) or step())

    assert history(gt.compile) == history(lambda f: f)


@pytest.mark.parametrize("make", [*subclasses.OPTIMIZERS, *FUSED], ids=name)
def test_a_scaler_unscales_clips_and_skips(make):
    plain, scaled, scaler = Run(make), Run(make), optim.GradScaler(init_scale=1024)
    for factor in 1, 1, float("inf"), 1, 1:
        scaled.optimizer.zero_grad()
        scaler.scale(scaled.loss() * factor).backward()
        with pytest.raises(gt.GradientError, match="awaits its step"):
            scaled.optimizer.step()
        norm = scaler.step(scaled.optimizer, max_norm=0.25)
        scaler.update()
        if factor == 1:
            plain.optimizer.zero_grad()
            plain.loss().backward()
            expected = optim.clip_grad_norm_(plain.model.parameters(), 0.25)
            assert norm.item() == pytest.approx(expected.item(), 1e-3)
            plain.optimizer.step()
            [run.schedule.step() for run in (plain, scaled)]
    assert scaler.get_scale() == 512
    for p, q in zip(plain.model.parameters(), scaled.model.parameters(), strict=True):
        assert gt.allclose(p, q, atol=1e-5)
    assert plain.weights() != Run(make).weights()


@pytest.mark.parametrize("make", FUSED, ids=name)
def test_each_device_and_16_bits_follow_float32(make, device):
    dtype = gt.bfloat16 if device == "cpu" else gt.float32
    exact, other = Run(make), Run(make, dtype=dtype, device=device)
    for _ in range(7):
        exact.step()
        for p, q in zip(exact.model.parameters(), other.model.parameters(), strict=True):
            q.grad = p.grad.to(device, dtype)
        other.optimizer.step()
        other.schedule.step()
    for p, q in zip(exact.model.parameters(), other.model.parameters(), strict=True):
        assert gt.allclose(p, q.to("cpu", gt.float32), atol=5e-3 if device == "cpu" else 1e-4)


def test_a_state_follows_its_parameters_by_name_to_their_dtype_and_device(device, tmp_path):
    a, b = gt.ones(2, requires_grad=True), gt.ones(3, requires_grad=True)
    optimizer = Windowed([("a", a), ("b", b)], mode="sum", limit=(1, None, 1e-300))
    a.grad, b.grad = gt.full((2,), 0.1), gt.ones(3)
    optimizer.step()
    gt.save(optimizer.state_dict(), tmp_path / "state")
    a, b = (gt.ones(n, dtype=gt.float64, device=device, requires_grad=True) for n in (2, 3))
    other = Windowed([("b", b), ("a", a)], squash=abs)
    other.load_state_dict(gt.load(tmp_path / "state", dtype=gt.bfloat16))
    (recent,) = other.state[a]["recent"]
    assert (recent.dtype, recent.device) == (a.dtype, a.device)
    assert recent.tolist() == gt.full((2,), 0.1).tolist()
    group = other.param_groups[0]
    assert (group["mode"], group["limit"], group["squash"]) == ("sum", (1, None, 1e-300), abs)


def test_a_state_that_does_not_fit_changes_neither_a_wrapper_nor_its_optimiser():
    saved, run = Run(Lookahead), Run(Lookahead)
    saved.history(3)
    for key in "state.0.slow", "inner.state.1.exp_avg", "python_values":
        state = saved.optimizer.state_dict()
        del state[key]
        with pytest.raises(gt.StateError, match=f"{key} +missing"):
            run.optimizer.load_state_dict(state)
    with pytest.raises(gt.StateError, match=r"shape \[4, 3\], not \[2\]"):
        Lion([{"params": gt.ones(2, requires_grad=True)} for _ in "ab"]).load_state_dict(
            Run(Lion).optimizer.state_dict()
        )
    assert run.history(4) == Run(Lookahead).history(4)


def test_a_state_that_cannot_be_saved_is_named():
    run = Run(Lion)
    run.optimizer.state[run.model[0].weight]["solver"] = object()
    with pytest.raises(gt.StateError, match=r"state\.0\.solver is a object"):
        run.optimizer.state_dict()


@pytest.mark.parametrize("make", [Windowed, SAM, Lookahead], ids=name)
def test_a_deep_copy_goes_on_alike(make):
    run = Run(make)
    run.history(2)
    assert copy.deepcopy(run).history(3) == run.history(3)


def test_a_wrapper_shares_its_groups_but_two_optimisers_do_not():
    groups = [{"params": [gt.ones(1, requires_grad=True)], "lr_scale": 0.5}]
    assert [optim.SGD(groups, lr=lr).param_groups[0]["lr"] for lr in (1, 2)] == [1, 2]
    outer = optim.Optimizer.__new__(Lion)
    optim.Optimizer.__init__(outer, groups, {"beta": 0.5})
    assert optim.Adam(outer.param_groups).param_groups[0] is outer.param_groups[0]


def test_last_epoch_resumes_from_the_optimiser_s_state():
    cosine = partial(lr_scheduler.CosineAnnealingLR, T_max=9)
    whole, resumed = Run(optim.SGD, cosine), Run(optim.SGD, lr_scheduler.LRScheduler)
    whole.history(4)
    optimizer = optim.SGD([{"params": [p]} for p in resumed.model.parameters()], lr=5)
    with pytest.raises(gt.ArgumentError, match="initial_lr"):
        cosine(optimizer, last_epoch=3)
    optimizer.load_state_dict(whole.optimizer.state_dict())
    assert cosine(optimizer, last_epoch=3).get_last_lr() == whole.schedule.get_last_lr()


def rosenbrock(device, **options):
    x = gt.tensor([-1.2, 1.0], dtype=gt.float64, device=device, requires_grad=True)
    optimizer = optim.LBFGS([x], history_size=4, **options)

    def closure():
        optimizer.zero_grad()
        loss = 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2
        loss.backward()
        return loss

    return x, partial(optimizer.step, closure), gt.Checkpoint(x=x, optimizer=optimizer)


def test_lbfgs_finds_a_minimum_and_resumes_bit_for_bit(tmp_path):
    (x, step, run), (y, other, resumed) = (
        rosenbrock("cpu", line_search_fn=search) for search in ("strong_wolfe", None)
    )
    step()
    run.save(tmp_path / "run")
    resumed.load(tmp_path / "run")
    assert [step().item() for _ in range(3)] == [other().item() for _ in range(3)]
    assert x.tolist() == y.tolist() == pytest.approx([1, 1], abs=1e-4)


def test_a_line_search_backs_out_of_nan(device):
    x = gt.tensor([0.5], device=device, requires_grad=True)
    optimizer = optim.LBFGS([x], lr=4, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        loss = (10 * x - x.log()).sum()
        loss.backward()
        return loss

    optimizer.step(closure)
    assert x.item() == pytest.approx(0.1, 1e-2)


def test_a_complex_parameter_moves_as_a_pair_of_reals(device):
    pairs = gt.randn(3, 2, device=device)
    z, x = gt.parameter(gt.view_as_complex(pairs)), gt.parameter(pairs)
    for p, as_reals in (z, gt.view_as_real), (x, gt.clone):
        optimizer = optim.AdamW([p], lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            as_reals(p).exp().sum().backward()
            optimizer.step(max_norm=0.5)
        optimizer.load_state_dict(optimizer.state_dict())
    assert gt.view_as_real(z).tolist() == x.tolist() != pairs.tolist()


@pytest.mark.parametrize("make", [Lion, optim.Adam], ids=name)
def test_the_nested_form_can_be_read_and_copied_but_not_changed(make):
    run = Run(make)
    run.history(3)
    state, p = run.optimizer.state_dict(), run.model[2].weight
    assert state["param_groups"][1] == run.optimizer.param_groups[1] | {"params": [1]}
    assert state["state"][1]["exp_avg"].tolist() == run.optimizer.state[p]["exp_avg"].tolist()
    with pytest.raises(gt.StateError, match="can only be read"):
        state["param_groups"][0]["lr"] = 1
    groups = copy.deepcopy(state["param_groups"])
    groups[0]["lr"] = 1
    run.optimizer.load_state_dict(state | {"state": {}, "param_groups": groups})
    assert (run.optimizer.param_groups[0]["lr"], run.optimizer.state) == (1, {})
