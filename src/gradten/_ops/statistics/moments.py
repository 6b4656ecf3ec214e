"""Variance, products and the logarithm of a sum of exponentials."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from gradten._formulas.expr import absolute, equal, exp, log, where
from gradten._formulas.formula import formula
from gradten._ops import arithmetic
from gradten._ops.arguments import as_float, frozen, number
from gradten._ops.dispatch import Joint, Plan, apply, check, operation
from gradten._ops.movement import view_as
from gradten._ops.reductions import in_dtype
from gradten._ops.statistics.extremes import amax
from gradten._ops.statistics.reducing import Over, fused, over, reduction, widened
from gradten._ops.statistics.running import doubling
from gradten._ops.statistics.spread import around_mean, exact_mean
from gradten._public import public
from gradten._rules import statistics as rules
from gradten._storage import Meta

if TYPE_CHECKING:
    from gradten._aliases import DimsLike, Tensor
    from gradten._spec.dtypes import DType

_scaled_distance = fused(
    formula("var_grad", lambda g, x, centre, residual: g * (x - centre - residual))
)


def _freedom(span: Over, correction: float | None, unbiased: bool | None) -> float:
    lost = float(unbiased is not False) if correction is None else as_float(correction)
    return max(span.terms - lost, 0.0)


def _variance(x: Tensor, span: Over, *options: bool | None) -> Tensor:
    return around_mean(x, span, _freedom(span, *options), root=False)[-1]


def _deviation(x: Tensor, span: Over, *options: bool | None) -> Tensor:
    return around_mean(x, span, _freedom(span, *options), root=True)[-1]


def _variance_gradient(gradient: Tensor, x: Tensor, span: Over, *options: bool | None) -> Tensor:
    centre, residual = exact_mean(x, span)
    return _scaled_distance(gradient / (_freedom(span, *options) / 2), x, centre, residual)


def _deviation_gradient(
    gradient: Tensor, x: Tensor, y: Tensor, span: Over, *options: bool | None
) -> Tensor:
    at_variance = arithmetic.where(y.eq(0), 0.0, gradient / (2 * y))
    return _variance_gradient(at_variance, x, span, *options)


_VAR = reduction(rules.var, _variance, _variance_gradient, needs_result=False)
_STD = reduction(rules.std, _deviation, _deviation_gradient)


@public
def var(
    input: Tensor,
    dim: DimsLike | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
    unbiased: bool | None = None,
) -> Tensor:
    """`sum((x - mean(x)) ** 2) / (n - correction)` over `dim`, or over everything.

    The correction is 1 unless it is given; `unbiased=False` is another way to make it 0.

    >>> gt.var(gt.tensor([1.0, 3.0])).item(), gt.var(gt.tensor([1.0, 3.0]), correction=0).item()
    (2.0, 1.0)
    """
    return apply(_VAR, (input,), (frozen(dim), keepdim, number(correction), unbiased))


@public
def std(
    input: Tensor,
    dim: DimsLike | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
    unbiased: bool | None = None,
) -> Tensor:
    """The square root of `var`. Its gradient is 0 where it is 0.

    >>> gt.std(gt.tensor([1.0, 3.0, 5.0])).item()
    2.0
    """
    return apply(_STD, (input,), (frozen(dim), keepdim, number(correction), unbiased))


@public
def var_mean(
    input: Tensor,
    dim: DimsLike | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
    unbiased: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """`var` and `mean` over the same dims.

    >>> [x.item() for x in gt.var_mean(gt.tensor([1.0, 5.0]))]
    [8.0, 3.0]
    """
    options = (frozen(dim), keepdim, number(correction), unbiased)
    check(rules.var_mean, (input,), *options)
    return apply(_VAR, (input,), options), input.mean(dim, keepdim)


_finite_or_zero = fused(formula("finite", lambda x: where(absolute(x) < math.inf, x, 0)))
_shifted_exp = fused(formula("logsumexp_terms", lambda x, shift: exp(x - shift)))
_shifted_log = fused(formula("logsumexp", lambda total, shift: log(total) + shift))
_weighted_exp = fused(formula("logsumexp_grad", lambda g, x, y: g * exp(x - y)))


def _log_of_sum(x: Tensor, span: Over) -> Tensor:
    if not span.terms:
        return x.sum(span.dim, True).log()
    shift = _finite_or_zero(amax(x, span.dim, True))
    return _shifted_log(_shifted_exp(x, shift).sum(span.dim, True), shift)


_LOGSUMEXP = reduction(rules.logsumexp, _log_of_sum, lambda g, x, y, _: _weighted_exp(g, x, y))


@public
def logsumexp(input: Tensor, dim: DimsLike, keepdim: bool = False) -> Tensor:
    """`log(sum(exp(x)))` over `dim`, without the overflow.

    >>> gt.logsumexp(gt.tensor([1000.0, 0.0]), 0).item()
    1000.0
    """
    return apply(_LOGSUMEXP, (input,), (frozen(dim), keepdim))


one_for_zero = fused(formula("one_for_zero", lambda x: where(equal(x, 0), 1, x)))
_without_own = fused(
    formula(
        "prod_grad",
        lambda g, x, rest, zeros: (
            g * where(equal(x, 0), where(zeros > 1, 0, rest), where(zeros > 0, 0, rest / x))
        ),
    )
)


@operation(rules.prod)
def _PROD(result: Meta, x: Meta, dim: object, keepdim: bool) -> Plan:
    span = over(x, dim)

    def derivative(gradient: Tensor, _: object, input: Tensor) -> list[Tensor]:
        # An element's gradient is the product of the others, which a zero hides from a division.
        wide = widened(input)
        zeros = wide.eq(0).sum(span.dim, True).to(wide.dtype)
        rest = prod(one_for_zero(wide), span.dim, True)
        share = _without_own(widened(view_as(gradient, span.kept)), wide, rest, zeros)
        return [share.to(x.dtype)]

    def composed(input: Tensor) -> Tensor:
        y = widened(input)
        for axis in span.axes:
            running = doubling(arithmetic.mul, y, axis)
            y = running.narrow(axis, -1, 1) if y.shape[axis] else y.sum(axis, True) + 1
        return view_as(y, result.shape).to(x.dtype)

    kernel = x.backend.ordering.fold("prod", x.array_type, span.axes, result.array_type)
    return Plan(kernel, joint=Joint(derivative, (0,), composed))


@public
def prod(
    input: Tensor, dim: DimsLike | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The product over `dim`, or over everything. Bools and integers multiply to int64.

    `dtype` is as for `sum`.

    >>> gt.prod(gt.tensor([2, 3, 4])).item()
    24
    """
    if dtype is not None:
        return in_dtype(_PROD, input, (frozen(dim), keepdim), dtype)
    return apply(_PROD, (input,), (frozen(dim), keepdim))
