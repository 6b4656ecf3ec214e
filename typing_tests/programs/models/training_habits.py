"""Habits of whole projects: growing and editing models, options, inheritance and evaluation."""

from __future__ import annotations

import copy
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from enum import Enum
from typing import Any, ClassVar, Protocol, Self

import numpy as np

import gradten as gt
from gradten import Float, Int, Size, Tensor, nn


class Pool(Enum):
    MEAN = "mean"
    LAST = "last"
    BOTH = "both"


@dataclass
class Options(gt.Config):
    vocab: Size = 11
    width: Size = 8
    heads: Size = 2
    kv_heads: Size | None = None
    hidden: Size = 0
    labels: Size = 3
    tie: bool = False
    pool: Pool = Pool.BOTH

    def __post_init__(self) -> None:
        if self.kv_heads is None:
            self.kv_heads = self.heads
        self.hidden = self.hidden or 4 * self.width
        self.vocab += -self.vocab % 4


class Mixer(Protocol):
    def __call__(self, x: Float[Tensor, "b t width"], /) -> Float[Tensor, "b t width"]: ...


class Feed(nn.Module):
    def __init__(self, width: Size, hidden: Size, multiple: int = 4) -> None:
        super().__init__()
        hidden = int(2 * hidden / 3)
        hidden = multiple * ((hidden + multiple - 1) // multiple)
        self.up, self.down = nn.Linear(width, hidden), nn.Linear(hidden, width)

    def forward(self, x: Float[Tensor, "b t width"]) -> Float[Tensor, "b t width"]:
        return self.down(self.up(x).relu())


class Base(nn.Module):
    presets: ClassVar[dict[str, dict[str, Any]]] = {"tiny": {"width": 4}}

    def __init__(self, options: Options, mixer: Mixer | None = None) -> None:
        super().__init__()
        self.options = options
        self.embed = nn.Embedding(options.vocab, options.width)
        self.mixer = mixer or Feed(options.width, options.hidden)
        self.head = self.make_head()

    def make_head(self) -> nn.Module:
        return nn.Linear(self.options.width, self.options.vocab)

    @classmethod
    def named(cls, name: str) -> Self:
        return cls(Options(**cls.presets[name]))

    def features(self, ids: Int[Tensor, "b t"]) -> Float[Tensor, "b t width"]:
        return self.mixer(self.embed(ids))

    def forward(self, ids: Int[Tensor, "b t"]) -> Tensor:
        return self.head(self.features(ids))

    def grow(self, extra: int) -> None:
        old = self.embed.weight
        self.embed = nn.Embedding(len(old) + extra, old.size(1))
        self.embed.weight.assign(gt.cat([old, old.mean(0, keepdim=True).expand(extra, -1)]))


class Classifier(Base):
    def make_head(self) -> nn.Module:
        o = self.options
        return nn.Linear(o.width * (2 if o.pool is Pool.BOTH else 1), o.labels)

    def forward(self, ids: Int[Tensor, "b t"]) -> Float[Tensor, "b labels"]:
        h = self.features(ids)
        match self.options.pool:
            case Pool.MEAN:
                h = h.mean("t")
            case Pool.LAST:
                h = h[:, -1]
            case _:
                h = gt.cat([h.mean("t"), h.amax("t")], -1)
        return self.head(h)


class Grown(nn.Module):
    def __init__(self, d_in: Size, widths: Sequence[int], d_out: Size) -> None:
        super().__init__()
        self.net = nn.Sequential(nn.Linear(d_in, 5))
        self.net.add_module("out", nn.Linear(5, d_out))
        layers: list[nn.Module] = []
        size = d_in
        for width in widths:
            layers.extend([nn.Linear(size, width), nn.Tanh()])
            size = width
        self.deep = nn.Sequential(*layers, nn.Linear(size, d_out))
        self.named = nn.Sequential(OrderedDict(a=nn.Linear(d_in, 2), b=nn.Linear(2, d_out)))
        self.cut = nn.Sequential(*list(self.named.children())[:-1])
        for i in range(2):
            setattr(self, f"extra{i}", nn.Linear(d_in, d_out))

    def forward(self, x: Float[Tensor, "n d_in"]) -> Float[Tensor, "n d_out"]:
        y = self.net(x) + self.deep(x) + self.named[-1](self.cut(x))
        return y + getattr(self, f"extra{len(x) % 2}")(x)


def batches(
    data: Int[Tensor, "n t"], size: Size
) -> Iterator[tuple[Int[Tensor, "_ t-1"], Int[Tensor, "_ t-1"]]]:
    for start in range(0, len(data), size):
        chunk = data[start : min(start + size, len(data))]
        yield chunk[:, :-1], chunk[:, 1:]


@gt.no_grad()
def perplexity(model: Callable[[Tensor], Tensor], data: Int[Tensor, "n t"]) -> float:
    total, count = gt.tensor(0.0), 0
    for x, y in batches(data, 2):
        total += gt.cross_entropy(model(x).flatten(0, 1), y.flatten(), 1, reduction="sum")
        count += y.numel()
    return float(gt.exp(total / count))


def confusion(guess: Int[Tensor, "n"], truth: Int[Tensor, "n"], k: Size) -> Float[Tensor, "k k"]:
    counts = gt.bincount(truth * k + guess, minlength=k * k).reshape(k, k).float()
    return counts / counts.sum(1, keepdim=True).clamp(min=1)


def penalised(
    logits: Float[Tensor, "b v"], seen: Int[Tensor, "b t"], by: float
) -> Float[Tensor, "b v"]:
    score = gt.gather(logits, 1, seen)
    return logits.scatter(1, seen, gt.where(score < 0, score * by, score / by))


def distil(
    student: Float[Tensor, "*b v"], teacher: Float[Tensor, "*b v"], heat: float
) -> Float[Tensor, ""]:
    student, teacher = (x.reshape(-1, x.size(-1)) / heat for x in (student, teacher))
    return gt.kl_div(student.log_softmax(1), teacher.softmax(1), reduction="batchmean") * heat**2


def quantise(
    z: Float[Tensor, "b t d"], book: Float[Tensor, "k d"]
) -> tuple[Float[Tensor, "b t d"], Int[Tensor, "b t"]]:
    flat = z.reshape(-1, z.shape[-1])
    distance = flat.pow(2).sum(1, keepdim=True) - 2 * flat @ book.t() + book.pow(2).sum(1)
    codes = distance.argmin(1).view(*z.shape[:-1])
    return z + (book[codes] - z).detach(), codes


def gram(x: Float[Tensor, "n d"]) -> Float[Tensor, "d d"]:
    x = (x - x.mean(0)) / x.std(0)
    return x.T @ x / (x.size(0) - 1)


options = replace(Options(), labels=4)
data = gt.randint(0, 11, (5, 6))
model = Base(Options(**asdict(options)))
assert np.isfinite(perplexity(model, data))
model.grow(2)
teacher = copy.deepcopy(model).eval()
distil(model(data), teacher(data).detach(), 2.0).backward()
penalised(model(data)[:, -1], data, 1.2)
quantise(model.features(data), model.embed.weight)
gram(model.embed.weight)

classifier = Classifier.named("tiny")
guess = classifier(data).argmax(-1)
confusion(guess, data[:, 0] % 3, 3)
classifier = Classifier(options)
assert classifier(data).shape == (5, 4)
options.labels = 2
two = Classifier(options)(data)
gt.mse_loss(two, gt.zeros(5, 2))

grown = Grown(3, [4, 6], 2)
grown(gt.randn(7, 3))
net = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 5))
net[-1] = nn.Linear(4, 2)
gt.mse_loss(net(gt.randn(7, 3)), gt.zeros(7, 2))
other = nn.Sequential(nn.Linear(3, 4))
other.add_module("last", nn.Linear(4, 2))
gt.mse_loss(other(gt.randn(7, 3)), gt.zeros(7, 2))
layer = nn.Linear(3, 4, bias=False)
layer.weight = gt.parameter(layer.weight[:2].detach())
gt.mse_loss(layer(gt.randn(7, 3)), gt.zeros(7, 2))
flat = gt.cat([p.flatten() for p in net.parameters()])
offset = 0
for p in net.parameters():
    p.assign(flat[offset : offset + p.numel()].view_as(p))
    offset += p.numel()
