"""Weighted sums of slices and padding, for the devices that have kernels for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from gradten._backend.fused import Blending, Taps, border_sources
from gradten._backend.protocol import ArrayType
from gradten._core.batching import leading
from gradten._core.dispatch import Derivative, Op, Plan, apply, operation
from gradten._core.fusing import declined_plan, is_offered
from gradten._core.storage import Meta, unnamed_axes
from gradten._core.type_aliases import Tensor
from gradten._rules.common.table import Rule
from gradten._spec.spec import Spec

Blend: TypeAlias = tuple[int, int, Taps]
"""A negative axis, the number of sums along it, and their terms."""


def _blended(x: Spec, steps: tuple[Blend, ...], adjoint: bool) -> Spec:
    shape = list(x.shape)
    for axis, count, _ in steps:
        (shape[axis],) = unnamed_axes((count,))
    return x.shaped(tuple(shape))


@operation(Rule("resample", _blended))
def _BLEND(result: Meta, x: Meta, steps: tuple[Blend, ...], adjoint: bool) -> Plan:
    blendings, (shape, dtype) = [], x.array_type
    for step in steps:
        blendings.append(Blending(ArrayType(shape, dtype), *step, adjoint))
        shape = blendings[-1].result
    kernel = x.backend.fused.blend(blendings)
    if kernel is None:
        return declined_plan()
    backward = tuple([(axis, x.shape[axis], taps) for axis, _, taps in steps[::-1]]), not adjoint
    return Plan(kernel, Derivative(lambda g: apply(_BLEND, (g,), backward)), batch=leading())


def blend(x: Tensor, steps: Sequence[Blend]) -> Tensor | None:
    """`x` after the steps, or `None` if the caller must compose the sums itself."""
    is_trivial = not steps or 0 in [count for _, count, _ in steps]
    return None if is_trivial else _if_offered(_BLEND, x, (tuple(steps), False))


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
    steps = _border_steps(x.shape, sides, mode)
    backward = tuple([(axis, x.shape[axis], taps) for axis, _, taps in steps]), True
    derivative = Derivative(lambda g: apply(_BLEND, (g,), backward) if steps else g)
    return Plan(kernel, derivative, batch=leading())


def _border_steps(shape: tuple[int, ...], sides: _Sides, mode: str) -> list[Blend]:
    steps = []
    for axis, side in enumerate(sides, -len(sides)):
        if any(side):
            count = shape[axis] + sum(side)
            steps.append((axis, count, Taps(count, border_sources, (shape[axis], *side, mode))))
    return steps


def add_borders(x: Tensor, sides: _Sides, mode: str) -> Tensor | None:
    """`x` with its last dims padded by its own elements, or `None` as for `blend`."""
    if not 1 <= len(sides) <= 3 or min(map(min, sides)) < 0:
        return None
    counts = [size + sum(side) for size, side in zip(x.shape[-len(sides) :], sides, strict=True)]
    padded = _if_offered(_BORDERS, x, (sides, mode, tuple(counts)))
    return blend(x, _border_steps(x.shape, sides, mode)) if padded is None else padded
