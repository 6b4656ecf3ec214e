"""How several schedules on one optimiser combine.

A group's base rate is its learning rate before any schedule. The first schedule maps the base rate
to a new rate, and each later schedule takes the previous result as its own base rate.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Protocol

from gradten._core.interception import announce_change
from gradten.errors import ArgumentError
from gradten.optim._arguments import as_real
from gradten.optim._optimizer import Optimizer


class Schedule(Protocol):
    last_epoch: int

    def _rate_at(self, base_lr: float, step: int) -> float: ...
    def _replaces(self, earlier: Schedule) -> bool: ...


class ScheduleChain:
    """The schedules of one optimiser, with each group's base rate and the rate last set."""

    def __init__(self, optimizer: Optimizer) -> None:
        self._optimizer = optimizer
        self._schedules: list[Schedule] = []
        self._bases: list[float] = []
        self._last: list[float] = []

    @staticmethod
    def of(optimizer: Optimizer) -> ScheduleChain:
        if optimizer._schedule_chain is None:
            announce_change(optimizer, "_schedule_chain")
            optimizer._schedule_chain = ScheduleChain(optimizer)
        chain: ScheduleChain = optimizer._schedule_chain
        return chain

    def add(
        self, schedule: Schedule, replaced: Collection[Schedule], resumed: list[float] | None
    ) -> None:
        """Append a schedule, which may be `resumed` from these base rates.

        Earlier ones are dropped if they have run down to a fixed rate.
        """
        bases, kept = resumed or self.current_bases(), self._schedules
        if not resumed and any(earlier.last_epoch for earlier in kept) and self._has_run_out():
            bases = [now or base for now, base in zip(self._current_rates(), bases, strict=True)]
            kept = []
        kept = [old for old in kept if old not in replaced and not schedule._replaces(old)]
        rates = _apply_schedules([*kept, schedule], bases, {})
        announce_change(self, "_schedules")
        self._schedules = [*kept, schedule]
        self.set(bases, rates)

    def remove(self, schedules: Collection[Schedule]) -> None:
        """Take out schedules whose rates another one will set directly."""
        announce_change(self, "_schedules", "_bases", "_last")
        self._schedules = [each for each in self._schedules if each not in schedules]
        self._bases, self._last = [], []

    def _has_run_out(self) -> bool:
        """Whether the rates no longer depend on the base rates, as after decay to `eta_min`."""
        doubled = [2 * base for base in self._bases]
        return _apply_schedules(self._schedules, doubled, {}) == self._last

    def _current_rates(self) -> list[float]:
        return [as_real("lr", group["lr"]) for group in self._optimizer.param_groups]

    def current_bases(self) -> list[float]:
        """The base rates, adjusted for any rate that other code has set, and for new groups."""
        now = self._current_rates()
        known = [*map(self._base_for, now, self._bases, self._last)]
        return known + now[len(known) :]

    def _base_for(self, rate: float, base: float, last: float) -> float:
        """The base rate that would give `rate` now, where `base` gave `last`."""
        if rate == last:
            return base
        guess = base * rate / last if last else rate
        (got,) = _apply_schedules(self._schedules, [guess], {})
        if got == last or math.isclose(got, rate):
            return guess
        # With a floor such as `eta_min`, the rate is linear in the base, but not proportional.
        return max(0.0, base + (rate - last) * (guess - base) / (got - last))

    def rates_at(
        self, schedule: Schedule, step: int, bases: list[float] | None
    ) -> tuple[list[float], list[float]]:
        """The arguments of `set` for that step of `schedule`, with any new base rates."""
        if schedule not in self._schedules:
            raise ArgumentError(
                "a later schedule has taken the place of this one", remedy="step that one instead"
            )
        bases = list(bases or self.current_bases())
        return bases, _apply_schedules(self._schedules, bases, {schedule: step})

    def set(self, bases: list[float], rates: list[float]) -> None:
        announce_change(self._optimizer, "param_groups")
        announce_change(self, "_bases", "_last")
        self._bases, self._last = bases, rates
        for group, rate in zip(self._optimizer.param_groups, rates, strict=True):
            group["lr"] = rate


def _apply_schedules(
    schedules: list[Schedule], rates: list[float], steps: Mapping[Schedule, int]
) -> list[float]:
    """The rates that result from the base `rates`. `steps` overrides some schedules' steps."""
    for schedule in schedules:
        step = steps.get(schedule, schedule.last_epoch)
        try:
            rates = [schedule._rate_at(lr, step) for lr in rates]
        except OverflowError:
            rates = [math.inf]
        rates = [as_real(f"the rate of step {step}", lr) for lr in rates]
    return rates
