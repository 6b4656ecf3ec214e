"""Schedules of the learning rate. Call a schedule's `step()` after each of the optimiser's."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from gradten._core.boundary import during, public
from gradten._core.interception import announce_change
from gradten.errors import ArgumentError
from gradten.optim._arguments import as_real, as_whole
from gradten.optim._cyclic import CyclicLR, OneCycleLR
from gradten.optim._optimizer import Optimizer
from gradten.optim._plateau import ReduceLROnPlateau
from gradten.optim._schedule import LRScheduler, for_each_group
from gradten.optim._schedule_chain import Schedule, ScheduleChain

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]


_LRScheduler = LRScheduler  # The name in older programs for PyTorch.


class LinearLR(LRScheduler):
    """The rate times a factor that changes linearly over `total_iters` steps, and then stays.

    >>> optimizer = gt.optim.SGD([gt.ones(1, requires_grad=True)], lr=1.0)
    >>> LinearLR(optimizer, 1.0, 0.0, total_iters=4).rate(1.0, step=3)
    0.25
    """

    @public
    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
        *,
        warmup: int = 0,
    ) -> None:
        with during("LinearLR"):
            self.start_factor = as_real("start_factor", start_factor, 0, 1, "[]")
            self.end_factor = as_real("end_factor", end_factor, 0, 1, "[]")
            self.total_iters = as_whole("total_iters", total_iters, 1)
        super().__init__(optimizer, last_epoch, warmup=warmup)

    def rate(self, base_lr: float, step: int) -> float:
        done = min(step / self.total_iters, 1)
        return base_lr * (self.start_factor * (1 - done) + self.end_factor * done)


class CosineAnnealingLR(LRScheduler):
    """Half a cosine from the rate down to `eta_min` over `T_max` steps. It then stays there.

    >>> optimizer = gt.optim.SGD([gt.ones(1, requires_grad=True)], lr=1.0)
    >>> CosineAnnealingLR(optimizer, T_max=100).rate(1.0, step=50)
    0.5
    """

    @public
    def __init__(
        self,
        optimizer: Optimizer,
        T_max: int,
        eta_min: float = 0.0,
        last_epoch: int = -1,
        *,
        warmup: int = 0,
    ) -> None:
        with during("CosineAnnealingLR"):
            self.T_max, self.eta_min = as_whole("T_max", T_max, 1), as_real("eta_min", eta_min)
        super().__init__(optimizer, last_epoch, warmup=warmup)

    def rate(self, base_lr: float, step: int) -> float:
        height = (1 + math.cos(math.pi * min(step / self.T_max, 1))) / 2
        return self.eta_min + (base_lr - self.eta_min) * height


class PolynomialLR(LRScheduler):
    """The rate times `(1 - step / total_iters) ** power`, and 0 from `total_iters` on.

    >>> optimizer = gt.optim.SGD([gt.ones(1, requires_grad=True)], lr=1.0)
    >>> PolynomialLR(optimizer, total_iters=10, power=2).rate(1.0, step=5)
    0.25
    """

    @public
    def __init__(
        self,
        optimizer: Optimizer,
        total_iters: int = 5,
        power: float = 1.0,
        last_epoch: int = -1,
        *,
        warmup: int = 0,
    ) -> None:
        with during("PolynomialLR"):
            self.total_iters = as_whole("total_iters", total_iters, 1)
            self.power = as_real("power", power)
        super().__init__(optimizer, last_epoch, warmup=warmup)

    def rate(self, base_lr: float, step: int) -> float:
        return base_lr * math.pow(max(1 - step / self.total_iters, 0), self.power)


class ConstantLR(LRScheduler):
    """The rate times `factor` for `total_iters` steps, and then the rate itself.

    >>> optimizer = gt.optim.SGD([gt.ones(1, requires_grad=True)], lr=1.0)
    >>> ConstantLR(optimizer, factor=0.5).get_last_lr()
    [0.5]
    """

    @public
    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
        *,
        warmup: int = 0,
    ) -> None:
        with during("ConstantLR"):
            self.factor = as_real("factor", factor, 0, 1, "[]")
            self.total_iters = as_whole("total_iters", total_iters)
        super().__init__(optimizer, last_epoch, warmup=warmup)

    def rate(self, base_lr: float, step: int) -> float:
        return base_lr * self.factor if step < self.total_iters else base_lr


class StepLR(LRScheduler):
    """The rate is multiplied by `gamma` every `step_size` steps.

    >>> optimizer = gt.optim.SGD([gt.ones(1, requires_grad=True)], lr=1.0)
    >>> StepLR(optimizer, step_size=10, gamma=0.5).rate(1.0, step=25)
    0.25
    """

    @public
    def __init__(
        self,
        optimizer: Optimizer,
        step_size: int,
        gamma: float = 0.1,
        last_epoch: int = -1,
        *,
        warmup: int = 0,
    ) -> None:
        with during(type(self).__name__):
            self.step_size = as_whole("step_size", step_size, 1)
            self.gamma = as_real("gamma", gamma)
        super().__init__(optimizer, last_epoch, warmup=warmup)

    def rate(self, base_lr: float, step: int) -> float:
        return base_lr * self.gamma ** (step // self.step_size)


class ExponentialLR(StepLR):
    """The rate is multiplied by `gamma` at every step.

    >>> optimizer = gt.optim.SGD([gt.ones(1, requires_grad=True)], lr=1.0)
    >>> ExponentialLR(optimizer, gamma=0.5).rate(1.0, step=3)
    0.125
    """

    @public
    def __init__(
        self, optimizer: Optimizer, gamma: float, last_epoch: int = -1, *, warmup: int = 0
    ) -> None:
        super().__init__(optimizer, 1, gamma, last_epoch, warmup=warmup)


class MultiStepLR(LRScheduler):
    """The rate is multiplied by `gamma` at each of the `milestones`.

    >>> optimizer = gt.optim.SGD([gt.ones(1, requires_grad=True)], lr=1.0)
    >>> MultiStepLR(optimizer, [30, 80], gamma=0.5).rate(1.0, step=30)
    0.5
    """

    @public
    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
        *,
        warmup: int = 0,
    ) -> None:
        with during("MultiStepLR"):
            self.milestones, self.gamma = sorted(_milestones(milestones)), as_real("gamma", gamma)
        super().__init__(optimizer, last_epoch, warmup=warmup)

    def rate(self, base_lr: float, step: int) -> float:
        return base_lr * self.gamma ** bisect_right(self.milestones, step)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half a cosine down to `eta_min` over `T_0` steps, and then again, `T_mult` times as long.

    >>> optimizer = gt.optim.SGD([gt.ones(1, requires_grad=True)], lr=1.0)
    >>> schedule = CosineAnnealingWarmRestarts(optimizer, T_0=2, T_mult=2)
    >>> [schedule.rate(1.0, step) for step in (0, 1, 2, 4, 6)]
    [1.0, 0.5, 1.0, 0.5, 1.0]
    """

    @public
    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
        *,
        warmup: int = 0,
    ) -> None:
        with during("CosineAnnealingWarmRestarts"):
            self.T_0, self.T_mult = as_whole("T_0", T_0, 1), as_whole("T_mult", T_mult, 1)
            self.eta_min = as_real("eta_min", eta_min)
        super().__init__(optimizer, last_epoch, warmup=warmup)

    def rate(self, base_lr: float, step: int) -> float:
        period, step = self.T_0, step % self.T_0 if self.T_mult == 1 else step
        while step >= period:
            period, step = period * self.T_mult, step - period
        return self.eta_min + (base_lr - self.eta_min) * (1 + math.cos(math.pi * step / period)) / 2


class LambdaLR(LRScheduler):
    """The rate times `lr_lambda(step)`. That may also be a list with a function for each group.

    >>> optimizer = gt.optim.SGD([gt.ones(1, requires_grad=True)], lr=1.0)
    >>> LambdaLR(optimizer, lambda step: (step + 1) ** -0.5).rate(1.0, step=3)
    0.5
    """

    @public
    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
        *,
        warmup: int = 0,
    ) -> None:
        self.lr_lambdas = _read_functions("LambdaLR", lr_lambda, optimizer)
        self._is_direct = not callable(lr_lambda)
        super().__init__(optimizer, last_epoch, warmup=warmup)

    def _replaces(self, earlier: Schedule) -> bool:
        return isinstance(earlier, LambdaLR)

    def rate(self, base_lr: float, step: int) -> float:
        return base_lr * as_real(f"lr_lambda({step})", self.lr_lambdas[0](step))

    def _own_rates(self) -> list[float]:
        step = max(self.last_epoch - self._ramp, 0)
        ramp = min((self.last_epoch + 1) / (self._ramp + 1), 1)
        return [x * f(step) * ramp for x, f in zip(self.base_lrs, self.lr_lambdas, strict=True)]


class MultiplicativeLR(LRScheduler):
    """At each step the rate is multiplied by `lr_lambda(step)`, or by its group's item of that.

    >>> optimizer = gt.optim.SGD([gt.ones(1, requires_grad=True)], lr=1.0)
    >>> schedule = MultiplicativeLR(optimizer, lambda step: step + 1)
    >>> [schedule.step() or schedule.get_last_lr()[0] for _ in range(3)]
    [2.0, 6.0, 24.0]
    """

    _is_direct = True

    @public
    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = _read_functions("MultiplicativeLR", lr_lambda, optimizer)
        super().__init__(optimizer, last_epoch)

    def _own_rates(self) -> list[float]:
        pairs = zip(self._last_lr, self.lr_lambdas, strict=False)
        return [rate if self._is_initial else rate * f(self.last_epoch) for rate, f in pairs]


class SequentialLR(LRScheduler):
    """One schedule after another: at each of the `milestones`, the next starts from its step 0.

    >>> optimizer = gt.optim.SGD([gt.ones(1, requires_grad=True)], lr=1.0)
    >>> parts = [ConstantLR(optimizer, 0.1), ExponentialLR(optimizer, 0.5)]
    >>> SequentialLR(optimizer, parts, milestones=[5]).rate(1.0, step=6)
    0.5
    """

    @public
    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Iterable[int],
        last_epoch: int = -1,
    ) -> None:
        with during("SequentialLR"):
            self._starts = [0, *_milestones(milestones)]
            if self._starts != sorted(self._starts):
                raise ArgumentError(f"the milestones must increase, got {self._starts[1:]}")
            if not isinstance(schedulers, Sequence) or len(schedulers) != len(self._starts):
                raise ArgumentError("there must be one more schedule than milestones")
            self._parts = _read_schedules(schedulers, optimizer)
        self._is_direct = any(part._is_direct for part in self._parts)
        if self._is_direct:
            ScheduleChain.of(optimizer).remove(self._parts)
        super().__init__(optimizer, last_epoch)

    def rate(self, base_lr: float, step: int) -> float:
        index = bisect_right(self._starts, step) - 1
        return self._parts[index]._rate_at(base_lr, step - self._starts[index])

    def _inner(self) -> list[LRScheduler | ReduceLROnPlateau]:
        return [part for part in self._parts if part._is_direct]

    def _own_rates(self) -> list[float]:
        index = bisect_right(self._starts, self.last_epoch) - 1
        part, step = self._parts[index], self.last_epoch - self._starts[index]
        if not part._is_direct:
            return [part._rate_at(base, step) for base in self.base_lrs]
        announce_change(part, "__dict__")
        part.last_epoch = step - 1
        if self._is_initial:
            self._resume(self.base_lrs, self.base_lrs)  # Making the parts has changed the rates.
            part._start()
        else:
            part.step()
        return self._last_lr


class ChainedScheduler(LRScheduler):
    """Steps all the `schedulers`, one after another, whenever it is stepped.

    >>> optimizer = gt.optim.SGD([gt.ones(1, requires_grad=True)], lr=1.0)
    >>> schedule = ChainedScheduler([ConstantLR(optimizer, 0.5), ExponentialLR(optimizer, 0.5)])
    >>> schedule.step() or schedule.get_last_lr()
    [0.25]
    """

    _is_direct = True

    @public
    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        with during("ChainedScheduler"):
            if not isinstance(schedulers, Sequence) or not schedulers:
                raise ArgumentError("schedulers must be a list of at least one schedule")
            optimizer = optimizer or getattr(schedulers[0], "optimizer", None)
            self._parts = _read_schedules(schedulers, optimizer)
        super().__init__(self._parts[0].optimizer)

    def _own_rates(self) -> list[float]:
        for part in () if self._is_initial else self._parts:
            part.step()
        return self._last_lr


def _read_schedules(given: Sequence[LRScheduler], optimizer: object) -> list[LRScheduler]:
    if not all(isinstance(s, LRScheduler) and s.optimizer is optimizer for s in given):
        raise ArgumentError("each schedule must be an LRScheduler of this optimiser")
    return list(given)


def _read_functions(
    owner: str, given: object, optimizer: Optimizer
) -> list[Callable[[int], float]]:
    with during(owner):
        functions = for_each_group("lr_lambda", given, optimizer)
        if not all(map(callable, functions)):
            raise ArgumentError(f"lr_lambda must be a function, or a list of them, got {given!r}")
    return functions


def _milestones(given: Any) -> list[int]:
    if not isinstance(given, Iterable):
        raise ArgumentError(f"milestones must be a list of steps, got {given!r}")
    return [as_whole("a milestone", step) for step in given]
