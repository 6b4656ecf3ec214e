"""`sum` and `mean`, and their forms that skip NaN."""

from __future__ import annotations

from functools import partial

from gradten._core.arguments import freeze
from gradten._core.boundary import public
from gradten._core.dispatch import Op, apply, check
from gradten._core.type_aliases import DimsLike, Tensor
from gradten._formulas import expr
from gradten._formulas.formula import formula
from gradten._ops.compose import fuse, widen
from gradten._ops.pointwise.where import where
from gradten._ops.recipes import pure
from gradten._ops.reduce.primitives import SUM, in_dtype, lower_total
from gradten._rules.reduce import sum_mean as rules
from gradten._spec.dtypes import DType

__all__ = ["mean", "nanmean", "nansum", "sum"]

_MEAN = Op(rules.mean, partial(lower_total, "mean"))


@public
def sum(
    input: Tensor, dim: DimsLike | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The sum over `dim`, or over everything. Bools and integers sum to int64.

    With `dtype`, the input is converted to that first, and the result has it.

    >>> gt.sum(gt.ones(batch=2, feature=3), "feature").tolist()
    [3.0, 3.0]
    """
    if dtype is not None:
        return in_dtype(SUM, input, (freeze(dim), keepdim), dtype)
    return apply(SUM, (input,), (freeze(dim), keepdim))


@public
def mean(
    input: Tensor, dim: DimsLike | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The mean over `dim`, or over everything. `dtype` is as for `sum`.

    >>> gt.mean(gt.tensor([1.0, 2.0])).item()
    1.5
    """
    if dtype is not None:
        return in_dtype(_MEAN, input, (freeze(dim), keepdim), dtype)
    return apply(_MEAN, (input,), (freeze(dim), keepdim))


_zero_for_nan = fuse(formula("nansum", lambda x: expr.where(expr.equal(x, x), x, 0)))


def _without_nan(x: Tensor) -> Tensor:
    if x.dtype.is_complex:
        return where(x.isnan(), 0.0, x)
    return _zero_for_nan(x) if x.dtype.is_floating_point else x


@pure
def nansum(
    input: Tensor, dim: DimsLike | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """As `sum`, with NaN taken for 0.

    >>> gt.nansum(gt.tensor([1.0, float("nan"), 2.0])).item()
    3.0
    """
    check(rules.nansum, (input,), freeze(dim), keepdim, dtype)
    return _without_nan(input).sum(dim, keepdim, dtype=dtype)


@pure
def nanmean(
    input: Tensor, dim: DimsLike | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The mean of the elements that are not NaN, or NaN if there are none.

    >>> gt.nanmean(gt.tensor([1.0, float("nan"), 2.0])).item()
    1.5
    """
    check(rules.nanmean, (input,), freeze(dim), keepdim, dtype)
    input = input if dtype is None else input.to(dtype)
    x = widen(input)
    return (_without_nan(x).sum(dim, keepdim) / x.eq(x).sum(dim, keepdim)).to(input.dtype)


class Methods:
    __slots__ = ()

    mean = mean
    nanmean = nanmean
    nansum = nansum
    sum = sum
