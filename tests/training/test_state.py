"""State dicts of the parts of a training run, and resuming one."""

import numpy as np
import pytest

import gradten as gt
from gradten import nn, optim
from gradten.optim import lr_scheduler


class Run:
    """A run with every kind of state. Its `seed` decides all that a checkpoint must replace."""

    def __init__(self, seed, dtype=gt.float32):
        data = gt.Generator(0)
        tokens, labels = (gt.randint(0, n, example=22, generator=data) for n in (9, 3))
        gt.manual_seed(seed)
        table = nn.Embedding(9, 6, sparse=dtype is gt.float32)
        layers = nn.Linear(6, 3000), nn.BatchNorm1d(3000), nn.Dropout(0.3), nn.Linear(3000, 3)
        self.model = nn.Sequential(table, *layers).to(dtype)
        first, *others = self.model.parameters()
        groups = [{"params": [first], "lr": 0.1, "amsgrad": True}, {"params": others}]
        self.optimizer = optim.AdamW(groups, lr=0.001 * (seed + 1))
        self.schedule = lr_scheduler.CosineAnnealingLR(self.optimizer, 15, warmup=3)
        self.plateau = lr_scheduler.ReduceLROnPlateau(self.optimizer, factor=0.7, patience=1)
        self.scaler = optim.GradScaler(growth_interval=3)
        self.batches = gt.data.batches(tokens, labels, batch_size=5)
        self.checkpoint = gt.Checkpoint(**vars(self), random=gt.default_generator)

    def losses(self):
        while self.batches.epoch < 3:
            for x, y in self.batches:
                self.optimizer.zero_grad()
                loss = gt.cross_entropy(self.model(x), y, -1)
                self.scaler.scale(loss).backward()
                self.scaler.step(self.optimizer, max_norm=1.0)
                self.scaler.update()
                self.schedule.step()
                self.plateau.step(loss)
                yield loss.item()


def contents(state):
    return {key: (x.dtype, x.shape, x.to_dense().numpy().tobytes()) for key, x in state.items()}


@pytest.mark.parametrize("dtype", [gt.float32, gt.float16])
def test_a_resumed_run_continues_bit_for_bit(tmp_path, dtype):
    whole, losses = Run(0, dtype), []
    whole.checkpoint.save(tmp_path / "0")
    for loss in whole.losses():
        losses.append(loss)
        whole.checkpoint.save(tmp_path / str(len(losses)))
    final = contents(whole.checkpoint.state_dict())
    assert len(set(losses)) > 10
    assert np.isfinite(losses).all()
    # Before the first step, in the warm-up, at the end of an epoch, and within one.
    for steps in 0, 2, 5, 8:
        resumed = Run(1, dtype)
        resumed.checkpoint.load(tmp_path / str(steps))
        assert list(resumed.losses()) == losses[steps:]
        assert contents(resumed.checkpoint.state_dict()) == final


@pytest.mark.parametrize("steps", [0, 2])
def test_a_dry_run_leaves_a_real_one_as_it_was(steps):
    expected, run = list(Run(0, gt.float16).losses()), Run(0, gt.float16)
    losses = run.losses()
    assert [next(losses) for _ in range(steps)] == expected[:steps]
    with gt.dry_run():
        for x, y in run.batches:
            run.optimizer.zero_grad()
            run.scaler.scale(gt.cross_entropy(run.model(x), y, -1)).backward()
            gt.optim.clip_grad_norm_(run.model.parameters(), 1.0)
            run.scaler.step(run.optimizer, max_norm=1.0)
            run.scaler.update()
            run.schedule.step()
    assert list(losses) == expected[steps:]


def test_a_write_to_an_entry_of_a_checkpoint_s_state_lands():
    layer = nn.Linear(2, 1)
    gt.Checkpoint(layer=layer).state_dict()["layer.weight"].fill_(3)
    assert layer.weight.tolist() == [[3, 3]]


def test_a_dry_run_needs_no_gpu():
    with gt.dry_run():
        layer = nn.Linear(1 << 20, 1 << 20, dtype=gt.bfloat16, device="cuda:7")
        optimizer = optim.AdamW(layer.parameters())
        layer(gt.ones_like(layer.bias)).sum().backward()
        optimizer.step(max_norm=1.0)
        assert optimizer.state[layer.weight]["master"].dtype is gt.float32


def stepped(make=optim.Adam, sizes=(2, 3), **options):
    parameters = [gt.ones(size, requires_grad=True) for size in sizes]
    optimizer = make(parameters, **options)
    for p in parameters:
        p.grad = gt.ones_like(p)
    optimizer.step()
    return optimizer


def test_a_state_that_does_not_fit_is_listed_whole_and_changes_nothing():
    optimizer, state = stepped(), stepped(sizes=(2, 4), lr=0.5).state_dict()
    before = contents(optimizer.state_dict())
    del state["state.0.exp_avg"], state["state.0.exp_avg_sq"]
    state |= {"extra": gt.ones(1), "state.1.step": gt.tensor(-1), "param_groups.0.amsgrad": True}
    state["param_groups.0.eps"] = gt.tensor(-1.0, dtype=gt.float64)
    with pytest.raises(gt.StateError) as refusal:
        optimizer.load_state_dict(state)
    assert dict(refusal.value.operands) == {
        "param_groups.0": "eps must be in [0, inf), got -1.0",
        "param_groups.0.amsgrad": "expected a tensor, got bool",
        "state.0.exp_avg": "missing",
        "state.0.exp_avg_sq": "missing",
        "state.1.step": "cannot be negative, got -1",
        "state.1.exp_avg": "expected float32[3], got float32[4]",
        "state.1.exp_avg_sq": "expected float32[3], got float32[4]",
        "extra": "unexpected",
    }
    assert contents(optimizer.state_dict()) == before


@pytest.mark.parametrize(
    ("state", "words"),
    [
        (lambda: stepped(optim.SGD).state_dict(), "betas +missing"),
        (lambda: stepped(sizes=(2, 3, 4)).state_dict(), "has 3 parameters, not 2"),
        (dict, r"state\.1\.step +missing"),
    ],
)
def test_another_optimiser_s_state_is_refused(state, words):
    with pytest.raises(gt.StateError, match=words):
        stepped().load_state_dict(state())


def test_loading_brings_the_options_and_shares_no_memory(device):
    source = stepped(optim.SGD, sizes=(2,), lr=0.25, momentum=0.5)
    state, p = source.state_dict(), gt.zeros(2, device=device, requires_grad=True)
    optimizer = optim.SGD([p])
    optimizer.load_state_dict(state)
    p.grad = gt.ones_like(p)
    optimizer.step()
    assert p.tolist() == [-0.375] * 2
    assert contents(state) == contents(source.state_dict())
    assert state["state.0.momentum_buffer"].tolist() == [1, 1]


def test_a_sparse_parameter_s_state_survives_a_file(tmp_path):
    p = gt.parameter(gt.eye(3).to_sparse())
    optimizer, other = optim.Adam([p]), optim.Adam([p])
    gt.embedding(p, gt.tensor([1])).sum().backward()
    optimizer.step()
    gt.save(optimizer.state_dict(), tmp_path / "state")
    other.load_state_dict(gt.load(tmp_path / "state"))
    assert other.state[p]["exp_avg"].layout is gt.Sparse
    assert contents(other.state_dict()) == contents(optimizer.state_dict())


@pytest.mark.parametrize(
    ("part", "key", "value"),
    [
        ("schedule", "last_epoch", gt.tensor(-1)),
        ("schedule", "base_lrs", gt.tensor([0.1, np.nan], dtype=gt.float64)),
        ("schedule", "last_lrs", gt.tensor([0.1], dtype=gt.float64)),
        ("plateau", "best", gt.tensor(1)),
        ("scaler", "scale", gt.tensor(0.0)),
        ("batches", "taken", gt.tensor(6)),
        ("batches", "rows", gt.tensor(23)),
        ("batches", "joint_batch_size", gt.tensor(4)),
    ],
)
def test_an_impossible_value_is_refused(part, key, value):
    holder = getattr(Run(0), part)
    before = holder.state_dict()
    with pytest.raises(gt.StateError, match=f"2 problems\n(.*\n)*  {key} "):
        holder.load_state_dict(before | {key: value, "extra": value})
    assert contents(holder.state_dict()) == contents(before)
