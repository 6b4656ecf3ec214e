"""What the schedules of one optimiser share: the rates that they start from, and their order."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Protocol

from gradten._core.interception import changing
from gradten.errors import ArgumentError
from gradten.optim._arguments import real
from gradten.optim._optimizer import Optimizer


class Schedule(Protocol):
    last_epoch: int

    def _rate_at(self, base_lr: float, step: int) -> float: ...
    def _replaces(self, earlier: Schedule) -> bool: ...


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
        """Append a schedule. Those that have run down to a fixed rate make way for it."""
        bases, kept = self.current_bases(), self._schedules
        if any(each.last_epoch for each in kept) and self._is_flat():
            bases, kept = [now or base for now, base in zip(self._now(), bases, strict=True)], []
        kept = [each for each in kept if each not in replaced and not schedule._replaces(each)]
        rates = _through([*kept, schedule], bases, {})
        changing(self, "_schedules")
        self._schedules = [*kept, schedule]
        self.set(bases, rates)

    def _is_flat(self) -> bool:
        """Whether the rates no longer depend on the first ones."""
        return _through(self._schedules, [2 * base for base in self._bases], {}) == self._last

    def _now(self) -> list[float]:
        return [real("lr", group["lr"]) for group in self._optimizer.param_groups]

    def current_bases(self) -> list[float]:
        """The first rates, in step with what others have done to the groups' since."""
        now = self._now()
        known = [*map(self._base_for, now, self._bases, self._last)]
        return known + now[len(known) :]

    def _base_for(self, rate: float, base: float, last: float) -> float:
        """The first rate that would give `rate` now, where `base` gave `last`."""
        if rate == last:
            return base
        guess = base * rate / last if last else rate
        (got,) = _through(self._schedules, [guess], {})
        if got == last or math.isclose(got, rate):
            return guess
        # With a floor such as `eta_min`, the rate is not proportional to the first, but linear.
        return max(0.0, base + (rate - last) * (guess - base) / (got - last))

    def advanced(self, schedule: Schedule) -> tuple[list[float], list[float]]:
        """The arguments of `set` after one more step of `schedule`. Nothing changes."""
        if schedule not in self._schedules:
            raise ArgumentError(
                "a later schedule has taken the place of this one", remedy="step that one instead"
            )
        bases = self.current_bases()
        return bases, _through(self._schedules, bases, {schedule: schedule.last_epoch + 1})

    def set(self, bases: list[float], rates: list[float]) -> None:
        changing(self._optimizer, "param_groups")
        changing(self, "_bases", "_last")
        self._bases, self._last = bases, rates
        for group, rate in zip(self._optimizer.param_groups, rates, strict=True):
            group["lr"] = rate


def _through(
    schedules: list[Schedule], rates: list[float], steps: Mapping[Schedule, int]
) -> list[float]:
    """What the schedules make of the first `rates`, were some of them at other `steps`."""
    for each in schedules:
        step = steps.get(each, each.last_epoch)
        try:
            rates = [each._rate_at(lr, step) for lr in rates]
        except OverflowError:
            rates = [math.inf]
        rates = [real(f"the rate of step {step}", lr) for lr in rates]
    return rates
