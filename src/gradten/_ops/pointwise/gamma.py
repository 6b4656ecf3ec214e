"""The gamma function's relatives: its logarithm's derivatives, and the incomplete functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

from gradten._core.arguments import number
from gradten._core.batching import elementwise
from gradten._core.boundary import public
from gradten._core.checks import check_mixed
from gradten._core.dispatch import Derivative, Op, Plan, apply, operation
from gradten._core.storage import Meta
from gradten._core.type_aliases import Tensor, TensorT
from gradten._formulas.derivatives import primitive
from gradten._formulas.pointwise import gamma as formulas
from gradten._ops.compose import conform, fuse, widen
from gradten._ops.pointwise.exp_log import xlogy
from gradten._ops.pointwise.lowering import binary, formula_op
from gradten._ops.pointwise.scipy_special import Share, special_op
from gradten._ops.pointwise.where import where
from gradten._ops.recipes import pure
from gradten._rules.common.table import Rule
from gradten._rules.pointwise import gamma as rules

__all__ = ["digamma", "gammainc", "gammaincc", "mvlgamma", "polygamma", "zeta"]

_DIGAMMA = formula_op(rules.digamma, primitive("digamma"))


@public
def digamma(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The derivative of `lgamma`.

    >>> round(gt.digamma(gt.tensor(1.0)).item(), 4)
    -0.5772
    """
    return apply(_DIGAMMA, (input,), (), out)


_ZETA: Op = special_op(
    rules.zeta, "zeta", None, lambda g, s, q: g * -s * zeta(s + 1, q), cancels=False
)


@pure
def zeta(input: Tensor | float, other: Tensor | float) -> Tensor:
    """Hurwitz's zeta function: the sum over all `k >= 0` of `(k + other) ** -input`.

    Only `other` may have a gradient.

    >>> round(gt.special.zeta(2, gt.tensor(1.0)).item(), 4)
    1.6449
    """
    return binary(_ZETA, input, other)


@operation(Rule("polygamma", lambda input, n: input))
def _POLYGAMMA(result: Meta, x: Meta, n: int) -> Plan:
    def derivative(gradient: Tensor, input: Tensor) -> Tensor:
        slope: Tensor = apply(_POLYGAMMA, (widen(input),), (n + 1,))
        return (widen(gradient) * slope).to(x.dtype)

    kernel = x.backend.special("polygamma", [x.array_type], result.array_type, n)
    return Plan(kernel, Derivative(derivative, (0,)), batch=elementwise)


@pure
def polygamma(n: int, input: Tensor) -> Tensor:
    """The derivative of order `n` of `digamma`.

    >>> round(gt.polygamma(1, gt.tensor(1.0)).item(), 4)
    1.6449
    """
    check_mixed(rules.polygamma, input, number(n))
    return apply(_POLYGAMMA, (input,), (int(n),)) if n else digamma(input)


@pure
def mvlgamma(input: Tensor, p: int) -> Tensor:
    """The logarithm of the multivariate gamma function of dimension `p`, for `input > (p - 1) / 2`.

    >>> round(gt.mvlgamma(gt.tensor(2.0), 2).item(), 4)
    0.4516
    """
    result: Meta = check_mixed(rules.mvlgamma, input, number(p))
    x = widen(input)
    total = x.lgamma() + p * (p - 1) / 4 * math.log(math.pi)
    for step in range(1, p):
        total = total + (x - step / 2).lgamma()
    return conform(total, result)


@cache
def _fused_slope() -> Callable[..., Tensor]:
    return fuse(formulas.quantile_slope())


def quantile_slope(a: Tensor, log_x: Tensor) -> Tensor:
    """The slope in `a` of the logarithm of a gamma distribution's quantile `x`, in float64."""
    return _fused_slope()(a, log_x, digamma(a))


def _density(a: Tensor, x: Tensor) -> Tensor:
    return (xlogy(a - 1, x) - x - a.lgamma()).exp()


def _slope_in_concentration(a: Tensor, x: Tensor) -> Tensor:
    is_end = (x == 0) | (x == math.inf)
    x = where(is_end, 1, x)
    return where(is_end, 0, -quantile_slope(a, x.log()) * x * _density(a, x))


def _shares(sign: int) -> tuple[Share, Share]:
    def of_concentration(g: Tensor, a: Tensor, x: Tensor) -> Tensor:
        return g * sign * _slope_in_concentration(a, x)

    def of_bound(g: Tensor, a: Tensor, x: Tensor) -> Tensor:
        return g * sign * _density(a, x)

    return of_concentration, of_bound


_LOWER = special_op(rules.gammainc, "gammainc", *_shares(1))
_UPPER = special_op(rules.gammaincc, "gammaincc", *_shares(-1))


@pure
def gammainc(input: Tensor | float, other: Tensor | float) -> Tensor:
    """The probability that a gamma variable of the concentration `input` is below `other`.

    This is the regularised lower incomplete gamma function. Both operands get gradients.

    >>> round(gt.special.gammainc(1, gt.tensor(1.0)).item(), 4)
    0.6321
    """
    return binary(_LOWER, input, other)


@pure
def gammaincc(input: Tensor | float, other: Tensor | float) -> Tensor:
    """`1 - gammainc(input, other)`, accurate in the right tail.

    >>> round(gt.special.gammaincc(1, gt.tensor(1.0)).item(), 4)
    0.3679
    """
    return binary(_UPPER, input, other)


@public
def _polygamma_method(input: Tensor, n: int) -> Tensor:
    """The derivative of order `n` of `digamma`."""
    return polygamma(n, input)


class Methods:
    __slots__ = ()

    digamma = digamma
    mvlgamma = mvlgamma
    polygamma = _polygamma_method
