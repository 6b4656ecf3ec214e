"""`GradScaler`. For a fused optimiser the device makes every decision, so a step never waits."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce

import gradten as gt
from gradten._core.boundary import during, public
from gradten._core.dispatch import require_tensor
from gradten._core.interception import announce_change, is_computing, repeat_on_replay
from gradten._core.interrupts import uninterrupted
from gradten._formulas.training import updates
from gradten._ops.training import state, state_dicts
from gradten._ops.training.updates import update_in_place, wide_dtype
from gradten._rules.common.values import as_flag
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, DTypeError, GradientError
from gradten.optim import _exact_floats, _scaling_cycles
from gradten.optim._arguments import as_real, as_whole
from gradten.optim._clipping import Norm, clip_grad_norm_, clipping_factor, total_norm
from gradten.optim._fused import FusedOptimizer
from gradten.optim._optimizer import Optimizer, require_optimizer
from gradten.optim._parameters import gradient_of

# Between these, the scale and its inverse are normal float32 numbers.
_SMALLEST, _LARGEST = 2.0**-100, 2.0**100


class GradScaler:
    """Keeps small float16 gradients from rounding to zero, by multiplying the loss.

    A step whose gradients overflow is skipped, and the scale is multiplied by `backoff_factor`.
    After `growth_interval` steps without one, it is multiplied by `growth_factor`. The scale is
    kept wherever the loss is, so `device` has no effect.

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
        device: str | gt.device = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        with during("GradScaler"):
            if not isinstance(device, str | gt.device):
                reason = f"device must be a device, got {device!r}"
                raise ArgumentError(reason, remedy="pass the first scale as init_scale=")
            scale = as_real("init_scale", init_scale, _SMALLEST, _LARGEST, "[]")
            self._growth = as_real("growth_factor", growth_factor, 1, ends="()")
            self._backoff = as_real("backoff_factor", backoff_factor, 0, 1, "()")
            self._interval = as_whole("growth_interval", growth_interval, 1)
            self._enabled = as_flag("enabled", enabled)
        self._scale: Tensor = gt.tensor(scale if enabled else 1.0)
        self._good_steps: Tensor = gt.tensor(0)
        self._has_scaled_loss = False
        self._cycle: _scaling_cycles.ScalingCycle | None = None
        # Whether each optimiser's gradients were finite: at its `unscale_`, and at its step.
        self._unscaled: dict[Optimizer, Tensor] = {}
        self._finite: dict[Optimizer, Tensor] = {}
        # Whether a GPU skipped the step for an index out of range. The scale then stays as it is.
        self._index_error: Tensor | None = None

    @public
    def scale(self, loss: gt.Float[Tensor, "*dims"]) -> gt.Float[Tensor, "*dims"]:
        """The loss to call `backward()` on, in at least float32."""
        with during("scale"):
            require_tensor(loss, "loss")
            if not loss.dtype.is_floating_point:
                raise DTypeError(f"the loss must be a float tensor, got {loss._describe()}")
        announce_change(self, "_has_scaled_loss", "_scale", "_good_steps", "_cycle")
        if not self._enabled:
            self._has_scaled_loss = True
            return loss
        leaves, wide = _scaling_cycles.leaves_of(loss), wide_dtype(loss.dtype)
        if self._scale.device != loss.device:
            self._good_steps = self._good_steps.to(loss.device)
            self._scale = self._scale.to(loss.device)
        if self._cycle is None:
            _scaling_cycles.track_scaler(self)
            self._cycle = _scaling_cycles.ScalingCycle(self._scale)
        self._has_scaled_loss = True
        with during("scale"):
            self._cycle.claim(leaves)
        scaled: Tensor = loss.to(wide) * self._scale.to(wide)
        self._cycle.await_backward(scaled)
        return scaled

    def _check_order_of_calls(self, optimizer: Optimizer) -> None:
        """Refuse an optimiser whose gradients are not as `scale` and `backward` left them."""
        if require_optimizer(optimizer) in self._finite:
            raise GradientError("this optimiser has had its step", remedy="call update() first")
        if not self._has_scaled_loss:
            raise GradientError(
                "no loss was scaled", remedy="call scaler.scale(loss).backward() first"
            )
        cycle = self._cycle
        clipped = cycle and cycle.clipped_as_plain
        if cycle and clipped and clipped & optimizer._leaves() - cycle.scaled:
            raise GradientError(
                "gradients that were set by hand were clipped with the scale still in them",
                remedy="call scaler.unscale_(optimizer) before clipping",
            )

    @public
    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the scale out of the optimiser's `.grad`s, to read or change them before `step`.

        Clipping does not need this. In float16 the smallest unscaled values round to 0, but `step`
        still uses their true values, unless you have written to that `.grad`.

        >>> w, scaler = gt.ones(1, requires_grad=True), gt.optim.GradScaler()
        >>> scaler.scale(3 * w.sum()).backward()
        >>> scaler.unscale_(gt.optim.SGD([w]))
        >>> w.grad.tolist()
        [3.0]
        """
        with during("unscale_"):
            self._check_order_of_calls(optimizer)
            if (cycle := self._cycle) is None:
                return
            if optimizer in self._unscaled and optimizer._leaves().isdisjoint(cycle.scaled):
                raise GradientError(
                    "this optimiser's gradients are unscaled already", remedy="call update() first"
                )
        finite = total_norm(optimizer._gradients()).isfinite()
        announce_change(self, "_unscaled")
        with uninterrupted():
            # Two optimisers may share a parameter, and two parameters a `.grad`.
            waiting = [p for p in optimizer._parameters() if p._value.leaf not in cycle.unscaled]
            divided: dict[int, Tensor] = {}
            for p in waiting:
                if (g := gradient_of(p)) is None:
                    continue
                if (first := divided.setdefault(state.identity(g), p)) is p:
                    cycle.write_unscaled(p, g)
                else:
                    cycle.copy_status(p, first)
            self._unscaled[optimizer] = finite.to(self._scale.device)

    @public
    def step(
        self,
        optimizer: Optimizer,
        *arguments: object,
        max_norm: float | None = None,
        **keywords: object,
    ) -> Norm:
        """`optimizer.step` with the scale divided out, unless a gradient is not finite.

        Returns the norm of the unscaled gradients. The division is part of the update, so `.grad`
        stays scaled unless `unscale_` was called. But an optimiser with a `step` of your own
        gets unscaled and clipped `.grad`s, and any further arguments.
        """
        with during("step"):
            limit = None if max_norm is None else as_real("max_norm", max_norm, ends="[]")
            self._check_order_of_calls(optimizer)
            if self._enabled and ("closure" in keywords or any(map(callable, arguments))):
                raise ArgumentError(
                    "a closure would make gradients that the scaler cannot check",
                    remedy="call backward() before this step, or train without a scaler",
                )
        is_fused = getattr(optimizer.step, "__func__", None) is FusedOptimizer.step
        if not (isinstance(optimizer, FusedOptimizer) and is_fused) or arguments or keywords:
            return self._step_on_host(
                optimizer, limit, lambda: optimizer.step(*arguments, **keywords)
            )
        repeat_on_replay(optimizer._send_settings)
        cycle, was_finite = self._cycle, self._unscaled.get(optimizer)
        scaled, plain = self._gradients(optimizer)
        norm = total_norm(list(scaled.values()) or plain)
        inverse = 1 / self._scale.to(norm.dtype, norm.device)
        if scaled:
            norm = total_norm([norm * inverse, *plain]) if plain else norm * inverse
        finite = norm.isfinite()
        if was_finite is not None:
            finite = finite & was_finite.to(finite.device)
        clipping = None if limit is None else clipping_factor(norm, limit)

        def skip_if_overflowed(factor: Tensor) -> Tensor:
            factor = factor if clipping is None else factor * clipping
            return gt.where(finite, factor, -1.0) if self._enabled else factor

        inverse = skip_if_overflowed(inverse)
        factor = skip_if_overflowed(gt.ones_like(norm)) if plain else None
        announce_change(self, "_finite", "_index_error")
        with uninterrupted():
            optimizer._update(factor, {p: (g, inverse) for p, g in scaled.items()})
            self._finite[optimizer] = finite.to(self._scale.device)
            if cycle:
                if was_finite is not None:
                    cycle.announce_update()
                    cycle.stepped.update(optimizer._leaves())
                if isinstance(norm.device, gt.CUDA) and self._index_error is None:
                    self._index_error = _index_error_is_pending(norm.device).to(self._scale.device)
        return norm

    def _step_on_host(
        self, optimizer: Optimizer, limit: float | None, step: Callable[[], object]
    ) -> Tensor:
        """Unscale and clip the gradients, and wait for the device to say whether to call `step`."""
        if optimizer not in self._unscaled:
            self.unscale_(optimizer)
        if limit is None:
            norm = total_norm(optimizer._gradients())
        else:
            norm = clip_grad_norm_(optimizer._parameters(), limit)
        finite = norm.isfinite().to(self._scale.device)
        finite = finite & self._unscaled.get(optimizer, finite)
        if not self._enabled or not is_computing() or finite.item():
            step()
        announce_change(self, "_finite")
        self._finite[optimizer] = finite
        if cycle := self._cycle:
            cycle.announce_update()
            cycle.stepped.update(optimizer._leaves())
        return norm

    def _gradients(self, optimizer: Optimizer) -> tuple[dict[Tensor, Tensor], list[Tensor]]:
        """The gradients that are still scaled, by their parameters, and a list of the others."""
        cycle, scaled, plain = self._cycle, {}, []
        for p in optimizer._parameters():
            if (g := gradient_of(p)) is None:
                continue
            if cycle and (p._value.leaf in cycle.unscaled or optimizer in self._unscaled):
                if (scaled_form := cycle.scaled_gradient(p)) is None:
                    plain.append(g)
                    continue
                g = scaled_form
            scaled[p] = g
        return scaled, plain

    @public
    def update(self) -> None:
        """Adjust the scale, after each optimiser's `step`."""
        if not self._finite and not self._unscaled:
            raise GradientError("no step was taken", remedy="call step() first").during("update")
        announce_change(self, "_finite", "_unscaled", "_has_scaled_loss", "_cycle", "_index_error")
        with uninterrupted():
            if self._enabled:
                self._adjust(reduce(gt.logical_and, (self._unscaled | self._finite).values()))
            self._finite.clear()
            self._unscaled.clear()
            self._has_scaled_loss, self._cycle, self._index_error = False, None, None

    def _adjust(self, finite: Tensor) -> None:
        good = finite * (self._good_steps + 1)
        grows = good >= self._interval
        change = gt.where(finite, gt.where(grows, self._growth, 1.0), self._backoff)
        scale, good = gt.clamp(self._scale * change, _SMALLEST, _LARGEST), gt.where(grows, 0, good)
        if self._index_error is not None:
            scale = gt.where(self._index_error, self._scale, scale)
            good = gt.where(self._index_error, self._good_steps, good)
        self._scale.assign(scale)
        self._good_steps.assign(good)

    def is_enabled(self) -> bool:
        """Whether the loss is scaled at all."""
        return bool(self._enabled)

    def get_scale(self) -> float:
        """The current scale. Reading it waits for the device."""
        return self._scale.item()

    @public
    def state_dict(self) -> dict[str, Tensor]:
        """The scale, and the number of steps since it changed."""
        entries = self._state() | {_exact_floats.EXACT: _exact_floats.exact_entry(self._scale)}
        return state_dicts.snapshot(entries.items())

    @public
    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Resume from a `state_dict`, unless entries do not fit: the error then lists them."""
        current = {"scale": self.get_scale()}
        state_dict, problems = _exact_floats.restore(state_dict, current, gt.float32)
        problems += state_dicts.compare(state_dict, self.state_dict())
        if "scale" not in dict(problems):
            scale = state_dict["scale"].item()
            if not _SMALLEST <= scale <= _LARGEST:
                problems.append(("scale", f"cannot be {scale}"))
        state_dicts.refuse("GradScaler", problems)
        if self._enabled:
            with uninterrupted():
                state_dicts.load_into("GradScaler", self._state(), state_dict, strict=False)

    def _state(self) -> dict[str, Tensor]:
        return {"scale": self._scale, "good_steps": self._good_steps}


def _index_error_is_pending(device: gt.CUDA) -> Tensor:
    """Whether a kernel has met an index out of range, found without waiting for the GPU.

    While such an error is pending, the update kernels skip their work and do not count the step.
    So this runs an update of no elements, and looks at its count.
    """
    update = updates.sgd(False, False, False, False, False)
    settings = gt.zeros(len(update.settings), dtype=gt.float64, device=device)
    count = gt.zeros(dtype=gt.int64, device=device)
    gradient, parameter = gt.zeros(0, device=device), gt.zeros(0, device=device)
    update_in_place(update, settings, None, [[count, gradient, parameter]])
    return count == 0
