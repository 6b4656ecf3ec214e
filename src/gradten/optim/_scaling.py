"""Dynamic loss scaling, with every decision taken on the device."""

from __future__ import annotations

from collections.abc import Mapping

import gradten as gt
from gradten._interception import changing, each_time
from gradten._ops import state_dicts
from gradten._ops.dispatch import require_tensor
from gradten._ops.updates import wide_dtype
from gradten._public import public
from gradten._rules.values import as_flag
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, DTypeError, GradientError
from gradten.optim._arguments import during, real, whole
from gradten.optim._clipping import Norm, clipping_factor, total_norm
from gradten.optim._optimizer import Optimizer

# Between these, the scale and its inverse are normal float32 numbers.
_SMALLEST, _LARGEST = 2.0**-100, 2.0**100


class GradScaler:
    """Keeps small float16 gradients from rounding to zero, by multiplying the loss.

    A step whose gradients overflow is skipped, and the scale is multiplied by `backoff_factor`.
    After `growth_interval` steps without one, it is multiplied by `growth_factor`.

    >>> w = gt.ones(1, dtype=gt.float16, requires_grad=True)
    >>> optimizer, scaler = gt.optim.SGD([w], lr=2.0**29), gt.optim.GradScaler()
    >>> scaler.scale(w.float().sum() * 2.0**-30).backward()
    >>> norm = scaler.step(optimizer)
    >>> scaler.update()
    >>> w.tolist()
    [0.5]
    """

    @public
    def __init__(
        self,
        *,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        with during("GradScaler"):
            scale = real("init_scale", init_scale, _SMALLEST, _LARGEST, "[]")
            self._growth = real("growth_factor", growth_factor, 1, ends="()")
            self._backoff = real("backoff_factor", backoff_factor, 0, 1, "()")
            self._interval = whole("growth_interval", growth_interval, 1)
            self._enabled = as_flag("enabled", enabled)
        self._scale: Tensor = gt.tensor(scale if enabled else 1.0)
        self._good_steps: Tensor = gt.tensor(0)
        self._scaled = False
        self._finite: dict[Optimizer, Tensor] = {}

    @public
    def scale(self, loss: gt.Float[Tensor, "*dims"]) -> gt.Float[Tensor, "*dims"]:
        """The loss to call `backward()` on, in at least float32."""
        with during("scale"):
            require_tensor(loss, "loss")
            if not loss.dtype.is_floating_point:
                raise DTypeError(f"the loss must be a float tensor, got {loss._describe()}")
        changing(self, "_scaled", "_scale", "_good_steps")
        self._scaled = True
        if not self._enabled:
            return loss
        self._scale, self._good_steps = (x.to(loss.device) for x in (self._scale, self._good_steps))
        wide = wide_dtype(loss.dtype)
        return loss.to(wide) * self._scale.to(wide)

    @public
    def step(self, optimizer: Optimizer, *, max_norm: float | None = None) -> Norm:
        """`optimizer.step` with the scale divided out, unless a gradient is not finite.

        Returns the norm of the unscaled gradients. `.grad` stays scaled, since float16 could not
        hold it otherwise; so clip with `max_norm`.
        """
        with during("step"):
            if not isinstance(optimizer, Optimizer):
                raise ArgumentError(f"expected an optimiser, got {type(optimizer).__name__}")
            limit = None if max_norm is None else real("max_norm", max_norm, ends="[]")
            if optimizer in self._finite:
                raise GradientError("this optimiser has had its step", remedy="call update() first")
            if not self._scaled:
                raise GradientError(
                    "no loss was scaled", remedy="call scaler.scale(loss).backward() first"
                )
        each_time(optimizer._send_settings)
        norm = total_norm(optimizer._gradients())
        factor = 1 / self._scale.to(norm.dtype, norm.device)
        norm = norm * factor
        if limit is not None:
            factor = factor * clipping_factor(norm, limit)
        finite = gt.isfinite(norm)
        optimizer._update(gt.where(finite, factor, -1.0) if self._enabled else factor)
        changing(self, "_finite")
        self._finite[optimizer] = finite.to(self._scale.device)
        return norm

    @public
    def update(self) -> None:
        """Adjust the scale, after each optimiser's `step`."""
        if not self._finite:
            raise GradientError("no step was taken", remedy="call step() first").during("update")
        finite, *others = self._finite.values()
        changing(self, "_finite", "_scaled")
        self._finite.clear()
        self._scaled = False
        if not self._enabled:
            return
        for other in others:
            finite = finite & other
        good = finite * (self._good_steps + 1)
        grows, scale = good >= self._interval, self._scale
        scale = gt.where(
            finite, gt.where(grows, scale * self._growth, scale), scale * self._backoff
        )
        self._scale.assign(gt.clamp(scale, _SMALLEST, _LARGEST))
        self._good_steps.assign(good * ~grows)

    def get_scale(self) -> float:
        """Today's scale. Reading it waits for the device."""
        return self._scale.item()

    @public
    def state_dict(self) -> dict[str, Tensor]:
        """The scale, and the number of steps since it changed."""
        return state_dicts.snapshot(self._state().items())

    @public
    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Take over a `state_dict`; or list every entry that does not fit, and change nothing."""
        problems = state_dicts.compare(state_dict, self._state())
        if (
            "scale" not in dict(problems)
            and not _SMALLEST <= state_dict["scale"].item() <= _LARGEST
        ):
            problems.append(("scale", f"cannot be {state_dict['scale'].item()}"))
        state_dicts.refuse("GradScaler", problems)
        if self._enabled:
            state_dicts.load_into("GradScaler", self._state(), state_dict)

    def _state(self) -> dict[str, Tensor]:
        return {"scale": self._scale, "good_steps": self._good_steps}
