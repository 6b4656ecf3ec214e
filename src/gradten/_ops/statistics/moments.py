"""Variance, products and the logarithm of a sum of exponentials."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from gradten._core.arguments import as_float, frozen, number
from gradten._core.boundary import public
from gradten._core.dispatch import Joint, Plan, apply, apply_several, check, operation
from gradten._core.storage import Meta
from gradten._formulas.expr import absolute, equal, exp, log, where
from gradten._formulas.formula import formula
from gradten._ops.movement import view_as
from gradten._ops.reductions import in_dtype
from gradten._ops.statistics.extremes import amax
from gradten._ops.statistics.multiplying import guarded, plain_product, product_of_others, times
from gradten._ops.statistics.reducing import Over, fused, over, reduction, widened
from gradten._ops.statistics.running import doubling
from gradten._ops.statistics.spread import around_mean
from gradten._rules import statistics as rules
from gradten._spec import dtypes

if TYPE_CHECKING:
    from gradten._spec.dtypes import DType
    from gradten._tensor.type_aliases import DimsLike, Tensor

_scaled_distance = fused(
    formula("var_grad", lambda g, x, centre, residual: g * (x - centre - residual))
)
_scaled_direction = fused(
    formula(
        "std_grad",
        lambda g, x, centre, residual, y: where(equal(y, 0), 0, g * ((x - centre - residual) / y)),
    )
)


def _freedom(span: Over, correction: float | None, unbiased: bool | None) -> float:
    lost = float(unbiased is not False) if correction is None else as_float(correction)
    return max(span.terms - lost, 0.0)


def _moments(root: bool, x: Tensor, span: Over, *options: bool | None) -> list[Tensor]:
    centre, residual, spread = around_mean(x, span, _freedom(span, *options), root)
    return [spread, centre, residual]


def _variance_gradient(
    g: Tensor, x: Tensor, centre: Tensor, residual: Tensor, span: Over, *options: bool | None
) -> Tensor:
    return _scaled_distance(g / (_freedom(span, *options) / 2), x, centre, residual)


def _deviation_gradient(
    g: Tensor, x: Tensor, y: Tensor, centre: Tensor, residual: Tensor, span: Over, *options: Any
) -> Tensor:
    return _scaled_direction(g / _freedom(span, *options), x, centre, residual, y)


_VAR = reduction(
    rules.var, partial(_moments, False), _variance_gradient, statistics=2, needs_result=False
)
_STD = reduction(rules.std, partial(_moments, True), _deviation_gradient, statistics=2)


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
    return apply_several(_VAR, (input,), (frozen(dim), keepdim, number(correction), unbiased))[0]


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
    return apply_several(_STD, (input,), (frozen(dim), keepdim, number(correction), unbiased))[0]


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
    return apply_several(_VAR, (input,), options)[0], input.mean(dim, keepdim)


_finite_or_zero = fused(formula("finite", lambda x: where(absolute(x) < math.inf, x, 0)))
_shifted_exp = fused(formula("logsumexp_terms", lambda x, shift: exp(x - shift)))
_shifted_log = fused(formula("logsumexp", lambda total, shift: log(total) + shift))
_weighted_exp = fused(formula("logsumexp_grad", lambda g, x, shift: g * exp(x - shift)))
_per_total = fused(
    formula("logsumexp_share", lambda g, total: g / where(equal(total, 0), 1, total))
)


def _log_of_sum(x: Tensor, span: Over) -> list[Tensor]:
    shift = _finite_or_zero(amax(x, span.dim, True)) if span.terms else x.sum(span.dim, True)
    total = _shifted_exp(x, shift).sum(span.dim, True)
    return [_shifted_log(total, shift), shift, total]


def _log_of_sum_gradient(g: Tensor, x: Tensor, shift: Tensor, total: Tensor, _: Over) -> Tensor:
    """It does not use the result, which is rounded too coarsely far from the origin."""
    return _weighted_exp(_per_total(g, total), x, shift)


_LOGSUMEXP = reduction(
    rules.logsumexp, _log_of_sum, _log_of_sum_gradient, statistics=2, needs_result=False
)


@public
def logsumexp(input: Tensor, dim: DimsLike, keepdim: bool = False) -> Tensor:
    """`log(sum(exp(x)))` over `dim`, without the overflow. A term of `-inf` has the gradient 0.

    >>> gt.logsumexp(gt.tensor([1000.0, 0.0]), 0).item()
    1000.0
    """
    return apply_several(_LOGSUMEXP, (input,), (frozen(dim), keepdim))[0]


@operation(rules.prod)
def _PROD(result: Meta, x: Meta, dim: object, keepdim: bool) -> Plan:
    span = over(x, dim)

    def derivative(gradient: Tensor, _: object, input: Tensor) -> list[Tensor]:
        others = product_of_others(widened(input), span)
        return [times(others, widened(view_as(gradient, span.kept))).to(x.dtype)]

    def composed(input: Tensor) -> Tensor:
        y = input.to(dtypes.float64)
        for axis in span.axes:
            running = doubling(times, y, axis)
            y = running.narrow(axis, -1, 1) if y.shape[axis] else y.sum(axis, True) + 1
        return view_as(y, result.shape).to(x.dtype)

    plain = x.backend.ordering.fold("prod", x.array_type, span.axes, result.array_type)
    multiply = partial(plain_product, span=span)
    kernel = guarded(plain, result, x, multiply, lambda terms: terms.sum(span.dim, True))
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
