"""What reductions share: the dims that they take, and the sum that undoes broadcasting."""

from __future__ import annotations

import math
from functools import lru_cache, partial
from typing import NamedTuple

from gradten._backend.protocol import Reduction
from gradten._core.batching import BatchRule, along
from gradten._core.dispatch import Derivative, Op, Plan, apply, check
from gradten._core.plans import PLANS_PER_OPERATION
from gradten._core.storage import Meta
from gradten._core.type_aliases import Tensor
from gradten._ops.shape.primitives import stretch, to_shape
from gradten._rules.common.selection import positions
from gradten._rules.reduce import sum_mean as rules
from gradten._spec.dtypes import DType


def lower_total(how: Reduction, result: Meta, x: Meta, dim: object, keepdim: bool) -> Plan:
    """The plan of a sum or a mean."""
    axes, kept, terms = span_of(x, dim)

    def derivative(gradient: Tensor) -> Tensor:
        share = gradient / terms if how == "mean" else gradient
        # Broadcasting itself puts back the dims that were in front.
        is_aligned = share._meta.shape == kept[len(kept) - len(share._meta.shape) :]
        return stretch(share if is_aligned else to_shape(share, kept), x.shape)

    kernel = x.backend.reduce(how, x.array_type, axes, result.array_type)
    return Plan(kernel, Derivative(derivative), packed=True, batch=along(axes))


SUM = Op(rules.sum_, partial(lower_total, "sum"))


def in_dtype(op: Op, input: Tensor, options: tuple[object, ...], dtype: DType) -> Tensor:
    """Convert the input to `dtype`, apply `op`, and keep the result in `dtype`."""
    check(op.rule, (input,), *options, dtype)
    total: Tensor = apply(op, (input.to(dtype),), options)
    return total.to(dtype)


def sum_to(gradient: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Undo broadcasting: sum over the dims that an operand of `shape` was stretched along."""
    full = gradient._meta.shape
    if full == shape:
        return gradient
    axes, keeps_dims = _stretched_axes(full, shape)
    total = apply(SUM, (gradient,), (axes, keeps_dims)) if axes else gradient
    return (
        total
        if total._meta.shape == shape and not any(total._meta.names)
        else to_shape(total, shape)
    )


@lru_cache(PLANS_PER_OPERATION)
def _stretched_axes(full: tuple[int, ...], shape: tuple[int, ...]) -> tuple[tuple[int, ...], bool]:
    """The axes along which `shape` is stretched to `full`, and whether `shape` has any of them."""
    new = len(full) - len(shape)
    axes = tuple([axis for axis, size in enumerate((1,) * new + shape) if size != full[axis]])
    return axes, bool(axes) and axes[-1] >= new


class Span(NamedTuple):
    """What a reduction covers.

    `axes` are the reduced dims, `kept` is the input's shape with 1 in their place, and `terms` is
    the number of elements that go into each result.
    """

    axes: tuple[int, ...]
    kept: tuple[int, ...]
    terms: int

    @property
    def dim(self) -> tuple[int, ...] | None:
        """The axes as a `dim` argument, which is `None` for a 0-d tensor."""
        return self.axes or None


def over(span: Span) -> BatchRule:
    """`along`, for an operation whose first option is this `span`."""
    axes = tuple([axis + 1 for axis in span.axes])
    return lambda call: call.run(call.operands, (Span(axes, (call.size, *span.kept), span.terms),))


@lru_cache(PLANS_PER_OPERATION)
def span_of(x: Meta, dim: object) -> Span:
    """What a reduction over `dim`, which the rule has accepted, takes from `x`."""
    whole = dim is None or not x.shape
    axes = tuple(range(len(x.shape)) if whole else sorted(positions(x.spec.shape, dim)))
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    return Span(axes, kept, math.prod(x.shape[axis] for axis in axes))
