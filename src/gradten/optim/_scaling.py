"""Dynamic loss scaling, with every decision taken on the device."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce

import gradten as gt
from gradten._core.boundary import public
from gradten._core.dispatch import require_tensor
from gradten._core.interception import changing, each_time
from gradten._core.interrupts import uninterrupted
from gradten._formulas import updates
from gradten._ops import state, state_dicts
from gradten._ops.updates import update_in_place, wide_dtype
from gradten._rules.values import as_flag
from gradten._tensor import Tensor
from gradten.errors import DTypeError, GradientError
from gradten.optim import _exact, _rounds
from gradten.optim._arguments import during, real, whole
from gradten.optim._clipping import Norm, clipping_factor, total_norm
from gradten.optim._groups import gradient_of
from gradten.optim._optimizer import Optimizer, require_optimizer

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
        self._round: _rounds.Round | None = None
        # Whether each optimiser's gradients were finite: at its `unscale_`, and at its step.
        self._unscaled: dict[Optimizer, Tensor] = {}
        self._finite: dict[Optimizer, Tensor] = {}
        self._void: Tensor | None = None

    @public
    def scale(self, loss: gt.Float[Tensor, "*dims"]) -> gt.Float[Tensor, "*dims"]:
        """The loss to call `backward()` on, in at least float32."""
        with during("scale"):
            require_tensor(loss, "loss")
            if not loss.dtype.is_floating_point:
                raise DTypeError(f"the loss must be a float tensor, got {loss._describe()}")
        changing(self, "_scaled", "_scale", "_good_steps", "_round")
        if not self._enabled:
            self._scaled = True
            return loss
        leaves, wide = _rounds.leaves_of(loss), wide_dtype(loss.dtype)
        if self._scale.device != loss.device:
            self._good_steps = self._good_steps.to(loss.device)
            self._scale = self._scale.to(loss.device)
        if self._round is None:
            _rounds.register(self)
            self._round = _rounds.Round(self._scale)
        self._scaled = True
        with during("scale"):
            self._round.claim(leaves)
        scaled: Tensor = loss.to(wide) * self._scale.to(wide)
        self._round.awaits(scaled)
        return scaled

    def _check_turn(self, optimizer: Optimizer) -> None:
        """Refuse an optimiser whose gradients are not as `scale` and `backward` left them."""
        if require_optimizer(optimizer) in self._finite:
            raise GradientError("this optimiser has had its step", remedy="call update() first")
        if not self._scaled:
            raise GradientError(
                "no loss was scaled", remedy="call scaler.scale(loss).backward() first"
            )
        own = self._round
        if own and own.clipped_as_plain and own.clipped_as_plain & optimizer._leaves() - own.scaled:
            raise GradientError(
                "gradients that were set by hand were clipped with the scale still in them",
                remedy="call scaler.unscale_(optimizer) before clipping",
            )

    @public
    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the scale out of the optimiser's `.grad`s, to read or change them before `step`.

        Clipping does not need this. float16 cannot show the smallest gradients, but `step` still
        uses them, unless you have written to that `.grad`.

        >>> w, scaler = gt.ones(1, requires_grad=True), gt.optim.GradScaler()
        >>> scaler.scale(3 * w.sum()).backward()
        >>> scaler.unscale_(gt.optim.SGD([w]))
        >>> w.grad.tolist()
        [3.0]
        """
        with during("unscale_"):
            self._check_turn(optimizer)
            if (own := self._round) is None:
                return
            if optimizer in self._unscaled and optimizer._leaves().isdisjoint(own.scaled):
                raise GradientError(
                    "this optimiser's gradients are unscaled already", remedy="call update() first"
                )
        finite = total_norm(optimizer._gradients()).isfinite()
        changing(self, "_unscaled")
        with uninterrupted():
            # Two optimisers may share a parameter, and two parameters a `.grad`.
            waiting = [p for p in optimizer._parameters() if p._value.leaf not in own.unscaled]
            divided: dict[int, Tensor] = {}
            for p in waiting:
                if (g := gradient_of(p)) is None:
                    continue
                if (first := divided.setdefault(state.identity(g), p)) is p:
                    own.show_unscaled(p, g)
                else:
                    own.follow(p, first)
            self._unscaled[optimizer] = finite.to(self._scale.device)

    @public
    def step(self, optimizer: Optimizer, *, max_norm: float | None = None) -> Norm:
        """`optimizer.step` with the scale divided out, unless a gradient is not finite.

        Returns the norm of the unscaled gradients. The division is part of the update, so `.grad`
        stays scaled unless `unscale_` was called.
        """
        with during("step"):
            limit = None if max_norm is None else real("max_norm", max_norm, ends="[]")
            self._check_turn(optimizer)
        each_time(optimizer._send_settings)
        own, was_finite = self._round, self._unscaled.get(optimizer)
        scaled, plain = self._gradients(optimizer)
        norm = total_norm(list(scaled.values()) or plain)
        inverse = 1 / self._scale.to(norm.dtype, norm.device)
        if scaled:
            norm = total_norm([norm * inverse, *plain]) if plain else norm * inverse
        finite = norm.isfinite()
        if was_finite is not None:
            finite = finite & was_finite.to(finite.device)
        clipping = None if limit is None else clipping_factor(norm, limit)

        def gated(factor: Tensor) -> Tensor:
            factor = factor if clipping is None else factor * clipping
            return gt.where(finite, factor, -1.0) if self._enabled else factor

        inverse = gated(inverse)
        factor = gated(gt.ones_like(norm)) if plain else None
        changing(self, "_finite", "_void")
        with uninterrupted():
            optimizer._update(factor, {p: (g, inverse) for p, g in scaled.items()})
            self._finite[optimizer] = finite.to(self._scale.device)
            if own:
                if was_finite is not None:
                    own.changing()
                    own.stepped.update(optimizer._leaves())
                if isinstance(norm.device, gt.CUDA) and self._void is None:
                    self._void = _index_error_is_pending(norm.device).to(self._scale.device)
        return norm

    def _gradients(self, optimizer: Optimizer) -> tuple[dict[Tensor, Tensor], list[Tensor]]:
        """The gradients that have the scale in them, by their parameters; and the others."""
        own, scaled, plain = self._round, {}, []
        for p in optimizer._parameters():
            if (g := gradient_of(p)) is None:
                continue
            if own and (p._value.leaf in own.unscaled or optimizer in self._unscaled):
                if (form := own.scaled_gradient(p)) is None:
                    plain.append(g)
                    continue
                g = form
            scaled[p] = g
        return scaled, plain

    @public
    def update(self) -> None:
        """Adjust the scale, after each optimiser's `step`."""
        if not self._finite and not self._unscaled:
            raise GradientError("no step was taken", remedy="call step() first").during("update")
        changing(self, "_finite", "_unscaled", "_scaled", "_round", "_void")
        with uninterrupted():
            if self._enabled:
                self._adjust(reduce(gt.logical_and, (self._unscaled | self._finite).values()))
            self._finite.clear()
            self._unscaled.clear()
            self._scaled, self._round, self._void = False, None, None

    def _adjust(self, finite: Tensor) -> None:
        good = finite * (self._good_steps + 1)
        grows = good >= self._interval
        change = gt.where(finite, gt.where(grows, self._growth, 1.0), self._backoff)
        scale, good = gt.clamp(self._scale * change, _SMALLEST, _LARGEST), gt.where(grows, 0, good)
        if self._void is not None:
            scale = gt.where(self._void, self._scale, scale)
            good = gt.where(self._void, self._good_steps, good)
        self._scale.assign(scale)
        self._good_steps.assign(good)

    def get_scale(self) -> float:
        """Today's scale. Reading it waits for the device."""
        return self._scale.item()

    @public
    def state_dict(self) -> dict[str, Tensor]:
        """The scale, and the number of steps since it changed."""
        entries = self._state() | {_exact.EXACT: _exact.bits_of(self._scale)}
        return state_dicts.snapshot(entries.items())

    @public
    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Take over a `state_dict`; or list every entry that does not fit, and change nothing."""
        state_dict, problems = _exact.restored(state_dict, {"scale": self.get_scale()}, gt.float32)
        problems += state_dicts.compare(state_dict, self.state_dict())
        if (
            "scale" not in dict(problems)
            and not _SMALLEST <= state_dict["scale"].item() <= _LARGEST
        ):
            problems.append(("scale", f"cannot be {state_dict['scale'].item()}"))
        state_dicts.refuse("GradScaler", problems)
        if self._enabled:
            with uninterrupted():
                state_dicts.load_into("GradScaler", self._state(), state_dict, strict=False)

    def _state(self) -> dict[str, Tensor]:
        return {"scale": self._scale, "good_steps": self._good_steps}


def _index_error_is_pending(device: gt.CUDA) -> Tensor:
    """Asked without waiting: a GPU counts a step, even of no elements, only if there is none."""
    update = updates.sgd(False, False, False, False, False)
    settings = gt.zeros(len(update.settings), dtype=gt.float64, device=device)
    count = gt.zeros(dtype=gt.int64, device=device)
    gradient, parameter = gt.zeros(0, device=device), gt.zeros(0, device=device)
    update_in_place(update, settings, None, [[count, gradient, parameter]])
    return count == 0
