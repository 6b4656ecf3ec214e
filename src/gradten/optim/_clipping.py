"""Limiting gradients, without reading them on the host."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import NamedTuple

import gradten as gt
from gradten._core.boundary import during, public
from gradten._core.interrupts import uninterrupted
from gradten._core.storage import is_tensor
from gradten._ops.training import state
from gradten._ops.training.updates import sum_of_squares, wide_dtype
from gradten._rules.common.values import as_flag
from gradten._spec.kinds import Dense, WithoutGradient
from gradten._tensor import Tensor
from gradten.errors import GradientError
from gradten.optim import _scaling_cycles
from gradten.optim._arguments import as_real
from gradten.optim._parameters import (
    as_list,
    gradient_of,
    map_values,
    read_parameter,
    require_nonempty,
    write_gradient,
)

Norm = gt.Float[Tensor[WithoutGradient, Dense], ""]


def total_norm(gradients: Sequence[Tensor], order: float = 2) -> Tensor:
    """The norm of all elements together, on the first one's device and in at least float32."""
    if not gradients:
        return gt.zeros()
    if order == 2:
        alike: dict[object, list[Tensor]] = {}
        for g in gradients:
            alike.setdefault((g._meta.device, g._meta.dtype), []).append(g)
        parts = [sum_of_squares(each) for each in alike.values()]
    else:
        elements = (g.values() if g._meta.sparse else g for g in gradients)
        parts = [gt.norm(x.to(wide_dtype(x.dtype)), order) for x in elements if x.numel()]
        parts = parts or [gt.zeros(device=gradients[0].device)]
    parts = _to_common_type(parts)
    return gt.sqrt(reduce(gt.add, parts)) if order == 2 else gt.norm(gt.stack(parts), order)


def _to_common_type(scalars: list[Tensor]) -> list[Tensor]:
    if len(scalars) == 1:
        return scalars
    dtype = gt.float64 if any(x.dtype is gt.float64 for x in scalars) else gt.float32
    return [x.to(dtype, scalars[0].device) for x in scalars]


def _unscaled_norm(gradients: Iterable[tuple[Tensor, Tensor | None]], order: float = 2) -> Tensor:
    """`total_norm` of the true gradients. Each comes with its loss scale, or `None`."""
    by_scale: dict[Tensor | None, list[Tensor]] = {}
    for g, scale in gradients:
        by_scale.setdefault(scale, []).append(g)
    norms = []
    for scale, alike in by_scale.items():
        norm = total_norm(alike, order)
        norms.append(norm if scale is None else norm * (1 / scale.to(norm.dtype, norm.device)))
    return norms[0] if len(norms) == 1 else total_norm(norms, order)


def clipping_factor(norm: Tensor, max_norm: float) -> Tensor:
    return gt.clamp_max(max_norm / (norm + 1e-6), 1.0)


class _Gradient(NamedTuple):
    """A gradient that is to be clipped. Its `values` are the true ones times `scale`."""

    parameter: Tensor
    values: Tensor
    scale: Tensor | None = None
    cycle: _scaling_cycles.ScalingCycle | None = None
    """The cycle of the `GradScaler` that will check this gradient for an overflow."""


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[_Gradient]:
    items = [parameters] if is_tensor(parameters) else as_list(parameters, "parameters")
    require_nonempty(items, "parameters")
    named = (read_parameter(item, f"parameters[{i}]")[1] for i, item in enumerate(items))
    cycles, found = _scaling_cycles.open_cycles(), []
    for p in {state.identity(p): p for p in named}.values():
        if (g := gradient_of(p)) is None:
            continue
        cycle = _scaling_cycles.cycle_of(p, cycles) if cycles else None
        if cycle and (scaled := cycle.scaled_gradient(p)) is not None:
            found.append(_Gradient(p, scaled, cycle.scale, cycle))
        else:
            found.append(_Gradient(p, g, None, cycle))
    return found


def _clip(gradients: list[_Gradient], change: Callable[[_Gradient, Tensor], Tensor]) -> None:
    """Write the changed values, one gradient at a time so that few copies are alive."""
    cycles, written = _scaling_cycles.open_cycles(), set()
    with uninterrupted():
        for gradient in gradients:
            p, values, scale, cycle = gradient
            if state.identity(values) not in written:  # Parameters may have one `.grad` in common.
                written.add(state.identity(values))
                clipped = map_values(values, partial(change, gradient))
                if cycle and scale is not None and p._value.leaf in cycle.unscaled:
                    cycle.write_unscaled(p, clipped)
                else:
                    write_gradient(p, clipped)
            if cycle is None and (leaf := p._value.leaf):
                for other in cycles:
                    other.announce_update()
                    other.clipped_as_plain.add(leaf)


def _multiply(factor: Tensor, _: _Gradient, x: Tensor) -> Tensor:
    if x._meta.dtype is factor._meta.dtype and x._meta.device == factor._meta.device:
        return x * factor
    wide = wide_dtype(x.dtype)
    return (x.to(wide) * factor.to(wide, x.device)).to(x.dtype)


def _clamp(limit: float, gradient: _Gradient, x: Tensor) -> Tensor:
    if gradient.cycle is None:
        return gt.clamp(x, -limit, limit)
    wide = x.to(wide_dtype(x.dtype))
    if gradient.scale is None:
        clamped = gt.clamp(wide, -limit, limit)
    else:
        bound = limit * gradient.scale.to(wide.dtype, x.device)
        clamped = gt.minimum(gt.maximum(wide, -bound), bound)
    # An overflow stays, so that the scaler skips the step.
    return gt.where(wide.isfinite(), clamped, wide).to(x.dtype)


@public
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Norm:
    """Scale the gradients down until their joint norm is at most `max_norm`; return the old norm.

    `optimizer.step(max_norm=...)` does the same within the update, which spares a pass. Under a
    `GradScaler`, the limit and the result are those of the unscaled gradients.

    >>> w = gt.zeros(2, requires_grad=True)
    >>> w.grad = gt.tensor([30.0, 40.0])
    >>> gt.optim.clip_grad_norm_([w], 5.0).item(), w.grad.round().tolist()
    (50.0, [3.0, 4.0])
    """
    with during("clip_grad_norm_"):
        gradients = _gradients(parameters)
        limit = as_real("max_norm", max_norm, ends="[]")
        order = as_real("norm_type", norm_type, ends="(]")
        norm = _unscaled_norm([(g.values, g.scale) for g in gradients], order)
        if as_flag("error_if_nonfinite", error_if_nonfinite) and not math.isfinite(norm.item()):
            raise GradientError(f"the norm of the gradients is {norm.item()}")
    factor = clipping_factor(norm, limit)
    if any(g.cycle for g in gradients):
        # If only the norm has overflowed, a factor of 0 would hide that from the scaler.
        factor = gt.where(norm.isfinite(), factor, math.nan)
    _clip(gradients, partial(_multiply, factor))
    return norm


@public
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Keep each element of the gradients between `-clip_value` and `clip_value`.

    Under a `GradScaler`, the limit is that of the unscaled gradients.

    >>> w = gt.zeros(2, requires_grad=True)
    >>> w.grad = gt.tensor([-3.0, 0.5])
    >>> gt.optim.clip_grad_value_([w], 1.0)
    >>> w.grad.tolist()
    [-1.0, 0.5]
    """
    with during("clip_grad_value_"):
        gradients, limit = _gradients(parameters), as_real("clip_value", clip_value, ends="[]")
    _clip(gradients, partial(_clamp, limit))
