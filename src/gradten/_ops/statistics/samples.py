"""Describing samples: quantiles, differences, membership, and sums that skip NaN."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Literal

from gradten._core.arguments import frozen, number
from gradten._core.boundary import public
from gradten._core.dispatch import check
from gradten._core.interception import validate
from gradten._core.storage import Meta, is_tensor
from gradten._ops.arithmetic import where
from gradten._ops.creation import full
from gradten._ops.movement import nameless, view_as
from gradten._ops.statistics.counting import searchsorted
from gradten._ops.statistics.reducing import over, shaped_as, widened
from gradten._ops.statistics.sorting import ranked, take
from gradten._ops.structure import cat
from gradten._rules import samples as rules
from gradten._rules.structure.joining import joined_dim
from gradten._spec import dtypes
from gradten.errors import ArgumentError

if TYPE_CHECKING:
    from gradten._spec.dtypes import DType
    from gradten._tensor.type_aliases import DimLike, DimsLike, Tensor


def _without_nan(x: Tensor) -> Tensor:
    return where(x.isnan(), 0.0, x) if x.dtype.is_floating_point else x


@public
def nansum(
    input: Tensor, dim: DimsLike | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """As `sum`, with NaN taken for 0.

    >>> gt.nansum(gt.tensor([1.0, float("nan"), 2.0])).item()
    3.0
    """
    check(rules.nansum, (input,), frozen(dim), keepdim, dtype)
    return _without_nan(input).sum(dim, keepdim, dtype=dtype)


@public
def nanmean(
    input: Tensor, dim: DimsLike | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The mean of the elements that are not NaN, or NaN if there are none.

    >>> gt.nanmean(gt.tensor([1.0, float("nan"), 2.0])).item()
    1.5
    """
    check(rules.nanmean, (input,), frozen(dim), keepdim, dtype)
    input = input if dtype is None else input.to(dtype)
    x = widened(input)
    return (_without_nan(x).sum(dim, keepdim) / x.eq(x).sum(dim, keepdim)).to(input.dtype)


@public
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
    selector = frozen(dim)
    options = selector, keepdim, frozen(interpolation)
    if is_tensor(q):
        result: Meta = check(rules.quantile, (input, q), *options)
        levels = view_as(q.detach(), (q._meta.size,)).to(dtypes.float64)
        validate(_check_levels, levels)
    else:
        result = check(rules.quantile, (input,), number(q), *options)
        levels = full((1,), q, dtype=dtypes.float64, device=input.device)
    span, x = over(input._meta, selector), nameless(widened(input))
    order = (*span.axes, *[axis for axis in range(x.ndim) if axis not in span.axes])
    columns = (x.permute(order) if order else x).reshape(span.terms, math.prod(span.kept))
    ascending = ranked(columns, 0, False)

    def at(ranks: Tensor) -> Tensor:
        return take(columns, ascending[ranks.long()], 0)

    rank = levels * (span.terms - 1)
    if interpolation in ("linear", "midpoint"):
        low, high = at(rank.floor()), at(rank.ceil())
        share = 0.5 if interpolation == "midpoint" else rank.frac().to(x.dtype).unsqueeze(1)
        # Between two equal infinities, the interpolation alone would be NaN.
        picked = where(low.eq(high) & low.isinf(), low, low.lerp(high, share))
    else:
        rounded = {"lower": rank.floor, "higher": rank.ceil, "nearest": rank.round}[interpolation]
        picked = at(rounded())
    # NaN sorts last.
    last = take(columns, ascending[-1:], 0)
    return shaped_as(where(last.isnan(), last, picked).to(input.dtype), result)


@public
def diff(
    input: Tensor,
    n: int = 1,
    *,
    dim: DimLike,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """Each element along `dim` less the one before it, `n` times over.

    `prepend` and `append` are joined to the input first.

    >>> gt.diff(gt.tensor([1, 4, 9, 16]), dim=0).tolist()
    [3, 5, 7]
    """
    selector = frozen(dim)
    result: Meta = check(rules.diff, (input, prepend, append), selector, number(n))
    parts = [x for x in (prepend, input, append) if x is not None]
    axis = joined_dim([x._meta.spec.shape for x in parts], selector)
    x = widened(nameless(cat(parts, axis) if parts[1:] else input))
    for _ in range(n):
        size = x.shape[axis] - 1
        x = x.narrow(axis, 1, size) - x.narrow(axis, 0, size)
    return shaped_as(x.to(input.dtype), result)


@public
def isin(
    elements: Tensor,
    test_elements: Tensor | float,
    *,
    assume_unique: bool = False,
    invert: bool = False,
) -> Tensor:
    """Whether each of `elements` is among `test_elements`. `assume_unique` has no effect.

    >>> gt.isin(gt.tensor([5, 0, 2]), gt.tensor([2, 1, 0])).tolist()
    [False, True, True]
    """
    if not is_tensor(test_elements):
        check(rules.isin, (elements,), number(test_elements), assume_unique, invert)
        return elements.ne(test_elements) if invert else elements.eq(test_elements)
    result: Meta = check(rules.isin, (elements, test_elements), assume_unique, invert)
    count, x = test_elements._meta.size, nameless(elements.detach())
    if not count:
        return shaped_as(full(x.shape, invert, dtype=dtypes.bool, device=x.device), result)
    members = view_as(test_elements.detach(), (count,))
    ascending = take(members, ranked(members, 0, False), 0)
    nearest = ascending[searchsorted(ascending, x).clamp(max=count - 1)]
    return shaped_as(nearest.ne(x) if invert else nearest.eq(x), result)


def _check_levels(levels: Tensor) -> None:
    if not ((levels >= 0) & (levels <= 1)).all():
        raise ArgumentError("each q must be between 0 and 1").during("quantile")
