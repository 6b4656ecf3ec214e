"""The schedule that follows a metric instead of the count of steps."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Literal

import gradten as gt
from gradten._core.arguments import number
from gradten._core.boundary import during, public
from gradten._core.interception import announce_change
from gradten._core.interrupts import uninterrupted
from gradten._core.storage import is_tensor
from gradten._ops.training import state_dicts
from gradten._rules.common.values import as_choice, check_number
from gradten._tensor import Tensor
from gradten.optim import _exact_floats
from gradten.optim._arguments import as_real, as_whole
from gradten.optim._optimizer import Optimizer, require_optimizer


class ReduceLROnPlateau:
    """Multiplies the rates by `factor` once a metric fails to improve more than `patience` times.

    To improve is to beat the best value by `threshold`, which is relative or absolute. After a
    reduction, `cooldown` steps do not count. A rate stops at `min_lr`, and a reduction by at most
    `eps` is skipped.

    >>> optimizer = gt.optim.SGD([gt.ones(1, requires_grad=True)], lr=1.0)
    >>> schedule = gt.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=1)
    >>> [schedule.step(loss) or schedule.get_last_lr()[0] for loss in [3.0, 2.0, 2.0, 2.0]]
    [1.0, 1.0, 1.0, 0.5]
    """

    @public
    def __init__(
        self,
        optimizer: Optimizer,
        mode: Literal["min", "max"] = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: Literal["rel", "abs"] = "rel",
        cooldown: int = 0,
        min_lr: float = 0.0,
        eps: float = 1e-8,
    ) -> None:
        with during("ReduceLROnPlateau"):
            self.optimizer = require_optimizer(optimizer)
            self._sign = 1 if as_choice("mode", mode, ("min", "max")) == "min" else -1
            self._relative = as_choice("threshold_mode", threshold_mode, ("rel", "abs")) == "rel"
            self._factor = as_real("factor", factor, 0, 1)
            self._threshold = as_real("threshold", threshold)
            self._patience = as_whole("patience", patience)
            self._cooldown = as_whole("cooldown", cooldown)
            self._min_lr, self._eps = as_real("min_lr", min_lr), as_real("eps", eps)
        self.best = self._sign * math.inf
        self.num_bad_epochs = self.cooldown_counter = 0

    @public
    def step(self, metrics: float | Tensor) -> None:
        """Note one more value of the metric, such as an epoch's held-out loss."""
        value = metrics.item() if is_tensor(metrics) else number(metrics)
        with during("ReduceLROnPlateau"):
            check_number("metrics", value)
        with uninterrupted():
            self._record(value)

    def _record(self, value: float) -> None:
        announce_change(self.optimizer, "param_groups")
        announce_change(self, "best", "num_bad_epochs", "cooldown_counter")
        relative = self._relative and math.isfinite(self.best)
        margin = self._threshold * (abs(self.best) if relative else 1)
        if self._sign * value < self._sign * self.best - margin:
            self.best, self.num_bad_epochs = value, 0
        else:
            self.num_bad_epochs += 1
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self._patience:
            self.cooldown_counter, self.num_bad_epochs = self._cooldown, 0
            for group in self.optimizer.param_groups:
                lowered = max(group["lr"] * self._factor, self._min_lr)
                if group["lr"] - lowered > self._eps:
                    group["lr"] = lowered

    def get_last_lr(self) -> list[float]:
        """Each group's rate."""
        return [group["lr"] for group in self.optimizer.param_groups]

    @public
    def state_dict(self) -> dict[str, Tensor]:
        """The best value and the counts. The rates are in the optimiser's state."""
        return {
            **_exact_floats.make_entries({"best": self.best}),
            "num_bad_epochs": gt.tensor(self.num_bad_epochs),
            "cooldown_counter": gt.tensor(self.cooldown_counter),
        }

    @public
    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Resume from a `state_dict`, unless entries do not fit: the error then lists them."""
        given, problems = _exact_floats.restore(state_dict, {"best": self.best})
        problems += state_dicts.compare(given, self.state_dict())
        state_dicts.refuse("ReduceLROnPlateau", problems)
        with uninterrupted():
            self.best = given["best"].item()
            self.num_bad_epochs = max(0, int(given["num_bad_epochs"]))
            self.cooldown_counter = max(0, int(given["cooldown_counter"]))
