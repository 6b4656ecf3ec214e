"""The schedules that raise the rate and lower it again, and move the momentum the other way."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

from gradten._core.boundary import during, public
from gradten._core.interception import announce_change
from gradten._rules.common.values import as_choice, as_flag
from gradten.errors import ArgumentError
from gradten.optim._arguments import as_real, as_whole
from gradten.optim._optimizer import Optimizer
from gradten.optim._schedule import LRScheduler, for_each_group


def _read_numbers(name: str, given: float | Sequence[float], optimizer: Optimizer) -> list[float]:
    return [as_real(name, x) for x in for_each_group(name, given, optimizer)]


class _Cycling(LRScheduler):
    """Sets the rates from bounds of its own, whatever rates the optimiser was made with."""

    _is_direct = True

    def _begin(
        self,
        optimizer: Optimizer,
        rates: list[float],
        cycle_momentum: bool,
        momentums: tuple[float | Sequence[float], float | Sequence[float]],
        last_epoch: int,
    ) -> None:
        self.cycle_momentum = as_flag("cycle_momentum", cycle_momentum)
        self.base_momentums = _read_numbers("base_momentum", momentums[0], optimizer)
        self.max_momentums = _read_numbers("max_momentum", momentums[1], optimizer)
        groups = optimizer.param_groups
        if cycle_momentum and any(g.keys().isdisjoint(("momentum", "betas")) for g in groups):
            raise ArgumentError(
                f"{type(optimizer).__name__} has no momentum or betas to cycle",
                remedy="pass cycle_momentum=False",
            )
        as_whole("last_epoch", last_epoch, -1)
        announce_change(optimizer, "param_groups")
        for group, rate in zip(groups, rates, strict=True):
            group["initial_lr"] = rate
        super().__init__(optimizer, last_epoch)

    def _rates_and_height(self) -> tuple[list[float], float]:
        """The rates of the step `last_epoch`, and how far the momentum is down, from 0 to 1."""
        raise NotImplementedError

    def _own_rates(self) -> list[float]:
        rates, height = self._rates_and_height()
        bounds = zip(
            self.optimizer.param_groups, self.base_momentums, self.max_momentums, strict=False
        )
        for group, low, high in bounds if self.cycle_momentum else ():
            momentum = high - (high - low) * height
            if "betas" in group:
                group["betas"] = momentum, *group["betas"][1:]
            else:
                group["momentum"] = momentum
        return rates

    def _resume(self, bases: list[float], rates: list[float]) -> None:
        super()._resume(bases, rates)
        self._own_rates()  # This sets the momentum.


class OneCycleLR(_Cycling):
    """One rise from `max_lr / div_factor` to `max_lr`, and a fall to far below the start.

    The rise takes the share `pct_start` of the `total_steps`, or of `epochs * steps_per_epoch`. The
    last rate is the first over `final_div_factor`. With `three_phase` the rate first falls back to
    its start, as fast as it rose. With `cycle_momentum`, the optimiser's `momentum` or `betas[0]`
    goes from `max_momentum` to `base_momentum` and back.

    >>> optimizer = gt.optim.SGD([gt.ones(1, requires_grad=True)])
    >>> schedule = gt.optim.lr_scheduler.OneCycleLR(optimizer, 1.0, total_steps=5, pct_start=0.6)
    >>> [schedule.step() or round(schedule.get_last_lr()[0], 2) for _ in range(4)]
    [0.52, 1.0, 0.5, 0.0]
    """

    @public
    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        with during(type(self).__name__):
            if total_steps is None:
                if epochs is None or steps_per_epoch is None:
                    raise ArgumentError("give total_steps, or both epochs and steps_per_epoch")
                total_steps = as_whole("epochs", epochs, 1)
                total_steps *= as_whole("steps_per_epoch", steps_per_epoch, 1)
            self.total_steps = as_whole("total_steps", total_steps, 1)
            self.max_lrs = _read_numbers("max_lr", max_lr, optimizer)
            self._is_cosine = (
                as_choice("anneal_strategy", anneal_strategy, ("cos", "linear")) == "cos"
            )
            rise = as_real("pct_start", pct_start, 0, 1, "[]") * total_steps - 1
            first = 1 / as_real("div_factor", div_factor, ends="()")
            last = first / as_real("final_div_factor", final_div_factor, ends="()")
            # Each corner of the curve has a step, a share of `max_lr`, and a height.
            self._corners = [(0.0, first, 0.0), (rise, 1.0, 1.0), (total_steps - 1.0, last, 0.0)]
            if as_flag("three_phase", three_phase):
                self._corners.insert(2, (2 * rise, first, 0.0))
            rates = [peak / div_factor for peak in self.max_lrs]
            self._begin(optimizer, rates, cycle_momentum, (base_momentum, max_momentum), last_epoch)

    def _rates_and_height(self) -> tuple[list[float], float]:
        if self.last_epoch > self.total_steps:
            raise ArgumentError(
                f"step {self.last_epoch} is beyond the {self.total_steps} steps of the cycle",
                remedy="make total_steps the number of calls of step()",
            )
        # The call after the last training step would lead a straight line below zero.
        step = min(self.last_epoch, self.total_steps - 1)
        a, b = next((a, b) for a, b in pairwise(self._corners) if step <= b[0])
        done = (step - a[0]) / (b[0] - a[0]) if b[0] != a[0] else 1
        done = (1 - math.cos(math.pi * done)) / 2 if self._is_cosine else done
        share, height = (a[i] * (1 - done) + b[i] * done for i in (1, 2))
        return [share * peak for peak in self.max_lrs], height


class CyclicLR(_Cycling):
    """Goes from `base_lr` to `max_lr` in `step_size_up` steps and back, again and again.

    The `mode` "triangular2" halves the rise with each cycle, and "exp_range" multiplies it by
    `gamma` at each step. Or `scale_fn` gives its factor, from the number of the cycle or, with
    `scale_mode="iterations"`, of the step. The momentum moves as in `OneCycleLR`.

    >>> optimizer = gt.optim.SGD([gt.ones(1, requires_grad=True)])
    >>> schedule = gt.optim.lr_scheduler.CyclicLR(optimizer, 1.0, 5.0, 1, mode="triangular2")
    >>> [schedule.step() or schedule.get_last_lr()[0] for _ in range(4)]
    [5.0, 1.0, 3.0, 1.0]
    """

    @public
    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: float | Sequence[float],
        max_lr: float | Sequence[float],
        step_size_up: float = 2000,
        step_size_down: float | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.8,
        max_momentum: float | Sequence[float] = 0.9,
        last_epoch: int = -1,
    ) -> None:
        with during(type(self).__name__):
            self.max_lrs = _read_numbers("max_lr", max_lr, optimizer)
            self._up = as_real("step_size_up", step_size_up, ends="()")
            self._down = (
                self._up if step_size_down is None else as_real("step_size_down", step_size_down)
            )
            if scale_fn is None:
                as_choice("mode", mode, ("triangular", "triangular2", "exp_range"))
            elif not callable(scale_fn):
                raise ArgumentError(f"scale_fn must be a function, got {type(scale_fn).__name__}")
            as_choice("scale_mode", scale_mode, ("cycle", "iterations"))
            self.mode, self.gamma = mode, as_real("gamma", gamma)
            self._scale_fn, self.scale_mode = scale_fn, scale_mode
            rates = _read_numbers("base_lr", base_lr, optimizer)
            self._begin(optimizer, rates, cycle_momentum, (base_momentum, max_momentum), last_epoch)

    def _rates_and_height(self) -> tuple[list[float], float]:
        cycles, step = divmod(self.last_epoch, self._up + self._down)
        height = step / self._up if step <= self._up else 1 - (step - self._up) / self._down
        if self._scale_fn is not None:
            height *= self._scale_fn(
                int(cycles) + 1 if self.scale_mode == "cycle" else self.last_epoch
            )
        elif self.mode != "triangular":
            height *= 0.5**cycles if self.mode == "triangular2" else self.gamma**self.last_epoch
        bounds = zip(self.base_lrs, self.max_lrs, strict=True)
        return [low + (high - low) * height for low, high in bounds], height
