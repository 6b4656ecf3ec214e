"""Schedules of the learning rate. Call a schedule's `step()` after each of the optimiser's."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import gradten as gt
from gradten._core.boundary import during, public
from gradten._core.interception import announce_bypass, announce_change, repeat_on_replay
from gradten._core.interrupts import uninterrupted
from gradten._ops.training import state_dicts
from gradten._tensor import Tensor
from gradten.errors import ArgumentError
from gradten.optim import _exact_floats, _name_matching
from gradten.optim._arguments import as_real, as_whole
from gradten.optim._optimizer import Optimizer, require_optimizer
from gradten.optim._plateau import ReduceLROnPlateau
from gradten.optim._schedule_chain import Schedule, ScheduleChain

__all__ = [
    "ConstantLR",
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]


class LRScheduler:
    """Sets each group's `lr` from the rate that it had at first and the number of steps taken.

    Over the first `warmup` steps the rate rises linearly, and the schedule itself starts after
    them. This class then keeps the rate constant, and a subclass overrides `rate`. Several
    schedules on one optimiser multiply, and a rate that is set by hand scales the later rates.

    >>> optimizer = gt.optim.SGD([gt.ones(1, requires_grad=True)], lr=1.0)
    >>> schedule = LRScheduler(optimizer, warmup=3)
    >>> [schedule.step() or schedule.get_last_lr()[0] for _ in range(4)]
    [0.5, 0.75, 1.0, 1.0]
    """

    _parts: Sequence[LRScheduler] = ()

    @public
    def __init__(self, optimizer: Optimizer, *, warmup: int = 0) -> None:
        with during(type(self).__name__):
            self.optimizer = require_optimizer(optimizer)
            self.warmup = as_whole("warmup", warmup)
            self.last_epoch = 0
            self._chain = ScheduleChain.of(optimizer)
            self._chain.add(self, replaced=self._parts)

    def rate(self, base_lr: float, step: int) -> float:
        """The rate of a group that began with `base_lr`, `step` steps after the warm-up."""
        return base_lr

    def _rate_at(self, base_lr: float, step: int) -> float:
        if step < self.warmup:
            return self.rate(base_lr, 0) * (step + 1) / (self.warmup + 1)
        return self.rate(base_lr, step - self.warmup)

    def _replaces(self, earlier: Schedule) -> bool:
        """Whether this schedule supersedes one that was made earlier on the same optimiser.

        Running a notebook's cell twice would otherwise leave a warm-up that nobody steps, which
        would hold the rate down.
        """
        if not isinstance(earlier, LRScheduler) or type(earlier) is not type(self):
            return False
        return bool(earlier.warmup or earlier._parts) and not earlier.last_epoch

    @public
    def step(self) -> None:
        """Set the rates of the next step."""
        repeat_on_replay(self._advance)

    def _for_trace(self, mentioned: Callable[[str], bool]) -> list[object]:
        """A compiled function runs `step` again, so it depends only on state that it reads."""
        if any(map(mentioned, ("get_last_lr", "last_epoch", "param_groups"))):
            return [vars(self), *self.optimizer.param_groups]
        return [self.optimizer] if mentioned("optimizer") else []

    def _advance(self) -> None:
        with during(type(self).__name__):
            rates = self._chain.next_rates(self)
        announce_change(self, "last_epoch")
        with uninterrupted():
            self.last_epoch += 1
            self._chain.set(*rates)

    def get_last_lr(self) -> list[float]:
        """Each group's rate."""
        return [group["lr"] for group in self.optimizer.param_groups]

    @public
    def state_dict(self) -> dict[str, Tensor]:
        """The number of steps and the rates. The constructor's arguments are not in it."""
        announce_bypass("takes a schedule's state")
        return {
            "last_epoch": gt.tensor(self.last_epoch),
            **_exact_floats.make_entries(self._rates()),
            "groups": gt.tensor(_name_matching.fingerprints(self.optimizer._parameter_names())),
        }

    def _rates(self) -> dict[str, list[float]]:
        return {"base_lrs": self._chain.current_bases(), "last_lrs": self.get_last_lr()}

    @public
    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Resume from a `state_dict`, unless entries do not fit: the error then lists them."""
        given, problems = _exact_floats.restore(state_dict, self._rates())
        current = self.state_dict()
        given.setdefault("groups", current["groups"])  # An older state lacks the entry.
        problems += state_dicts.compare(given, current)
        for key in sorted({"last_epoch", *self._rates()} - dict(problems).keys()):
            if not ((given[key] >= 0) & given[key].isfinite()).all():
                problems.append((key, f"cannot be {given[key].tolist()}"))
        state_dicts.refuse(type(self).__name__, problems)
        bases, rates = given["base_lrs"].tolist(), given["last_lrs"].tolist()
        # The rates follow their groups, as the optimiser's options do.
        groups = current["groups"].tolist(), given["groups"].tolist()
        order = _name_matching.find_positions(*groups) or range(len(rates))
        with uninterrupted():
            self.last_epoch = int(given["last_epoch"])
            self._chain.set([bases[i] for i in order], [rates[i] for i in order])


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
        *,
        warmup: int = 0,
    ) -> None:
        with during("LinearLR"):
            self.start_factor = as_real("start_factor", start_factor, 0, 1, "[]")
            self.end_factor = as_real("end_factor", end_factor, 0, 1, "[]")
            self.total_iters = as_whole("total_iters", total_iters, 1)
        super().__init__(optimizer, warmup=warmup)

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
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, *, warmup: int = 0
    ) -> None:
        with during("CosineAnnealingLR"):
            self.T_max, self.eta_min = as_whole("T_max", T_max, 1), as_real("eta_min", eta_min)
        super().__init__(optimizer, warmup=warmup)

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
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, *, warmup: int = 0
    ) -> None:
        with during("PolynomialLR"):
            self.total_iters = as_whole("total_iters", total_iters, 1)
            self.power = as_real("power", power)
        super().__init__(optimizer, warmup=warmup)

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
        self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, *, warmup: int = 0
    ) -> None:
        with during("ConstantLR"):
            self.factor = as_real("factor", factor, 0, 1, "[]")
            self.total_iters = as_whole("total_iters", total_iters)
        super().__init__(optimizer, warmup=warmup)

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
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, *, warmup: int = 0
    ) -> None:
        with during(type(self).__name__):
            self.step_size = as_whole("step_size", step_size, 1)
            self.gamma = as_real("gamma", gamma)
        super().__init__(optimizer, warmup=warmup)

    def rate(self, base_lr: float, step: int) -> float:
        return base_lr * self.gamma ** (step // self.step_size)


class ExponentialLR(StepLR):
    """The rate is multiplied by `gamma` at every step.

    >>> optimizer = gt.optim.SGD([gt.ones(1, requires_grad=True)], lr=1.0)
    >>> ExponentialLR(optimizer, gamma=0.5).rate(1.0, step=3)
    0.125
    """

    @public
    def __init__(self, optimizer: Optimizer, gamma: float, *, warmup: int = 0) -> None:
        super().__init__(optimizer, 1, gamma, warmup=warmup)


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
        *,
        warmup: int = 0,
    ) -> None:
        with during("MultiStepLR"):
            self.milestones, self.gamma = sorted(_milestones(milestones)), as_real("gamma", gamma)
        super().__init__(optimizer, warmup=warmup)

    def rate(self, base_lr: float, step: int) -> float:
        return base_lr * self.gamma ** bisect_right(self.milestones, step)


class LambdaLR(LRScheduler):
    """The rate times `lr_lambda(step)`.

    >>> optimizer = gt.optim.SGD([gt.ones(1, requires_grad=True)], lr=1.0)
    >>> LambdaLR(optimizer, lambda step: (step + 1) ** -0.5).rate(1.0, step=3)
    0.5
    """

    @public
    def __init__(
        self, optimizer: Optimizer, lr_lambda: Callable[[int], float], *, warmup: int = 0
    ) -> None:
        if not callable(lr_lambda):
            reason = f"lr_lambda must be one function, got {type(lr_lambda).__name__}"
            raise ArgumentError(reason).during("LambdaLR")
        self.lr_lambda = lr_lambda
        super().__init__(optimizer, warmup=warmup)

    def _replaces(self, earlier: Schedule) -> bool:
        return isinstance(earlier, LambdaLR)

    def rate(self, base_lr: float, step: int) -> float:
        return base_lr * as_real(f"lr_lambda({step})", self.lr_lambda(step))


class SequentialLR(LRScheduler):
    """One schedule after another: at each of the `milestones`, the next starts from its step 0.

    >>> optimizer = gt.optim.SGD([gt.ones(1, requires_grad=True)], lr=1.0)
    >>> parts = [ConstantLR(optimizer, 0.1), ExponentialLR(optimizer, 0.5)]
    >>> SequentialLR(optimizer, parts, milestones=[5]).rate(1.0, step=6)
    0.5
    """

    @public
    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Iterable[int]
    ) -> None:
        with during("SequentialLR"):
            self._starts = [0, *_milestones(milestones)]
            if self._starts != sorted(self._starts):
                raise ArgumentError(f"the milestones must increase, got {self._starts[1:]}")
            if not isinstance(schedulers, Sequence) or len(schedulers) != len(self._starts):
                raise ArgumentError("there must be one more schedule than milestones")
            if not all(isinstance(s, LRScheduler) and s.optimizer is optimizer for s in schedulers):
                raise ArgumentError("each schedule must be an LRScheduler of this optimiser")
        self._parts = list(schedulers)
        super().__init__(optimizer)

    def rate(self, base_lr: float, step: int) -> float:
        index = bisect_right(self._starts, step) - 1
        return self._parts[index]._rate_at(base_lr, step - self._starts[index])


def _milestones(given: Any) -> list[int]:
    if not isinstance(given, Iterable):
        raise ArgumentError(f"milestones must be a list of steps, got {given!r}")
    return [as_whole("a milestone", step) for step in given]
