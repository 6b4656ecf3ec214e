"""Loading the state of a run that was saved by a release, in another order, or converted."""

from pathlib import Path

import numpy as np
import pytest

import gradten as gt
from gradten import nn, optim
from gradten.optim import lr_scheduler

HERE = Path(__file__).parent


class Run:
    """Commit 7a96cf8 wrote the files `released_*`, 4 and 12 steps into `Run(0).train`."""

    def __init__(self, seed):
        data = gt.Generator(0)
        x, y = gt.rand(14, 3, generator=data), gt.rand(14, 1, generator=data)
        gt.manual_seed(seed)
        self.model = nn.Sequential(nn.Linear(3, 3), nn.Dropout(0.25), nn.Linear(3, 1))
        self.optimizer = optim.Adam(self.model.named_parameters(), 0.03 / (1 + seed), eps=1e-9)
        self.schedule = lr_scheduler.LinearLR(self.optimizer, 1.0, 0.1, 20, warmup=2)
        self.plateau = lr_scheduler.ReduceLROnPlateau(self.optimizer)
        self.scaler = optim.GradScaler(growth_factor=1.1, growth_interval=3)
        self.loader = gt.data.batches(x, y, batch_size=5)
        self.checkpoint = gt.Checkpoint(**vars(self), random=gt.default_generator)

    def train(self, steps):
        while True:
            for x, y in self.loader:
                self.optimizer.zero_grad()
                self.scaler.scale((self.model(x) - y).square().mean()).backward()
                self.scaler.step(self.optimizer, max_norm=1.0)
                self.scaler.update()
                self.schedule.step()
                self.plateau.step(1 / (2 + self.schedule.last_epoch))
                if self.schedule.last_epoch == steps:
                    return self.checkpoint.state_dict()


def test_a_released_checkpoint_resumes():
    saved, run = gt.load(HERE / "released_4.safetensors"), Run(1)
    run.checkpoint.load_state_dict(saved)
    loaded = run.checkpoint.state_dict()
    assert {key: loaded[key].tolist() for key in saved} == {k: x.tolist() for k, x in saved.items()}
    final = run.train(12)
    # Another processor may round the products differently.
    for key, x in gt.load(HERE / "released_12.safetensors").items():
        if x.dtype is gt.float32:
            np.testing.assert_allclose(final[key].numpy(), x.numpy(), 1e-5, 1e-7, err_msg=key)
        else:
            assert final[key].tolist() == x.tolist(), key


def options(run):
    group = {**run.optimizer.param_groups[0], "params": None}
    return (
        group,
        run.schedule.state_dict()["base_lrs"].item(),
        run.scaler.get_scale(),
        run.plateau.best,
    )


def converted(state, dtype, but=()):
    floats = (key for key, x in state.items() if x.dtype.is_floating_point)
    return state | {key: state[key].to(dtype) for key in floats if not key.endswith(but)}


@pytest.mark.parametrize("dtype", [gt.float32, gt.float16, gt.bfloat16])
def test_converting_the_floats_rounds_no_option(dtype):
    run, other = Run(0), Run(1)
    other.checkpoint.load_state_dict(converted(run.train(4), dtype, but="exp_avg_sq"))
    assert options(other) == options(run)


@pytest.mark.parametrize("scale", [2.0**-100, 0.1, 1 - 2.0**-24, 1, 2.0**29, 3e20, 2.0**100])
def test_any_scale_survives_a_conversion(device, scale):
    scaler, other = optim.GradScaler(init_scale=scale), optim.GradScaler()
    scaler.scale(gt.ones(device=device))
    state = scaler.state_dict()
    other.load_state_dict(state | {"scale": state["scale"].half()})
    assert other.get_scale() == np.float32(scale)


def test_an_edited_option_is_taken():
    run = Run(0)
    run.optimizer.load_state_dict(
        run.optimizer.state_dict() | {"param_groups.0.lr": gt.tensor(0.5)}
    )
    assert run.schedule.get_last_lr() == [0.5]


def test_what_a_conversion_has_spoilt_for_good_is_refused():
    released = gt.load(HERE / "released_4.safetensors")
    with pytest.raises(gt.StateError, match=r"param_groups\.0\.lr +was rounded to bfloat16"):
        Run(1).checkpoint.load_state_dict(converted(released, gt.bfloat16))
    p = gt.zeros(1, requires_grad=True)
    p.grad, optimizer = gt.tensor([1e-3]), optim.Adam([p])
    optimizer.step()
    with pytest.raises(gt.StateError, match=r"exp_avg_sq +is out of float16's range"):
        optimizer.load_state_dict(converted(optimizer.state_dict(), gt.float16))


def layers(names):
    return nn.ModuleDict({name: nn.Linear(1, 1, bias=False) for name in names})


def after_a_step(model, optimizer):
    """Each layer's momentum is its place in the model, from 1."""
    for place, p in enumerate(model.parameters(), 1):
        p.grad = gt.full_like(p, place)
    optimizer.step()
    return optimizer


def sgd(parameters):
    return optim.SGD(parameters, momentum=0.5)


def momenta(model, optimizer):
    return {name: optimizer.state[model[name].weight]["momentum_buffer"].item() for name in model}


@pytest.mark.parametrize("saved_by", ["parameters", "named_parameters"])
@pytest.mark.parametrize("loaded_by", ["parameters", "named_parameters"])
def test_state_follows_the_names(saved_by, loaded_by):
    old, new = layers("abç"), layers("çab")
    optimizer = sgd(getattr(new, loaded_by)())
    optimizer.load_state_dict(after_a_step(old, sgd(getattr(old, saved_by)())).state_dict())
    assert momenta(new, optimizer) == {"a": 1, "b": 2, "ç": 3}


def test_options_and_scheduled_rates_follow_their_groups():
    def run(names):
        model = layers(names)
        groups = [{"params": [p], "lr": ord(name[0])} for name, p in model.named_parameters()]
        optimizer = sgd(groups)
        schedule = lr_scheduler.ExponentialLR(optimizer, 0.5)
        return model, optimizer, schedule, gt.Checkpoint(optimizer=optimizer, schedule=schedule)

    model, optimizer, schedule, saved = run("abc")
    after_a_step(model, optimizer)
    schedule.step()
    model, optimizer, schedule, resumed = run("cab")
    resumed.load_state_dict(saved.state_dict())
    schedule.step()
    assert momenta(model, optimizer) == {"a": 1, "b": 2, "c": 3}
    assert schedule.get_last_lr() == [ord(name) / 4 for name in "cab"]


def test_paths_may_change_by_wrapping_or_renaming():
    old = layers("ab")
    state = after_a_step(old, sgd(nn.ModuleDict({"outer": old}).parameters())).state_dict()
    for names, expected in ("ba", {"a": 1, "b": 2}), ("xy", {"x": 1, "y": 2}):
        optimizer = sgd((new := layers(names)).parameters())
        optimizer.load_state_dict(state)
        assert momenta(new, optimizer) == expected


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        (lambda: layers("ax").named_parameters(), "lacks x.weight, and has b.weight instead"),
        (lambda: layers("bx").parameters(), "has b.weight in another place or group"),
    ],
)
def test_names_that_disagree_are_refused_unless_they_are_deleted(parameters, words):
    old, optimizer = layers("ab"), sgd(parameters())
    state = after_a_step(old, sgd(old.parameters())).state_dict()
    with pytest.raises(gt.StateError, match=words):
        optimizer.load_state_dict(state)
    with pytest.raises(gt.StateError, match="is no list of names"):
        optimizer.load_state_dict(state | {"param_names": state["param_names"][1:]})
    assert not optimizer.state
    del state["param_names"]
    optimizer.load_state_dict(state)
    assert [own["momentum_buffer"].item() for own in optimizer.state.values()] == [1, 2]
