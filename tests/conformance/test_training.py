"""Optimisers, schedules, clipping and loss scaling against PyTorch's, and a whole training run."""

import inspect
from contextlib import nullcontext
from pathlib import Path
from types import FunctionType

import numpy as np
import pytest
import torch
from torch.testing._internal.common_optimizers import optim_db

import gradten as gt
from gradten.optim import lr_scheduler
from tests.ops.running import compiled
from tests.training import subclasses

ROOT = Path(__file__).parents[2]
SHARED = {info.optim_cls.__name__: info for info in optim_db}
SHARED = {name: info for name, info in SHARED.items() if hasattr(gt.optim, name)}


def each(samples):
    """Run a test on what `samples(info)` gives for each optimiser."""
    found = [(name, x) for name, info in SHARED.items() for x in samples(info)]
    return pytest.mark.parametrize(
        ("name", "sample"), found, ids=lambda x: getattr(x, "desc", None)
    )


def ours(value, made):
    """PyTorch's arguments as gradten's. A tensor that comes twice stays one."""
    if isinstance(value, torch.Tensor):
        x = gt.tensor(value.detach().numpy(), requires_grad=value.requires_grad)
        return made.setdefault(id(value), x)
    if isinstance(value, dict):
        return {key: ours(item, made) for key, item in value.items()}
    return type(value)(ours(x, made) for x in value) if isinstance(value, list | tuple) else value


class Pair:
    """The same parameters in both libraries, which are given the same random gradients."""

    def __init__(self, dtype=torch.float32, name=""):
        self.random = torch.Generator().manual_seed(0)
        shapes = [(1, 1), (5, 7), (3, 2), (9, 4)] if name == "Muon" else [(), (5, 7), (3,), (2, 0)]
        self.theirs = [torch.randn(s, generator=self.random, dtype=dtype) for s in shapes]
        self.ours = ours([p.requires_grad_() for p in self.theirs], {})

    def draw_gradients(self, step):
        for index, (p, q) in enumerate(zip(self.ours, self.theirs, strict=True)):
            # One parameter misses steps, so that its count falls behind.
            absent = index == 2 and step % 3 == 0
            q.grad = None if absent else torch.randn(q.shape, generator=self.random, dtype=q.dtype)
            p.grad = ours(q.grad, {})

    def step(self, own, other):
        """Step on the drawn gradients. LBFGS needs a true loss, and so gets a bowl."""
        for optimizer, parameters in (own, self.ours), (other, self.theirs):

            def closure(optimizer=optimizer, parameters=parameters):
                optimizer.zero_grad()
                loss = sum(
                    ((i + 1) * abs(p - 1).cosh() + abs(p) ** 2).sum()
                    for i, p in enumerate(parameters)
                )
                loss.backward()
                return loss

            optimizer.step(closure if type(own).__name__ == "LBFGS" else None)

    def assert_close(self, tolerance=2e-6):
        for p, q in zip(self.ours, self.theirs, strict=True):
            np.testing.assert_allclose(p.numpy(), q.detach().numpy(), tolerance, tolerance)


TOLERANCES = {
    # PyTorch keeps `mu_product` in float32 for any parameter.
    ("NAdam", torch.float64): 1e-7,
    # Near the minimum, the last bits of a float32 loss decide when a step ends.
    ("LBFGS", torch.float32): 1e-3,
    ("LBFGS", torch.float64): 1e-9,
}

missing_gradients = pytest.mark.filterwarnings("ignore:.*got no gradient")


def test_the_shared_optimisers_have_pytorch_s_arguments():
    assert len(SHARED) == 11
    for name, info in SHARED.items():
        own, other = (
            [(p.name, p.kind, p.default) for p in inspect.signature(cls).parameters.values()]
            for cls in (getattr(gt.optim, name), info.optim_cls)
        )
        assert own == other


@missing_gradients
@each(lambda info: info.optim_inputs_func("cpu"))
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-6), (torch.float64, 1e-13)])
@pytest.mark.parametrize("kernels", [nullcontext, compiled])
def test_samples(name, sample, dtype, tolerance, kernels):
    pair, options = Pair(dtype, name), ours(sample.kwargs, {})
    tolerance = max(tolerance, TOLERANCES.get((name, dtype), 0))
    if isinstance(options.get("lr"), gt.Tensor):
        with pytest.raises(gt.ArgumentError, match="lr must be a number"):
            getattr(gt.optim, name)(pair.ours, **options)
        options["lr"] = options["lr"].item()
        if name == "Muon":
            tolerance = 2e-6  # PyTorch scales this float32 rate in float32, for any parameter.
    own = getattr(gt.optim, name)(pair.ours, **options)
    other = getattr(torch.optim, name)(pair.theirs, **sample.kwargs)
    with kernels():
        for step in range(10):
            pair.draw_gradients(step)
            pair.step(own, other)
            pair.assert_close(tolerance)
    for p, q in zip(pair.ours, pair.theirs, strict=True):
        for key, expected in () if name == "LBFGS" else other.state[q].items():
            np.testing.assert_allclose(own.state[p][key].numpy(), expected, tolerance, tolerance)


@missing_gradients
@each(lambda info: info.optim_inputs_func("cpu") if info.supports_complex else [])
def test_samples_on_complex_parameters(name, sample):
    pair = Pair(torch.complex64)
    options = {
        k: x.item() if k == "lr" and torch.is_tensor(x) else x for k, x in sample.kwargs.items()
    }
    own, other = (
        getattr(gt.optim, name)(pair.ours, **options),
        getattr(torch.optim, name)(pair.theirs, **options),
    )
    for step in range(7):
        pair.draw_gradients(step)
        if name != "LBFGS":
            gt.optim.clip_grad_norm_(pair.ours, 3.0)
            torch.nn.utils.clip_grad_norm_(pair.theirs, 3.0)
        pair.step(own, other)
    pair.assert_close(TOLERANCES.get((name, torch.float32), 1e-5))


@each(
    lambda info: [
        e.optimizer_error_input for e in info.optim_error_inputs_func("cpu", torch.float32)
    ]
)
def test_error_inputs(name, sample):
    params = (
        [gt.ones(1, 1, requires_grad=True)] if sample.params is None else ours(sample.params, {})
    )
    if name == "Muon" and "support" in sample.desc:
        params = [gt.parameter(x) for x in params]
    options = ours(sample.kwargs, {})
    # Names only serve messages here, so some parameters may lack one.
    is_allowed = "with/without names" in sample.desc and (
        name != "LBFGS" or "groups" not in sample.desc
    )
    with nullcontext() if is_allowed else pytest.raises(gt.ArgumentError):
        getattr(gt.optim, name)(params, **options)


@missing_gradients
@pytest.mark.parametrize("name", sorted(SHARED.keys() - {"LBFGS", "NAdam"}))
def test_a_run_goes_on_from_pytorch_s_state(name):
    pair = Pair(name=name)
    other = getattr(torch.optim, name)(pair.theirs, lr=0.01)
    for step in range(6):
        if step == 3:
            pair.ours = ours(pair.theirs, {})
            own = getattr(gt.optim, name)(pair.ours)
            own.load_state_dict(ours(other.state_dict(), {}))
        pair.draw_gradients(step)
        pair.step(own, other) if step >= 3 else other.step()
    pair.assert_close(1e-4 if name == "Muon" else 2e-6)


def assert_same_rates(name, makers, steps=25):
    """`makers` call PyTorch's classes by their global names, which are rebound for gradten."""

    def rates(optimizer, module):
        schedules = [FunctionType(make.__code__, vars(module))(optimizer) for make in makers]
        for step in range(steps):
            groups = optimizer.param_groups
            yield [[g["lr"], g.get("momentum", 0), g.get("betas", [0])[0]] for g in groups]
            optimizer.step()
            for schedule in schedules:
                on_metric = isinstance(schedule, module.ReduceLROnPlateau)
                schedule.step(*[max(3.0 - step, 1.0) - step / 1e5] * on_metric)

    pair = Pair(name=name)
    pair.draw_gradients(1)
    own, other = (
        getattr(library.optim, name)([{"params": p[:2]}, {"params": p[2:], "lr": 0.5}], lr=0.1)
        for library, p in ((gt, pair.ours), (torch, pair.theirs))
    )
    expected = list(rates(other, torch.optim.lr_scheduler))
    np.testing.assert_allclose(list(rates(own, lr_scheduler)), expected, 1e-12, 1e-15)
    pair.assert_close(1e-3 if name == "Muon" else 1e-5)  # Muon rounds its moves to bfloat16.
    return expected


@each(lambda info: [makers for makers in info.scheduler_inputs if makers])
def test_schedule_samples(name, sample):
    assert_same_rates("SGD" if name == "LBFGS" else name, sample)  # LBFGS takes only one group.


@pytest.mark.parametrize(
    "source",
    [
        "CosineAnnealingLR(o, 24, 0.01)",
        "LinearLR(o)",
        "LinearLR(o, 1.0, 0.0, 20)",
        "ConstantLR(o)",
        "MultiStepLR(o, [3, 9, 9])",
        "LambdaLR(o, lambda step: 1 / (step + 2))",
        "SequentialLR(o, [LinearLR(o, 0.1), CosineAnnealingLR(o, 19)], [5])",
        "LambdaLR(o, [lambda step: 1 / (step + 2), lambda step: step / 30])",
        "MultiplicativeLR(o, lambda step: 1 - 1 / (step + 2))",
        "CosineAnnealingWarmRestarts(o, 3, 2, 0.01)",
        "CosineAnnealingWarmRestarts(o, 7)",
        "OneCycleLR(o, 0.3, 25)",
        "OneCycleLR(o, [0.3, 0.2], None, 5, 6, 0.25, 'linear', True, [0.5, 0.6], three_phase=True)",
        "OneCycleLR(o, 0.3, 26, pct_start=0.0, cycle_momentum=False, div_factor=3.0)",
        "CyclicLR(o, 0.01, [0.1, 0.2], 3, 4, 'triangular2')",
        "CyclicLR(o, 0.01, 0.1, 5, mode='exp_range', gamma=0.9, cycle_momentum=False)",
        "CyclicLR(o, 0.01, 0.1, 5, scale_fn=lambda cycle: 1 / cycle)",
        "ChainedScheduler([ConstantLR(o), ExponentialLR(o, 0.9)])",
        "SequentialLR(o, [LinearLR(o), MultiplicativeLR(o, lambda _: 0.9), StepLR(o, 2)], [8, 15])",
        "ReduceLROnPlateau(o, factor=0.5, patience=2, cooldown=3, min_lr=0.02)",
        "ReduceLROnPlateau(o, 'max', patience=1, threshold=0.5, threshold_mode='abs')",
    ],
)
@pytest.mark.parametrize("name", ["SGD", "Adam"])
def test_schedules(source, name):
    rates = assert_same_rates(name, [eval(f"lambda o: {source}")])
    assert rates[0] != rates[-1]


@pytest.mark.parametrize("number", range(len(subclasses.OPTIMIZERS)))
@pytest.mark.parametrize("schedule", [each.__name__ for each in subclasses.SCHEDULES])
def test_users_classes_do_what_they_do_on_pytorch(number, schedule):
    source = Path(subclasses.__file__).read_text().replace("gradten", "torch")
    exec(source, theirs := {})
    pair = Pair()
    for classes, parameters in (vars(subclasses), pair.ours), (theirs, pair.theirs):
        optimizer = classes["OPTIMIZERS"][number]([{"params": [p]} for p in parameters])
        steps = classes[schedule](optimizer)

        def closure(optimizer=optimizer, parameters=parameters):
            optimizer.zero_grad()
            sum(p.sin().sum() for p in parameters).backward()

        for _ in range(12):
            closure()
            optimizer.step(closure)
            steps.step()
    pair.assert_close(1e-5)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("search", [None, "strong_wolfe"])
def test_lbfgs_tries_the_points_that_pytorch_does(seed, search):
    def points(library):
        rng, tried = np.random.default_rng(seed), []
        x = library.tensor(rng.normal(size=6), requires_grad=True)
        rate = float(10 ** rng.uniform(-2, 2)) if search else 0.1
        optimizer = library.optim.LBFGS([x], rate, 5, 12, history_size=3, line_search_fn=search)

        def closure():
            optimizer.zero_grad()
            loss = (10 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
            loss.backward()
            tried.append(x.tolist())
            return loss

        for _ in range(3):
            optimizer.step(closure)
        return tried

    np.testing.assert_allclose(points(gt), points(torch), 1e-7, 1e-7)


@pytest.mark.parametrize("order", [1, 2, 0.5, 3, float("inf")])
@pytest.mark.parametrize("limit", [0.5, 1e6])
def test_clipping(order, limit):
    pair = Pair()
    del pair.ours[-1], pair.theirs[-1]  # PyTorch has no infinity norm of an empty tensor.
    pair.draw_gradients(1)
    expected = torch.nn.utils.clip_grad_norm_(pair.theirs, limit, order).item()
    assert gt.optim.clip_grad_norm_(pair.ours, limit, order).item() == pytest.approx(expected, 1e-5)
    torch.nn.utils.clip_grad_value_(pair.theirs, 0.1)
    gt.optim.clip_grad_value_(pair.ours, 0.1)
    for p, q in zip(pair.ours, pair.theirs, strict=True):
        np.testing.assert_allclose(p.grad.numpy(), q.grad, 1e-5)


@pytest.mark.parametrize(
    ("own", "other", "options"),
    [
        ("Adam", "SparseAdam", {}),
        ("Adagrad", "Adagrad", {"initial_accumulator_value": 0.5}),
        ("SGD", "SGD", {}),
        ("SGD", "SGD", {"momentum": 0.9}),
        ("SGD", "SGD", {"momentum": 0.5, "nesterov": True}),
        ("SGD", "SGD", {"momentum": 0.5, "dampening": 0.25, "maximize": True}),
    ],
)
@pytest.mark.filterwarnings("ignore:Sparse invariant checks")
def test_sparse_gradients(own, other, options):
    theirs = torch.nn.Embedding(9, 4, sparse=True)
    table = ours(theirs.weight, {})
    own, other = (
        getattr(gt.optim, own)([table], 0.1, **options),
        getattr(torch.optim, other)([theirs.weight], 0.1, **options),
    )
    for rows in np.random.default_rng(0).integers(0, 8, (10, 3)):
        for optimizer, looked_up in (
            (own, gt.embedding(table, gt.tensor(rows), sparse_grad=True)),
            (other, theirs(torch.tensor(rows))),
        ):
            optimizer.zero_grad()
            (looked_up + 9).square().sum().backward()
            optimizer.step()
    np.testing.assert_allclose(table.numpy(), theirs.weight.detach(), 1e-5, 1e-5)


def test_loss_scaling():
    pair, options = Pair(), {"init_scale": 64.0, "growth_interval": 3, "backoff_factor": 0.25}
    own, other = gt.optim.AdamW(pair.ours, 0.1), torch.optim.AdamW(pair.theirs, 0.1)
    scaler, theirs = gt.optim.GradScaler(**options), torch.amp.GradScaler("cpu", **options)
    for step in range(14):
        factor = float("inf") if step in (0, 4, 5) else 1.0
        for optimizer, scale, parameters in (own, scaler, pair.ours), (other, theirs, pair.theirs):
            optimizer.zero_grad()
            scale.scale(sum(p.sin().sum() for p in parameters) * factor).backward()
        scaler.step(own, max_norm=2.0)
        theirs.unscale_(other)
        torch.nn.utils.clip_grad_norm_(pair.theirs, 2.0)
        theirs.step(other)
        scaler.update()
        theirs.update()
        assert scaler.get_scale() == theirs.get_scale()
        pair.assert_close(1e-5)


def scaled_run(library, seed):
    """Random habits of loss scaling. PyTorch always unscales before clipping, and gradten may."""
    rng, is_torch = np.random.default_rng(seed), library is torch
    sizes = rng.choice([1, 7, 20_000], 4, p=[0.45, 0.45, 0.1])
    parameters = [library.tensor(rng.normal(size=n), requires_grad=True) for n in sizes]
    groups = parameters[:1], parameters[1:]
    optimizers = library.optim.Adam(groups[0], 0.1), library.optim.SGD(groups[1], 0.1, 0.5)
    options = {"init_scale": 2.0 ** rng.integers(20), "growth_interval": 2}
    scaler = torch.amp.GradScaler("cpu", **options) if is_torch else gt.optim.GradScaler(**options)
    clipping, seen = torch.nn.utils if is_torch else gt.optim, []
    for _ in range(6):
        for optimizer in optimizers:
            optimizer.zero_grad(set_to_none=bool(rng.integers(2)))
        for _ in range(rng.integers(1, 4)):
            weights = np.where(rng.random(4) < 0.03, np.inf, rng.normal(size=4)).tolist()
            loss = sum(p.sin().sum() * w for p, w in zip(parameters, weights, strict=True))
            (scaler.scale(loss) / 2).backward()
        for group, optimizer in zip(groups, optimizers, strict=True):
            habit, unscales, limit = rng.integers(4), rng.integers(2), float(rng.uniform(0.1, 2))
            if is_torch or unscales or habit == 3:
                scaler.unscale_(optimizer)
            if habit == 1:
                norm = clipping.clip_grad_norm_(group, limit, float(rng.choice([1, 2, np.inf])))
                seen.append(np.nan_to_num(norm.item(), nan=-1, posinf=-1))
            elif habit == 2:
                clipping.clip_grad_value_(group, limit)
            elif habit == 3:
                group[0].grad = group[0].grad.clamp(-limit, limit)
            scaler.step(optimizer)
        scaler.update()
        seen.append(scaler.get_scale())
    return np.hstack([seen, *(p.detach().numpy() for p in parameters)])


@pytest.mark.parametrize("seed", range(20))
def test_clipping_under_a_scaler(seed):
    np.testing.assert_allclose(scaled_run(gt, seed), scaled_run(torch, seed), 1e-5, 1e-5)


def test_100_adamw_steps_of_the_gpt_follow_pytorch_s_loss(monkeypatch):
    for folder in "benchmarks", "examples":
        monkeypatch.syspath_prepend(ROOT / folder)
    import gpt
    import text
    from twins.gpt import GPT

    gt.manual_seed(0)
    settings, corpus = gpt.Settings(), text.Corpus(text.read(None, 1), "cpu")
    sizes = corpus.vocab, settings.context, settings.width, settings.heads, settings.layers
    model, twin = gpt.GPT(*sizes), GPT(*sizes)
    twin.take_weights(model)
    own, other = gt.optim.AdamW(model.parameters()), torch.optim.AdamW(twin.parameters())
    losses = []
    for _ in range(100):
        run = corpus.windows(settings.batch, settings.context + 1)
        for optimizer, loss in (
            (own, model.loss(run)),
            (other, twin.loss(torch.tensor(run.numpy()))),
        ):
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    print(
        f"losses {losses[0]:.3f} to {losses[-1]:.3f}, apart by", np.abs(np.diff(losses)[::2]).max()
    )
    np.testing.assert_allclose(losses[::2], losses[1::2], rtol=0, atol=1e-3)
    assert losses[-1] < 0.7 * losses[0]
