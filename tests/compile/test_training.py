"""A compiled training step follows the plain one, bit for bit."""

import numpy as np
import pytest

import gradten as gt
from gradten import nn, optim
from gradten.optim.lr_scheduler import CosineAnnealingLR
from tests.compile.counting import Counted, runs_plainly
from tests.ops.running import a_gpu, compiled, host


class Net(nn.Module):
    def __init__(self, sparse=False):
        self.embed = nn.Embedding(7, 6, sparse=sparse)
        self.mix = nn.Linear(6, 6)
        self.norm = nn.BatchNorm1d(6)
        self.drop = nn.Dropout(0.25)

    def forward(self, ids):
        x = self.embed(ids)
        x = x + self.drop(gt.gelu(self.norm(self.mix(x)))) * gt.sigmoid(x)
        return x @ self.embed.weight.mT


def usual(model, optimizer, schedule):
    def step(ids):
        optimizer.zero_grad()
        loss = gt.cross_entropy(model(ids), (ids + 1) % 7, 1)
        loss.backward()
        optimizer.step(max_norm=0.5)
        schedule.step()
        return loss

    return step


def clearing_last(model, optimizer, schedule):
    def step(ids):
        loss = model(ids).square().mean()
        loss.backward()
        optim.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        model.zero_grad()
        return loss.detach()

    return step


def accumulating(model, optimizer, schedule):
    def step(ids):
        (loss := model(ids).square().mean()).backward()
        return loss

    return step


def updating_first(model, optimizer, schedule):
    model(gt.arange(7, device=model.mix.weight.device)).sum().backward()

    def step(ids):
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
        (loss := model(ids).square().mean()).backward()
        return loss

    return step


def by_hand(model, optimizer, schedule):
    def step(ids):
        loss, parameters = model(ids).square().mean(), list(model.parameters())
        for p, g in zip(parameters, gt.grad(loss, parameters), strict=True):
            p.assign(p - 0.01 * g.to_dense())
        return loss

    return step


def scaled(model, optimizer, schedule):
    scaler = optim.GradScaler(init_scale=2.0**100, backoff_factor=2.0**-20, growth_interval=2)

    def step(ids):
        optimizer.zero_grad()
        loss = model(ids).square().mean()
        scaler.scale(loss * 2.0**40).backward()
        scaler.step(optimizer)
        scaler.update()
        return loss

    return step


def penalised(model, optimizer, schedule):
    def step(ids):
        optimizer.zero_grad()
        slope = gt.grad(model(ids).tanh().sum(), model.mix.weight, create_graph=True)
        (loss := (slope.square() + model(ids).mean()).sum()).backward()
        optimizer.step()
        return loss

    return step


def train(make, wrap, kind=optim.AdamW, between=lambda *_: None, device="cpu", **options):
    gt.manual_seed(0)
    model = Net(**options).to(device)
    optimizer = kind(model.parameters(), lr=0.01)
    schedule = CosineAnnealingLR(optimizer, 8, warmup=2)
    step, seen = wrap(make(model, optimizer, schedule)), []
    for number in range(8):
        seen.append(step(gt.randint(0, 7, 16, device=device)))
        between(number, model, optimizer, schedule)
        # These must keep their values through the later steps.
        seen += [p.grad for p in model.parameters() if p.grad is not None]
        seen += model.state_dict().values() if number % 3 == 0 else ()
    seen += [*model.state_dict().values(), *optimizer.state_dict().values()]
    return step, np.concatenate([host(x).ravel() for x in seen])


def assert_follows(make, traces=1, **options):
    step, actual = train(make, Counted, **options)
    np.testing.assert_array_equal(actual, train(make, lambda f: f, **options)[1])
    assert step.runs == traces


@pytest.mark.parametrize(
    "make", [usual, clearing_last, accumulating, updating_first, by_hand, scaled, penalised]
)
def test_forms_of_a_step(make):
    assert_follows(make, 2 if make is accumulating else 1)


@pytest.mark.parametrize("kind", [optim.SGD, optim.Adam])
def test_other_optimisers_and_sparse_gradients(kind):
    assert_follows(usual, kind=kind, sparse=True)


def test_on_the_compiled_kernels():
    with compiled():
        assert_follows(usual)


def test_on_a_gpu():
    with a_gpu() as device:
        step, actual = train(usual, Counted, device=device)
        np.testing.assert_allclose(actual, train(usual, lambda f: f, device=device)[1], 1e-3, 1e-3)
        assert step.runs == 1


def test_a_schedule_outside_the_step():
    assert_follows(clearing_last, between=lambda n, model, optimizer, schedule: schedule.step())


def test_an_option_that_changes_the_algorithm():
    def add_momentum(number, model, optimizer, schedule):
        optimizer.param_groups[0]["momentum"] = 0.9 * (number > 3)

    assert_follows(usual, 2, kind=optim.SGD, between=add_momentum)


def test_a_checkpoint_that_is_loaded_between_steps(tmp_path):
    def rewind(number, model, optimizer, schedule):
        parts = {"model": model, "optimizer": optimizer, "schedule": schedule}
        checkpoint = gt.Checkpoint(**parts, random=gt.default_generator)
        if number in (2, 5):
            (checkpoint.save if number == 2 else checkpoint.load)(tmp_path / "run.safetensors")

    assert_follows(usual, 2, between=rewind)


def test_a_rate_that_the_step_itself_sets():
    w = gt.zeros(requires_grad=True)
    optimizer = optim.SGD([w], lr=1.0)

    @gt.compile
    def step(rate):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        (-w).backward()
        optimizer.step()

    with runs_plainly("changes .param_groups"):
        for rate in 1.0, 1.0, 2.0, 1.0, 1.0, 2.0, 2.0:
            step(rate)
    assert w.item() == 10


def test_seeding_inside_and_outside():
    def body(x, generator):
        return (
            x + gt.rand(2) + gt.rand(2, generator=gt.Generator(1)) + gt.rand(2, generator=generator)
        )

    def draws(f):
        generator, found = gt.Generator(2), []
        for seed in 3, None, None, 3, None:
            if seed:
                gt.manual_seed(seed)
                generator.manual_seed(seed + 1)
            found.append(f(gt.zeros(2), generator).tolist())
        return found

    assert draws(f := Counted(body)) == draws(body)
    assert f.runs == 1
