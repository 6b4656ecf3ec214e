"""Small habits of sequence models: caches, chunks, optional parts and changing ranks."""

import math
from collections import deque
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from itertools import pairwise

import gradten as gt
from gradten import Bool, Float, Int, Size, Tensor, nn


@dataclass
class Cache:
    keys: Float[Tensor, "batch past d"] | None = None
    seen: list[Tensor] = field(default_factory=list)

    def update(self, k: Float[Tensor, "batch new d"]) -> Float[Tensor, "batch total d"]:
        self.keys = k if self.keys is None else gt.cat([self.keys, k], 1)
        self.seen.append(k)
        return self.keys


class Memory(nn.Module):
    def __init__(self, d: Size, limit: Size) -> None:
        super().__init__()
        self.limit = limit
        self.memory = gt.zeros(1, 0, d)
        self.table = gt.buffer(gt.zeros(2, d))

    def forward(self, x: Float[Tensor, "b t d"]) -> Float[Tensor, "b t d"]:
        if self.memory.size(0) != x.size(0):
            self.memory = self.memory.expand(x.size(0), -1, -1)
        if x.size(1) > self.table.size(0):
            self.table = gt.randn(x.size(1), x.size(2))
        context = gt.cat([self.memory, x + self.table[: x.size(1)]], 1)
        self.memory = context[:, -self.limit :].detach()
        return gt.scaled_dot_product_attention(x, context, context)


def shift(scores: Float[Tensor, "b h q k"]) -> Float[Tensor, "b h q k"]:
    b, h, q, k = scores.shape
    padded = gt.cat([scores.new_zeros(b, h, q, 1), scores], -1)
    # Flattening says that the elements are meant to move between rows.
    padded = padded.flatten(2).view(b, h, k + 1, q)
    return padded[:, :, 1:].flatten(2).view_as(scores)


def local(x: Float[Tensor, "b t d"], window: Size) -> Float[Tensor, "b t d"]:
    b, t, d = x.shape
    extra = -t % window
    if extra:
        x = gt.pad(x, (0, 0, 0, extra))
    blocks = x.view(b, -1, window, d)
    return (gt.softmax(blocks @ blocks.mT, -1) @ blocks).reshape(b, -1, d)[:, :t]


def rounded_up(x: Float[Tensor, "b t d"], size: Size) -> Float[Tensor, "b t d"]:
    b, t, d = x.shape
    n = (t + size - 1) // size
    blocks = gt.pad(x, (0, 0, 0, n * size - t)).view(b, n, size, d)
    return blocks.cumsum(2).flatten(1, 2)[:, :t]


def any_rank(x: Tensor, mask: Tensor | None = None) -> Tensor:
    single = x.dim() == 2
    if single:
        x = x.unsqueeze(0)
    if mask is not None:
        while mask.ndim < x.ndim:
            mask = mask[..., None]
        x = x * mask
    return x.squeeze(0) if single else x


def widen(mask: Bool[Tensor, "b k"] | Bool[Tensor, "b q k"]) -> Bool[Tensor, "b 1 #q k"]:
    if mask.dim() == 2:
        return mask[:, None, None, :]
    return mask[:, None, :, :]


class Either(nn.Module):
    def __init__(self, d: Size, hidden: Size, both: bool, first: bool, kind: str) -> None:
        super().__init__()
        self.both, self.first = both, first
        cls = {"gru": nn.GRU, "lstm": nn.LSTM}[kind]
        self.rnn = cls(d, hidden, batch_first=True, bidirectional=both)
        self.out = nn.Linear(hidden * 2 if both else hidden, d)
        self.skip = nn.Linear(d, hidden) if d != hidden else nn.Identity()
        self.act = nn.ReLU() if both else gt.tanh

    def forward(self, x: Float[Tensor, "_ _ d"]) -> Float[Tensor, "_ d"]:
        if not self.first:
            x = x.transpose(0, 1)
        _, h = self.rnn(x)
        if isinstance(h, tuple):
            h = h[0]
        h = gt.cat([h[0], h[1]], -1) if self.both else h[0] + self.skip(x[:, -1])
        return self.out(self.act(h))


class Pyramid(nn.Module):
    def __init__(self, d: Size, sizes: list[int]) -> None:
        super().__init__()
        self.d = d
        self.convs = nn.ModuleList([nn.Conv2d(1, 3, (k, d)) for k in (2, 3)])
        self.fc = nn.Linear(len(self.convs) * 3, sizes[0])
        self.mlp = [nn.Linear(a, b) for a, b in pairwise(sizes)]
        self.steps = [nn.Linear(d, 2 * d), nn.Tanh(), nn.Linear(2 * d, d)]
        self.halve = nn.Linear(2 * d, d)

    @cached_property
    def slopes(self) -> Float[Tensor, "d"]:
        return gt.tensor([2 ** (-8 * (i + 1) / self.d) for i in range(self.d)])

    def forward(self, x: Float[Tensor, "batch seq d"]) -> Float[Tensor, "batch out"]:
        for step in self.steps:
            x = step(x)
        x = reduce(lambda h, f: f(h), self.steps, x) * self.slopes
        for _ in range(2):
            b, t, d = x.shape
            if t % 2:
                x, t = x[:, :-1], t - 1
            x = self.halve(x.reshape(b, t // 2, d * 2))
        x = x.unsqueeze(1)
        maps = [conv(x).relu().squeeze(3) for conv in self.convs]
        maps = [gt.max_pool1d(m, m.size(2)).squeeze(2) for m in maps]
        x = self.fc(gt.cat(maps, 1))
        for i, layer in enumerate(self.mlp):
            x = layer(x) if i == len(self.mlp) - 1 else layer(x).relu()
        return x


@lru_cache
def causal(n: int) -> Bool[Tensor, "n n"]:
    return gt.ones(n, n, dtype=gt.bool).tril()


def smoothed(logits: Float[Tensor, "n v"], target: Int[Tensor, "n"]) -> Float[Tensor, ""]:
    wanted = gt.full_like(logits, 0.1 / (logits.size(1) - 1)).scatter(1, target[:, None], 0.9)
    return gt.kl_div(logits.log_softmax(1), wanted, reduction="batchmean")


@gt.checked
def interleaved(
    x: Float[Tensor, "*b seq d"], angle: Float[Tensor, "seq d//2"]
) -> Float[Tensor, "*b seq d"]:
    even, odd = x[..., ::2], x[..., 1::2]
    turned = (even * angle.cos() - odd * angle.sin(), even * angle.sin() + odd * angle.cos())
    return gt.stack(turned, -1).flatten(-2)


@gt.checked
def doubling_scan(
    a: Float[Tensor, "b time d"], x: Float[Tensor, "b time d"]
) -> Float[Tensor, "b time d"]:
    for level in range(math.ceil(math.log2(x.size("time")))):
        n = 2**level
        x = gt.cat([x[:, :n], x[:, n:] + a[:, n:] * x[:, :-n]], "time")
        a = gt.cat([a[:, :n], a[:, n:] * a[:, :-n]], "time")
    return x


def tree_sum(x: Float[Tensor, "t d"]) -> Float[Tensor, "1 d"]:
    while x.size(0) > 1:
        x = x[0::2] + x[1::2]
    return x


def halves(x: Float[Tensor, "t d"]) -> Float[Tensor, "d"]:
    if len(x) == 1:
        return x.squeeze(0)
    return halves(x[: len(x) // 2]) * halves(x[len(x) // 2 :])


@gt.checked
def self_scores(
    x: Float[Tensor, "batch seq d"], keep: Bool[Tensor, "batch seq"]
) -> Float[Tensor, "batch seq seq"]:
    scores = x @ x.transpose(1, 2)
    both = keep.unsqueeze(1) & keep.unsqueeze(2) & causal(x.size(1))
    return scores.masked_fill(~both, -1e9).softmax(-1)


@gt.checked
def paired(
    a: Float[Tensor, "batch left d"], b: Float[Tensor, "batch right d"], same: bool
) -> Float[Tensor, "batch left d"]:
    if same:
        assert a.shape == b.shape
        return a + b.rename(right="left")
    return a + b.mean(1, keepdim=True)


def aligned(a: Float[Tensor, "n d"], b: Float[Tensor, "m d"]) -> Float[Tensor, ""]:
    if a.size(0) != b.size(0):
        shortest = min(a.size(0), b.size(0))
        a, b = a[:shortest], b[:shortest]
    return gt.mse_loss(a, b)


def decode_one(x: Float[Tensor, "b t d"], state: Float[Tensor, "b d"]) -> Float[Tensor, "b d"]:
    _, t, _ = x.shape
    assert t == 1, "one step at a time"
    return x.squeeze(1) + state


def rollout(cell: nn.GRUCell, x: Float[Tensor, "b d"], steps: int) -> Float[Tensor, "b _ d"]:
    out = gt.zeros(x.size(0), 0, x.size(1))
    recent: deque[Tensor] = deque(maxlen=2)
    best, h = None, None
    for _ in range(steps):
        h = cell(x, h)
        recent.append(h)
        out = gt.cat([out, gt.stack(list(recent), 1).mean(1, keepdim=True)], 1)
        if best is None or h.norm() > best:
            best = h.norm()
    return out


x = gt.randn(2, 5, 4)
cache, memory = Cache(), Memory(4, 3)
for piece in x.split([3, 1, 1], 1):
    keys = cache.update(piece)
    y = memory(piece)
shift(gt.randn(1, 2, 3, 4))
local(x, 2)
rounded_up(x, 2)
any_rank(x[0]), any_rank(x, x[..., 0] > 0)
widen(x[..., 0] > 0), widen(x > 0)
for kind in ("gru", "lstm"):
    Either(4, 3, kind == "gru", kind == "gru", kind)(x)
Pyramid(4, [5, 3, 2])(gt.randn(2, 13, 4)).sum().backward()
smoothed(x[0], gt.tensor([0, 1, 2, 3, 0]))
interleaved(x, gt.randn(5, 2))
doubling_scan(x, x)
tree_sum(x[0, :4]), halves(x[0])
self_scores(x, x[..., 0] > 0)
paired(x, x, True)
aligned(x[0], x[1, :3])
decode_one(x[:, -1:], x[:, 0])
rollout(nn.GRUCell(4, 4), x[:, 0], 3)
