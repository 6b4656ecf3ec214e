"""Overrides, protocols, callables, yields and attributes are held to their shapes."""

from collections.abc import Callable, Iterator
from typing import Protocol

import gradten as gt
from gradten import Float, Size, Tensor, nn


class Scorer(Protocol):
    def score(self, x: Float[Tensor, "n d"]) -> Float[Tensor, "n"]: ...


class Summing:
    def score(self, x):
        return x.sum(1)  # silent bug: return x.sum(1, keepdim=True)


class Pooling(nn.Module):
    def forward(self, x: Float[Tensor, "n t d"]) -> Float[Tensor, "n d"]:
        return x.mean(1)


class MaxPooling(Pooling):
    def forward(self, x: Float[Tensor, "n t d"]) -> Float[Tensor, "n d"]:  # bug: def forward(self, x: Float[Tensor, "t n d"]) -> Float[Tensor, "n d"]:
        return x.amax(1)


class Memory:
    slots: Float[Tensor, "rows 4"]

    def __init__(self, rows: Size) -> None:
        self.slots = gt.zeros(rows, 4)  # silent bug: self.slots = gt.zeros(4, rows)


def rank(scorer: Scorer, pooling: Pooling, x: Float[Tensor, "n t d"]) -> None:
    print(scorer.score(pooling(x)))


def halves(x: Float[Tensor, "n 8"]) -> Iterator[Float[Tensor, "n 4"]]:
    yield x[:, :4]
    yield x[:, 4:]  # silent bug: yield x[:, 5:]


def twice(step: Callable[[Float[Tensor, "n"]], Float[Tensor, "n"]], x: Float[Tensor, "n"]) -> None:
    print(step(step(x)))


def positions(x: Float[Tensor, "t 4"], table: Float[Tensor, "limit 4"]) -> Float[Tensor, "t 4"]:
    return x + table[: x.size(0)]


rank(Summing(), MaxPooling(), gt.ones(2, 3, 4))
twice(lambda x: x * 2, gt.ones(3))  # silent bug: twice(lambda x: gt.cat([x, x]), gt.ones(3))
positions(gt.ones(5, 4), Memory(6).slots) if Memory(6).slots.size(1) == 4 else None  # bug: positions(gt.ones(7, 4), Memory(6).slots)
