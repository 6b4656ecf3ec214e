"""The gamma function's relatives: its logarithm's derivatives, and the incomplete functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

from gradten._core.arguments import number
from gradten._core.boundary import public
from gradten._core.checks import check_mixed
from gradten._core.dispatch import apply
from gradten._core.storage import Meta
from gradten._core.type_aliases import Tensor, TensorT
from gradten._formulas.derivatives import primitive
from gradten._formulas.pointwise import gamma as formulas
from gradten._ops.compose import conform, fuse, widen
from gradten._ops.pointwise.exp_log import xlogy
from gradten._ops.pointwise.lowering import formula_op
from gradten._ops.pointwise.scipy_special import Slope, as_float64, in_float64, special_function
from gradten._ops.pointwise.where import where
from gradten._ops.recipes import pure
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


def _zeta_slope(y: Tensor, s: Tensor, q: Tensor) -> Tensor:
    return -s * _zeta(s + 1, q)


_zeta = special_function("zeta", None, _zeta_slope)


@pure
def zeta(input: Tensor | float, other: Tensor | float) -> Tensor:
    """Hurwitz's zeta function: the sum over all `k >= 0` of `(k + other) ** -input`.

    Only `other` may have a gradient.

    >>> round(gt.special.zeta(2, gt.tensor(1.0)).item(), 4)
    1.6449
    """
    return in_float64(rules.zeta, _zeta, input, other)


@pure
def polygamma(n: int, input: Tensor) -> Tensor:
    """The derivative of order `n` of `digamma`.

    >>> round(gt.polygamma(1, gt.tensor(1.0)).item(), 4)
    1.6449
    """
    result: Meta = check_mixed(rules.polygamma, input, number(n))
    if n == 0:
        return digamma(input)
    x = as_float64(input)
    factor = (-1) ** (n + 1) * math.factorial(n)
    return conform(_zeta(x.new_full((), n + 1), x) * factor, result)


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


def _slopes(sign: int) -> tuple[Slope, Slope]:
    def in_concentration(y: Tensor, a: Tensor, x: Tensor) -> Tensor:
        return sign * _slope_in_concentration(a, x)

    def in_bound(y: Tensor, a: Tensor, x: Tensor) -> Tensor:
        return sign * _density(a, x)

    return in_concentration, in_bound


_lower = special_function("gammainc", *_slopes(1))
_upper = special_function("gammaincc", *_slopes(-1))


@pure
def gammainc(input: Tensor | float, other: Tensor | float) -> Tensor:
    """The probability that a gamma variable of the concentration `input` is below `other`.

    This is the regularised lower incomplete gamma function. Both operands get gradients.

    >>> round(gt.special.gammainc(1, gt.tensor(1.0)).item(), 4)
    0.6321
    """
    return in_float64(rules.gammainc, _lower, input, other)


@pure
def gammaincc(input: Tensor | float, other: Tensor | float) -> Tensor:
    """`1 - gammainc(input, other)`, accurate in the right tail.

    >>> round(gt.special.gammaincc(1, gt.tensor(1.0)).item(), 4)
    0.3679
    """
    return in_float64(rules.gammaincc, _upper, input, other)


@public
def _polygamma_method(input: Tensor, n: int) -> Tensor:
    """The derivative of order `n` of `digamma`."""
    return polygamma(n, input)


class Methods:
    __slots__ = ()

    digamma = digamma
    mvlgamma = mvlgamma
    polygamma = _polygamma_method
