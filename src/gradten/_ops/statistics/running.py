"""Running sums and products."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from gradten._ops.arguments import frozen
from gradten._ops.arithmetic import mul, where
from gradten._ops.dispatch import RESULT, Derivative, Joint, Op, Plan, apply
from gradten._ops.elementwise import logaddexp
from gradten._ops.reductions import in_dtype
from gradten._ops.statistics.reducing import widened
from gradten._ops.structure.primitives import joined, part
from gradten._public import public
from gradten._rules import statistics as rules
from gradten._rules.selection import position
from gradten._rules.table import Rule
from gradten._storage import Meta
from gradten.backend.ordering import Scan

if TYPE_CHECKING:
    from gradten._aliases import DimLike, Tensor
    from gradten._spec.dtypes import DType


def _lower(how: Scan, result: Meta, x: Meta, dim: object, reverse: bool = False) -> Plan:
    if not x.shape:
        return Plan(partial(x.backend.astype, dtype=result.array_type.dtype), Derivative(_same))
    axis = position(x.spec.shape, dim)
    kernel = x.backend.ordering.scan(how, x.array_type, axis, reverse, result.array_type)
    if how == "cumsum":
        return Plan(kernel, Derivative(partial(_scan, how, axis=axis, reverse=not reverse)))

    def derivative(gradient: Tensor, _: object, input: Tensor, y: Tensor) -> list[Tensor]:
        wide = widened(input)
        # A result that was rounded to 16 bits is too coarse to be divided by or subtracted.
        y = y if wide is input else _scan(how, wide, axis, reverse)
        return [_GRADIENTS[how](widened(gradient), wide, y, axis, reverse).to(x.dtype)]

    def composed(input: Tensor, y: Tensor) -> Tensor:
        combine = mul if how == "cumprod" else logaddexp
        return doubling(combine, widened(input), axis, reverse).to(x.dtype)

    return Plan(kernel, joint=Joint(derivative, (0, RESULT), composed))


def doubling(
    combine: Callable[[Tensor, Tensor], Tensor], x: Tensor, axis: int, reverse: bool = False
) -> Tensor:
    """A scan in a logarithmic number of steps, whose derivatives of any order hold at zeros too."""
    size, step = x.shape[axis], 1
    while step < size:
        pairs = combine(part(x, axis, range(size - step)), part(x, axis, range(step, size)))
        done = part(x, axis, range(size - step, size) if reverse else range(step))
        x = joined([pairs, done] if reverse else [done, pairs], axis)
        step *= 2
    return x


def _same(gradient: Tensor) -> Tensor:
    return gradient


def _scan(how: Scan, x: Tensor, axis: int, reverse: bool) -> Tensor:
    return apply(_IN_EITHER_DIRECTION[how], (x,), (axis, reverse))


def _product_gradient(g: Tensor, x: Tensor, y: Tensor, axis: int, reverse: bool) -> Tensor:
    """Before the first zero it is a quotient, at it a product without it, and after it 0."""
    is_zero = x.eq(0)
    zeros = _scan("cumsum", is_zero.to(x.dtype), axis, reverse)
    first, before = is_zero * zeros.eq(1), zeros.eq(0)
    skipping = _scan("cumprod", where(first, 1.0, x), axis, reverse)
    quotient = _scan("cumsum", g * y, axis, not reverse) / where(before, x, 1.0)
    at_zero = _scan("cumsum", g * skipping, axis, not reverse)
    return where(before, quotient, where(first, at_zero, 0.0))


def _log_sum_gradient(g: Tensor, x: Tensor, y: Tensor, axis: int, reverse: bool) -> Tensor:
    """The sum of `g[j] * exp(x[i] - y[j])` over `j >= i`, in logarithms for each sign of `g`."""

    def of_positive(part: Tensor) -> Tensor:
        terms = where(part <= 0, -math.inf, part.abs().log() - y)
        return (x + _scan("logcumsumexp", terms, axis, not reverse)).exp()

    return of_positive(g) - of_positive(-g)


_GRADIENTS: dict[Scan, Callable[[Tensor, Tensor, Tensor, int, bool], Tensor]] = {
    "cumprod": _product_gradient,
    "logcumsumexp": _log_sum_gradient,
}
_SCANS: tuple[Scan, ...] = ("cumsum", "cumprod", "logcumsumexp")
_IN_EITHER_DIRECTION = {
    how: Op(Rule(how, lambda input, *_: input), partial(_lower, how)) for how in _SCANS
}
_CUMSUM = Op(rules.cumsum, partial(_lower, "cumsum"))
_CUMPROD = Op(rules.cumprod, partial(_lower, "cumprod"))
_LOGCUMSUMEXP = Op(rules.logcumsumexp, partial(_lower, "logcumsumexp"))


@public
def cumsum(input: Tensor, dim: DimLike, *, dtype: DType | None = None) -> Tensor:
    """The running sum along `dim`. Bools and integers sum to int64. `dtype` is as for `sum`.

    >>> gt.cumsum(gt.tensor([1, 2, 3], names=("seq",)), "seq").tolist()
    [1, 3, 6]
    """
    if dtype is not None:
        return in_dtype(_CUMSUM, input, (frozen(dim),), dtype)
    return apply(_CUMSUM, (input,), (frozen(dim),))


@public
def cumprod(input: Tensor, dim: DimLike, *, dtype: DType | None = None) -> Tensor:
    """The running product along `dim`. Bools and integers multiply to int64.

    `dtype` is as for `sum`.

    >>> gt.cumprod(gt.tensor([0.5, 0.5, 2.0]), 0).tolist()
    [0.5, 0.25, 0.5]
    """
    if dtype is not None:
        return in_dtype(_CUMPROD, input, (frozen(dim),), dtype)
    return apply(_CUMPROD, (input,), (frozen(dim),))


@public
def logcumsumexp(input: Tensor, dim: DimLike) -> Tensor:
    """`log(cumsum(exp(x), dim))`, without the overflow.

    >>> gt.logcumsumexp(gt.tensor([0.0, 1000.0, 0.0]), 0).tolist()
    [0.0, 1000.0, 1000.0]
    """
    return apply(_LOGCUMSUMEXP, (input,), (frozen(dim),))
