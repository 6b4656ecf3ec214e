"""`median` and `quantile`."""

from __future__ import annotations

import math
from typing import Literal, overload

from gradten._backend.protocol import Array
from gradten._core.arguments import freeze, number
from gradten._core.batching import composed
from gradten._core.dispatch import Plan, apply, check, operation, wrap
from gradten._core.interception import validate
from gradten._core.storage import Meta, is_tensor
from gradten._core.type_aliases import DimLike, Tensor
from gradten._ops.compose import conform, drop_names, widen
from gradten._ops.create.constants import full
from gradten._ops.pointwise.where import where
from gradten._ops.recipes import pure
from gradten._ops.reduce.min_max import argmax, shared_among_ties
from gradten._ops.reduce.primitives import span_of
from gradten._ops.reduce.sorting import (
    ValuesIndices,
    pick_along,
    scalar_spec,
    sorting_indices,
    take,
)
from gradten._ops.shape.primitives import concatenate, slice_axis, to_shape
from gradten._rules.common.table import Rule
from gradten._rules.reduce import quantiles as rules
from gradten._spec import dtypes
from gradten.errors import ArgumentError

__all__ = ["median", "quantile"]


def _middle(x: Tensor, axis: int) -> Tensor:
    """The index of the lower median, or of a NaN."""
    rank = (x.shape[axis] - 1) // 2
    middle = sorting_indices(x, axis, False, rank, rank + 1)
    if not x.dtype.is_floating_point:
        return middle
    last = argmax(x, axis, True)
    largest = take(x.detach(), last, axis)
    return where(largest.ne(largest), last, middle)


@operation(Rule("median", scalar_spec))
def _MEDIAN(result: Meta, x: Meta) -> Plan:
    def kernel(data: Array) -> Array:
        if not x.size:
            return x.backend.full(result.array_type, math.nan)
        return x.backend.reshape(pick(wrap(x.plain, data))._value.data, ())

    def pick(input: Tensor) -> Tensor:
        flat = to_shape(input, (x.size,))
        return take(flat, _middle(flat, 0), 0)

    derivative = shared_among_ties(span_of(x, None), nan_ties=True)
    quick = x.backend.ordering.middle(x.array_type) if x.size else None
    return Plan(quick or kernel, derivative, batch=composed(pick) if x.size else None)


@overload
def median(input: Tensor) -> Tensor: ...
@overload
def median(input: Tensor, dim: DimLike, keepdim: bool = False) -> ValuesIndices[Tensor, Tensor]: ...
@pure
def median(
    input: Tensor, dim: DimLike | None = None, keepdim: bool = False
) -> Tensor | ValuesIndices:
    """The middle element, or the lower of two; along `dim`, with its index. NaN if one is NaN.

    >>> gt.median(gt.tensor([4, 1, 3, 2])).item()
    2
    """
    specs = check(rules.median, (input,), freeze(dim), keepdim)
    return apply(_MEDIAN, (input,)) if dim is None else pick_along(input, dim, specs, _middle)


@pure
def quantile(
    input: Tensor,
    q: Tensor | float,
    dim: DimLike | None = None,
    keepdim: bool = False,
    *,
    interpolation: Literal["linear", "lower", "higher", "nearest", "midpoint"] = "linear",
) -> Tensor:
    """The value below which the share `q` of the elements lie, along `dim` or of all.

    A vector `q` adds its dim in front. It gets no gradient, and checking its range waits for a
    GPU. The result is NaN if an element is.

    >>> gt.quantile(gt.tensor([4.0, 1.0, 2.0, 3.0]), 0.5).item()
    2.5
    """
    selector = freeze(dim)
    options = selector, keepdim, freeze(interpolation)
    if is_tensor(q):
        result: Meta = check(rules.quantile, (input, q), *options)
        levels = to_shape(q.detach(), (q._meta.size,)).to(dtypes.float64)
        validate(_check_levels, levels)
    else:
        result = check(rules.quantile, (input,), number(q), *options)
        levels = full((1,), q, dtype=dtypes.float64, device=input.device)
    span, x = span_of(input._meta, selector), drop_names(widen(input))
    order = (*span.axes, *[axis for axis in range(x.ndim) if axis not in span.axes])
    columns = (x.permute(order) if order else x).reshape(span.terms, math.prod(span.kept))
    rank = levels * (span.terms - 1)
    rounded = {"lower": rank.floor, "higher": rank.ceil, "nearest": rank.round}.get(interpolation)
    ranks = [rounded()] if rounded else [rank.floor(), rank.ceil()]
    # NaN sorts last. Taking all rows at once leaves one gradient of the input's size.
    wanted = concatenate([*ranks, rank.new_full((1,), span.terms - 1)], 0).long()
    rows = take(columns, sorting_indices(columns, 0, False)[wanted], 0)
    count = len(levels)
    picked, last = slice_axis(rows, 0, range(count)), slice_axis(rows, 0, range(len(rows))[-1:])
    if not rounded:
        low, high = picked, slice_axis(rows, 0, range(count, 2 * count))
        share = 0.5 if interpolation == "midpoint" else rank.frac().to(x.dtype).unsqueeze(1)
        # Between two equal infinities, the interpolation alone would be NaN.
        picked = where(low.eq(high) & low.isinf(), low, low.lerp(high, share))
    return conform(where(last.isnan(), last, picked), result)


def _check_levels(levels: Tensor) -> None:
    if not ((levels >= 0) & (levels <= 1)).all():
        raise ArgumentError("each q must be between 0 and 1").during("quantile")


class Methods:
    __slots__ = ()

    median = median
    quantile = quantile
