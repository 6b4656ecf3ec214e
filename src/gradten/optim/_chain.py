"""What the schedules of one optimiser share: the rates that they start from, and their order."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Protocol

from gradten._interception import changing
from gradten.optim._arguments import real
from gradten.optim._optimizer import Optimizer


class Schedule(Protocol):
    last_epoch: int

    def _rate_at(self, base_lr: float, step: int) -> float: ...


class Chain:
    """Each schedule takes the rate that the one before it gives."""

    def __init__(self, optimizer: Optimizer) -> None:
        self._optimizer = optimizer
        self._schedules: list[Schedule] = []
        self._bases: list[float] = []
        self._last: list[float] = []

    @staticmethod
    def of(optimizer: Optimizer) -> Chain:
        if optimizer._rates is None:
            changing(optimizer, "_rates")
            optimizer._rates = Chain(optimizer)
        chain: Chain = optimizer._rates
        return chain

    def add(self, schedule: Schedule, replaced: Collection[Schedule]) -> None:
        """Append a schedule. Those that have run down to zero make way for it."""
        spent = not any(self._last) and any(each.last_epoch for each in self._schedules)
        kept = [] if spent else [each for each in self._schedules if each not in replaced]
        rates = self.rates({}, [*kept, schedule])
        changing(self, "_schedules")
        self._schedules = [*kept, schedule]
        self.set(*rates)

    def current_bases(self) -> list[float]:
        """The first rates, in step with what others have done to the groups' since."""
        now = [real("lr", group["lr"]) for group in self._optimizer.param_groups]
        known = [
            base if rate == last else base * rate / last if last else rate
            for base, last, rate in zip(self._bases, self._last, now, strict=False)
        ]
        return known + now[len(known) :]

    def rates(
        self, steps: Mapping[Schedule, int], schedules: list[Schedule] | None = None
    ) -> tuple[list[float], list[float]]:
        """The arguments of `set`, were some schedules at other `steps`. Nothing changes."""
        rates = bases = self.current_bases()
        for each in schedules or self._schedules:
            step = steps.get(each, each.last_epoch)
            try:
                rates = [each._rate_at(lr, step) for lr in rates]
            except OverflowError:
                rates = [math.inf]
            rates = [real(f"the rate of step {step}", lr) for lr in rates]
        return bases, rates

    def set(self, bases: list[float], rates: list[float]) -> None:
        changing(self._optimizer, "param_groups")
        changing(self, "_bases", "_last")
        self._bases, self._last = bases, rates
        for group, rate in zip(self._optimizer.param_groups, rates, strict=True):
            group["lr"] = rate
