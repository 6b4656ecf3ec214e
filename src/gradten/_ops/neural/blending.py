"""Weighted sums of slices and padding, for the devices that have kernels for them."""

from __future__ import annotations

from typing import TypeAlias

from gradten._backend.fused import Blending, Taps, border_sources
from gradten._core.batching import leading
from gradten._core.dispatch import Derivative, Op, Plan, apply, operation
from gradten._core.fusing import declined_plan, is_offered
from gradten._core.storage import Meta, unnamed_axes
from gradten._core.type_aliases import Tensor
from gradten._rules.common.table import Rule
from gradten._spec.spec import Spec


def _blended(x: Spec, axis: int, count: int, taps: Taps, adjoint: bool) -> Spec:
    return x.shaped((*x.shape[:axis], *unnamed_axes((count,)), *x.shape[axis:][1:]))


@operation(Rule("resample", _blended))
def _BLEND(result: Meta, x: Meta, axis: int, count: int, taps: Taps, adjoint: bool) -> Plan:
    kernel = x.backend.fused.blend(Blending(x.array_type, axis, count, taps, adjoint))
    if kernel is None:
        return declined_plan()
    backward = axis, x.shape[axis], taps, not adjoint
    return Plan(kernel, Derivative(lambda g: apply(_BLEND, (g,), backward)), batch=leading())


def blend(x: Tensor, axis: int, count: int, taps: Taps) -> Tensor | None:
    """`x` with `count` sums along `axis`, or `None` if the caller must compose those itself."""
    options = axis - x.ndim, count, taps, False
    return _if_offered(_BLEND, x, options) if count else None


def _if_offered(op: Op, x: Tensor, options: tuple[object, ...]) -> Tensor | None:
    is_wide = x._meta.array_type.dtype in ("float32", "float64")
    return (
        apply(op, (x,), options)
        if is_wide and x._meta.size and is_offered(op, (x,), options)
        else None
    )


_Sides: TypeAlias = tuple[tuple[int, int], ...]


def _bordered(x: Spec, sides: _Sides, mode: str, counts: tuple[int, ...]) -> Spec:
    return x.shaped((*x.shape[: -len(counts)], *unnamed_axes(counts)))


@operation(Rule("pad", _bordered))
def _BORDERS(result: Meta, x: Meta, sides: _Sides, mode: str, _: object) -> Plan:
    kernel = x.backend.fused.add_borders(x.array_type, sides, mode)
    if kernel is None:
        return declined_plan()

    def derivative(gradient: Tensor) -> Tensor:
        for axis, side in enumerate(sides, -len(sides)):
            if any(side):
                taps = Taps(result.shape[axis], border_sources, (x.shape[axis], *side, mode))
                gradient = apply(_BLEND, (gradient,), (axis, x.shape[axis], taps, True))
        return gradient

    return Plan(kernel, Derivative(derivative), batch=leading())


def add_borders(x: Tensor, sides: _Sides, mode: str) -> Tensor | None:
    """`x` with its last dims padded by its own elements, or `None` as for `blend`."""
    if not 1 <= len(sides) <= 3 or min(map(min, sides)) < 0:
        return None
    counts = [size + sum(side) for size, side in zip(x.shape[-len(sides) :], sides, strict=True)]
    return _if_offered(_BORDERS, x, (sides, mode, tuple(counts)))
