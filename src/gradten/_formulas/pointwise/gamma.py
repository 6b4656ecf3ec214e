"""Formulas for the operations in `_ops/pointwise/gamma.py`."""

import math
from functools import cache

from gradten._formulas.expr import (
    Constant,
    Expr,
    absolute,
    exp,
    expm1,
    log,
    maximum,
    minimum,
    sqrt,
    where,
)
from gradten._formulas.formula import Formula, formula

# Up to this `x`, so many terms of the series give all digits of a float64.
_SERIES_LIMIT, _TERMS = 3, 26
# The integral is cut off where its integrand has fallen by this power of e.
_DECAY, _NODES = 30, 24


def _legendre_nodes(count: int) -> list[tuple[float, float]]:
    """The points and weights of Gauss's rule for integrals from 0 to 1, by Newton's method."""
    nodes = []
    for index in range(count):
        x = math.cos(math.pi * (index + 0.75) / (count + 0.5))
        for _ in range(6):
            before, value = 1.0, x
            for n in range(2, count + 1):
                before, value = value, ((2 * n - 1) * x * value - (n - 1) * before) / n
            slope = count * (x * value - before) / (x * x - 1)
            x -= value / slope
        nodes.append(((1 + x) / 2, 1 / ((1 - x * x) * slope * slope)))
    return nodes


def _by_series(a: Expr, log_x: Expr, digamma: Expr) -> Expr:
    """The sum over `k` of `x^k / (a (a + 1) ... (a + k)) * (digamma(a + k + 1) - log(x))`."""
    x, term = exp(log_x), 1 / a
    gap = digamma + term - log_x
    total = term * gap
    for k in range(1, _TERMS):
        step = 1 / (a + k)
        term, gap = term * x * step, gap + step
        total = total + term * gap
    return total


def _by_integral(a: Expr, log_x: Expr, digamma: Expr) -> Expr:
    """The integral over the nearer tail, in terms of the distance `s` from `log(x)`."""
    x = exp(log_x)
    side, c = where(x < a, -1, 1), _DECAY / x
    above = minimum(sqrt(2 * c), log(2 + 3 * c))
    below = (c + sqrt(c * (c + 8))) / 2
    end = minimum(where(x < a, below, above), _DECAY / maximum(absolute(x - a), 1e-3))
    reach, gap = side * end, log_x - digamma
    total: Expr = Constant(0)
    for point, weight in _legendre_nodes(_NODES):
        s = reach * point
        total = total + weight * (s + gap) * exp(a * s - x * expm1(s))
    return total * reach


@cache
def quantile_slope() -> Formula:
    """How the logarithm of a gamma distribution's quantile `x` moves with the concentration `a`.

    That is minus the slope of the distribution function in `a`, over `x` times the density. Both
    ways to compute it cancel the density, so neither underflows in the tails.
    """
    return formula(
        "gamma_quantile_slope",
        lambda a, log_x, digamma: where(
            log_x <= math.log(_SERIES_LIMIT),
            _by_series(a, log_x, digamma),
            _by_integral(a, log_x, digamma),
        ),
    )
