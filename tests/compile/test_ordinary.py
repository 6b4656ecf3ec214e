"""The steps of the examples, the benchmarks and the manual are replayed, without a warning."""

import dataclasses
import gc
import importlib
import math
from pathlib import Path

import numpy as np
import pytest

import gradten as gt
from gradten import Float, Tensor, distributed, nn, optim
from gradten.optim import lr_scheduler
from tests.compile.counting import Counted

ROOT = Path(__file__).parents[2]


@dataclasses.dataclass(frozen=True)
class Config:
    width: int = 8
    heads: int = 2
    layers: int = 2
    dropout: float = 0.1


class Attention(nn.Module):
    def __init__(self, config):
        self.config = config
        self.qkv, self.norm = nn.Linear(config.width, 3 * config.width), nn.LayerNorm(config.width)
        self.mask = gt.buffer(gt.ones(6, 6, dtype=gt.bool).triu(1))

    def forward(self, x: Float[Tensor, "batch seq width"]) -> Float[Tensor, "batch seq width"]:
        batch, seq, width = x.shape
        assert seq <= len(self.mask), f"got {seq} positions"
        parts = self.qkv(self.norm(x)).unnamed().split(width, 2)
        q, k, v = (part.view(batch, seq, self.config.heads, -1) for part in parts)
        scores = gt.einsum("bqhc,bkhc->bhqk", q, k) / math.sqrt(k.size(-1))
        weights = scores.masked_fill(self.mask[:seq, :seq], float("-inf")).softmax(-1)
        weights = gt.dropout(weights, self.config.dropout, self.training)
        return x + (weights @ v.transpose(1, 2)).transpose(1, 2).contiguous().view(x.shape)


class Model(nn.Module):
    def __init__(self, config):
        self.config, self.embed = config, nn.Embedding(5, config.width)
        for index in range(config.layers):
            setattr(self, f"block{index}", Attention(config))
        self.head = nn.Sequential(nn.BatchNorm1d(6), nn.GELU(), nn.Linear(config.width, 5))

    def forward(self, ids):
        x = self.embed(ids)
        for index in range(self.config.layers):
            x = getattr(self, f"block{index}")(x)
        return self.head(x.unnamed())


class Trainer:
    def __init__(self, model, log):
        self.model, self.log, self.steps = model, log, 0
        self.optimizer = optim.AdamW(model.parameters(), 0.01)
        self.schedule = lr_scheduler.LambdaLR(self.optimizer, lambda step: 0.9**step)
        self.scaler, self.criterion = optim.GradScaler(), nn.CrossEntropyLoss(dim=-1)
        self.average = {name: x.detach().clone() for name, x in model.named_parameters()}

    def scaled(self, ids):
        self.model.train()
        self.optimizer.zero_grad()
        self.scaler.scale(loss := self.criterion(self.model(ids), ids)).backward()
        distributed.average_gradients(self.model)
        self.scaler.unscale_(self.optimizer)
        optim.clip_grad_norm_(self.model.parameters(), 1.0)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.schedule.step()
        return loss.detach()

    def accumulated(self, ids):
        total = gt.zeros()
        for part in ids.chunk(2, 0):
            (loss := self.criterion(self.model(part), part) / 2).backward()
            total += loss.detach()
        self.optimizer.step()
        self.model.zero_grad()
        return total

    def by_hand(self, ids):
        (loss := self.criterion(self.model(ids), ids)).backward()
        with gt.no_grad():
            for name, p in self.model.named_parameters():
                p -= 0.1 * p.grad
                p.grad.zero_()
                self.average[name].lerp_(p, 0.5)
        return loss

    def through_data(self, ids):
        self.model.zero_grad()
        (loss := self.criterion(self.model(ids), ids)).backward()
        first, *others = self.model.parameters()
        first.data = first.data - 0.1 * first.grad
        for p in others:
            p.data -= 0.1 * p.grad
        return loss.data

    def partly_frozen(self, ids):
        self.optimizer.zero_grad()
        self.model.head.requires_grad_(False)
        (loss := self.model(ids).square().mean()).backward()
        self.model.head.requires_grad_(True)
        return loss

    @gt.no_grad()
    def evaluated(self, ids):
        self.model.eval()
        return (self.model(ids).argmax(-1) == ids).float().mean()


@pytest.mark.parametrize(
    "method", ["scaled", "accumulated", "by_hand", "through_data", "partly_frozen", "evaluated"]
)
def test_a_trainers_step(method, tmp_path):
    def trained(wrap):
        gt.manual_seed(0)
        with open(tmp_path / "log", "w") as log:
            trainer, seen = Trainer(Model(Config()), log), []
            step = wrap(getattr(trainer, method))
            for trainer.steps in range(6):
                seen.append(step(gt.randint(0, 5, 4, 6)))
        seen += *trainer.model.state_dict().values(), *trainer.average.values()
        return step, [x.tolist() for x in seen]

    step, actual = trained(Counted)
    assert actual == trained(lambda f: f)[1]
    assert step.replays >= 4


@pytest.mark.parametrize("passed", [False, True])
@pytest.mark.parametrize("shape", [(), (1,)])
def test_a_step_of_decoding_writes_one_row_of_its_cache(passed, shape):
    def decoded(wrap):
        own = gt.zeros(2, 9, 4)

        def attend(k, position, caches=None):
            cache = caches[0] if caches else own
            cache[:, position] = k.unsqueeze(1) if shape else k
            scores = (cache @ k.unsqueeze(-1)).masked_fill(gt.arange(9)[:, None] > position, -1e9)
            return (scores.softmax(1) * cache).sum(1), caches

        gt.manual_seed(0)
        step, caches, memory = wrap(attend), [own] if passed else None, own._value.data
        if passed:
            own, memory = None, caches[0]._value.data
        results = [step(gt.randn(2, 4), gt.full(shape, n), caches) for n in range(9)]
        assert all(returned is caches for _, returned in results)
        # A copy of the cache would have moved it to other memory.
        assert (caches[0] if passed else own)._value.data is memory
        return step, [y.tolist() for y, _ in results]

    step, actual = decoded(Counted)
    assert (actual, step.replays) == (decoded(lambda f: f)[1], 8)


@pytest.fixture
def imported(monkeypatch):
    for folder in ("examples", "benchmarks"):
        monkeypatch.syspath_prepend(ROOT / folder)
    return importlib.import_module


def test_the_examples_gpt(imported):
    model = imported("gpt").GPT(7, 4, 8, 2, 2)
    optimizer = optim.Adam(model.parameters())

    @Counted
    def step(run):
        optimizer.zero_grad()
        (loss := model.loss(distributed.shard(run))).backward()
        optimizer.step()
        return loss

    for _ in range(3):
        run = gt.randint(0, 7, 2, 5)
        assert model.loss(run).item() == step(run).item()
    assert step.replays == 2


@pytest.mark.parametrize("job", ["gpt", "mlp", "pointwise"])
def test_the_benchmarks_jobs(job, imported, monkeypatch):
    jobs, inputs = imported("whole.in_gradten"), imported("whole.inputs")
    for name, size in {"CONTEXT": 4, "WIDTH": 8, "HEADS": 2, "LAYERS": 1}.items():
        monkeypatch.setattr(inputs, name, size)
    monkeypatch.setattr(inputs, "chain_operands", lambda _: np.ones((2, 9), "f"))
    compile = gt.compile

    def counted(function):
        monkeypatch.setattr(gt, "compile", compile)
        return Counted(function)

    monkeypatch.setattr(gt, "compile", counted)
    step = getattr(jobs, job)(1, True)
    for _ in range(3):
        step()
    assert step.func.replays == 2


def test_a_step_with_autograd_grad_is_replayed():
    w = gt.ones(3, requires_grad=True)
    step = Counted(lambda x: gt.autograd.grad((w * x).sum(), w)[0])
    assert [step(gt.full((3,), float(i)))[0].item() for i in range(3)] == [0, 1, 2]
    assert step.replays == 2


def test_the_callback_of_a_garbage_collection_is_no_part_of_the_call():
    phases = []
    gc.callbacks.append(lambda phase, _: phases.append(phase))
    threshold = gc.get_threshold()
    gc.set_threshold(1)
    try:
        double = Counted(lambda x: [x * 2 for _ in range(3)])
        assert [double(gt.ones(()))[0].item() for _ in range(3)] == [2] * 3
    finally:
        gc.set_threshold(*threshold)
        gc.callbacks.pop()
    assert phases
    assert double.replays == 2
