"""Counting values: `count_nonzero`, `bincount`, `histc` and `unique`."""

from __future__ import annotations

import math
from typing import Literal, overload

from gradten._core.arguments import freeze, number
from gradten._core.batching import composed
from gradten._core.boundary import public
from gradten._core.checks import SizedByValues
from gradten._core.dispatch import Derivative, Plan, apply, check, operation, reveal
from gradten._core.storage import Meta
from gradten._core.type_aliases import DimsLike, Tensor
from gradten._ops.compose import bounds_of, conform, relabel, widen
from gradten._ops.create.constants import ones
from gradten._ops.create.primitives import wrap_array
from gradten._ops.index.primitives import coordinates
from gradten._ops.pointwise.where import where
from gradten._ops.recipes import pure
from gradten._ops.reduce.cumulative import cumsum
from gradten._ops.reduce.sorting import sorted_elements, sorting_indices, take
from gradten._ops.shape.primitives import concatenate, sized_spec, to_shape
from gradten._rules.common.table import Rule
from gradten._rules.reduce import counting as rules
from gradten._spec import dtypes
from gradten.errors import OutOfRangeError

__all__ = ["bincount", "count_nonzero", "histc", "unique"]


@pure
def count_nonzero(input: Tensor, dim: DimsLike | None = None) -> Tensor:
    """How many elements over `dim`, or over everything, are not zero.

    >>> gt.count_nonzero(gt.tensor([0.0, 2.5, -1.0])).item()
    2
    """
    check(rules.count_nonzero, (input,), freeze(dim))
    return input.ne(False).sum(dim)


@operation(Rule("bincount", lambda weights, input, length: sized_spec(weights, (length,))))
def _BINS(result: Meta, weights: Meta, indices: Meta, length: int) -> Plan:
    return Plan(
        result.backend.scatter_add(result.array_type, indices.array_type, 0),
        Derivative(lambda gradient, places: take(gradient, places, 0), (1,)),
        batch=composed(lambda weights, i: weights.new_zeros(length).index_add(0, i, weights)),
    )


@operation(Rule("bincount", lambda input, length: sized_spec(input, (length,))))
def _COUNTS(result: Meta, indices: Meta, length: int) -> Plan:
    return Plan(
        result.backend.slicing.count(indices.array_type, length),
        batch=composed(lambda i: _tally(i, length, i.new_ones(i.shape))),
    )


def _tally(indices: Tensor, length: int, weights: Tensor | None = None) -> Tensor:
    if weights is None:
        return apply(_COUNTS, (indices,), (length,))
    return apply(_BINS, (weights, indices), (length,))


@public
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2, ... occurs in a vector, or the sum of its `weights`.

    The result's size depends on the values, so it is unchecked and waits for a GPU.

    >>> gt.bincount(gt.tensor([1, 3, 1]), minlength=5).tolist()
    [0, 2, 0, 1, 0]
    """
    check(_CHECK_BINCOUNT, (input, weights), number(minlength))
    indices, length = input.to(dtypes.int64), int(minlength)
    if input._meta.size:
        lowest, highest = bounds_of(input, "bincount", sizing=True)
        if lowest < 0:
            raise OutOfRangeError(f"values cannot be negative, got {lowest}").during("bincount")
        length = max(length, int(highest) + 1)
    return _tally(indices, length, weights)


_CHECK_BINCOUNT = SizedByValues(rules.bincount)
_CHECK_UNIQUE = SizedByValues(rules.unique)


@overload
def unique(
    input: Tensor,
    sorted: bool = True,
    *,
    return_inverse: Literal[False] = False,
    return_counts: Literal[False] = False,
) -> Tensor: ...
@overload
def unique(
    input: Tensor,
    sorted: bool = True,
    *,
    return_inverse: Literal[True],
    return_counts: Literal[False] = False,
) -> tuple[Tensor, Tensor]: ...
@overload
def unique(
    input: Tensor,
    sorted: bool = True,
    *,
    return_inverse: Literal[False] = False,
    return_counts: Literal[True],
) -> tuple[Tensor, Tensor]: ...
@overload
def unique(
    input: Tensor,
    sorted: bool = True,
    *,
    return_inverse: Literal[True],
    return_counts: Literal[True],
) -> tuple[Tensor, Tensor, Tensor]: ...
@overload
def unique(
    input: Tensor, sorted: bool = True, *, return_inverse: bool = False, return_counts: bool = False
) -> Tensor | tuple[Tensor, ...]: ...
@public
def unique(
    input: Tensor, sorted: bool = True, *, return_inverse: bool = False, return_counts: bool = False
) -> Tensor | tuple[Tensor, ...]:
    """The distinct values in ascending order, without a gradient. No NaN equals another.

    On request they are followed by each element's index among them, and by their counts. Their
    number is unchecked, and waits for a GPU.

    >>> [x.tolist() for x in gt.unique(gt.tensor([7, 2, 7]), return_counts=True)]
    [[2, 7], [1, 2]]
    """
    check(_CHECK_UNIQUE, (input,), sorted, return_inverse, return_counts)
    data, size = reveal(input, "unique", sizing=True), input._meta.size
    if size and not (return_inverse or return_counts):
        found = input._meta.backend.ordering.distinct(data)
        if found is not None:
            return wrap_array(input._meta, found, input.dtype)
    if return_inverse:
        flat = to_shape(input.detach(), (size,))
        order = sorting_indices(flat, 0, False)
        ascending = take(flat, order, 0)
    else:
        ascending = sorted_elements(input)
    first = ones(min(size, 1), dtype=dtypes.bool, device=input.device)
    is_new = concatenate([first, ascending[1:].ne(ascending[:-1])], 0)
    (starts,) = coordinates(is_new, "unique")
    values, extras = take(ascending, starts, 0), []
    if return_inverse:
        inverse = _tally(order, size, cumsum(is_new, 0) - 1)
        extras.append(relabel(to_shape(inverse, input.shape), input.names))
    if return_counts:
        extras.append(concatenate([starts, starts.new_full((1,), size)], 0)[1:] - starts)
    return (values, *extras) if extras else values


@pure
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """How many elements fall in each of `bins` equal parts of the range from `min` to `max`.

    If the two are equal, the range is that of the elements. The counts have the input's dtype.

    >>> gt.histc(gt.tensor([1.0, 2.0, 1.0]), bins=4, min=0, max=3).tolist()
    [0.0, 2.0, 1.0, 0.0]
    """
    result = check(rules.histc, (input,), freeze(bins), number(min), number(max))
    x = widen(to_shape(input.detach(), (input._meta.size,)))
    low, high = float(min), float(max)
    if low == high and input._meta.size:
        low, high = bounds_of(x, "histc")
    if not math.isfinite(high - low):
        raise OutOfRangeError(f"the range from {low} to {high} is not finite").during("histc")
    if low == high:
        low, high = low - 1, high + 1
    inside = (x >= low) & (x <= high)
    places = where(inside, (x - low) * bins / (high - low), 0).to(dtypes.int64).clamp(max=bins - 1)
    return conform(_tally(places, bins, inside.to(dtypes.int64)), result)


class Methods:
    __slots__ = ()

    bincount = bincount
    count_nonzero = count_nonzero
    histc = histc
    unique = unique
