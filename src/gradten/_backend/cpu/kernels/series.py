"""The zeta, polygamma and incomplete gamma functions on vectors of float64.

Each series has a fixed number of terms, so that no argument is slower than another.
"""

import math
from collections.abc import Callable

from gradten._backend.cpu.special import MOST_CONCENTRATION

from .elementary import exp, log, polynomial
from .lanes import Lanes
from .polynomials import SINE_OF_TURNS
from .special import gammaln
from .trigonometry import odd_series

_BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798]
# The weights of the derivatives in the formula of Euler and Maclaurin.
_WEIGHTS = [b / math.factorial(2 * k) for k, b in enumerate(_BERNOULLI, 1)]
# So many terms are added one by one, before that formula takes the rest.
_ZETA_TERMS, _POLYGAMMA_TERMS = 5, 10
_LOWER_TERMS, _UPPER_TERMS = 76, 32
# Below this concentration, the logarithm of the lower function is proportional to it.
_LEAST_CONCENTRATION = 2.0**-23


def _raised(x: Lanes, exponent: int) -> Lanes:
    if exponent == 1:
        return x
    root = _raised(x * x, exponent // 2)
    return root * x if exponent % 2 else root


def _cotangent_terms(order: int) -> list[float]:
    """A derivative of `pi * cot(pi * x)`, as a polynomial in the cotangent."""
    terms = [0, math.pi]
    for _ in range(order):
        slope = [0, 0, *[-math.pi * k * term for k, term in enumerate(terms)][1:], 0, 0]
        terms = [slope[k] + slope[k + 2] for k in range(len(terms) + 1)]
    return terms


def polygamma_of_order(order: int) -> Callable[[Lanes], Lanes]:
    s, sign = order + 1, (-1) ** (order + 1)
    terms = [w * math.prod(range(s, s + 2 * k + 1)) for k, w in enumerate(_WEIGHTS)]

    def polygamma(x: Lanes) -> Lanes:
        q = (x < 0).select(1 - x, abs(x)).at_least(2.0**-1000)
        t = 1 / (q + _POLYGAMMA_TERMS)
        total = _raised(t, order) * polynomial(t * t, terms).fma(t, 0.5).fma(t, 1 / order)
        for k in reversed(range(_POLYGAMMA_TERMS)):
            total = total + _raised(1 / (q + k), s)
        right = total * (sign * math.factorial(order))

        def reflected() -> Lanes:
            turns = x - x.intrinsic("rint")
            sine, cosine = (odd_series(r, SINE_OF_TURNS) for r in (turns, 0.5 - abs(turns)))
            value = right * -sign - polynomial(cosine / sine, _cotangent_terms(order))
            return x.intrinsic("rint").equals(x).select(x.like(sign * math.inf), value)

        return (x < 0).select_lazily(reflected, right)

    return polygamma


def zeta(s: Lanes, q: Lanes) -> Lanes:
    """To the digits of a float32, unless `s` is infinite, or `s` is whole and `q` is negative."""
    far = q + _ZETA_TERMS
    # For a larger exponent, the tail is too small to count.
    t, bounded, tail = 1 / far, s.at_most(200), s.like(_WEIGHTS[6])
    for k in reversed(range(6)):
        tail = ((bounded + (2 * k + 1)) * (bounded + (2 * k + 2)) * t * t).fma(tail, _WEIGHTS[k])
    total = exp((1 - s) * log(far)) * (tail * bounded).fma(t, 0.5).fma(t, 1 / (s - 1))
    for k in reversed(range(_ZETA_TERMS)):
        total = total + exp(-s * log(q + k))
    infinite, undefined = s.like(math.inf), s.like(math.nan)
    total = ((q <= 0) & q.intrinsic("rint").equals(q)).select(infinite, total)
    return s.equals(1).select(infinite, (s < 1).select(undefined, total))


def _incomplete_gamma(a: Lanes, x: Lanes, is_upper: bool) -> Lanes:
    """To the digits of a float32, unless `a` is finite and above `MOST_CONCENTRATION`.

    A series gives the lower function for a small `x`, and a continued fraction the upper function
    for a large one. Both keep a numerator and a denominator, so that no step divides.
    """
    c, y = a.at_least(_LEAST_CONCENTRATION).at_most(MOST_CONCENTRATION), x.at_most(1000)
    factor = exp(c.fma(log(y), -y) - gammaln(c + 1))
    above = below = c.like(1)
    for k in range(_LOWER_TERMS, 0, -1):
        below = below * (c + k)
        above = above.fma(y, below)
    gap = y - c
    top, bottom = gap + (2 * _UPPER_TERMS + 1), c.like(1)
    for k in range(_UPPER_TERMS, 0, -1):
        top, bottom = top.fma(gap + (2 * k - 1), bottom * c.fma(k, -k * k)), top
    is_near = gap < 1.5
    part = factor * is_near.select(above, c * bottom) / is_near.select(below, top)
    one, zero = c.like(1), c.like(0)
    share, upper = (a * (1 / _LEAST_CONCENTRATION)).at_most(1), is_near.select(1 - part, part)
    upper = upper * share * (upper * (1 - share)).fma(0.5, 1)
    value = upper if is_upper else (is_near & share.equals(1)).select(part, 1 - upper)
    is_whole, is_nothing = x.equals(math.inf) | a.equals(0), x.equals(0) | a.equals(math.inf)
    value = is_whole.select(zero if is_upper else one, value)
    value = is_nothing.select(one if is_upper else zero, value)
    is_defined = (zero <= a) & (zero <= x) & ~(a.equals(x) & is_whole)
    return is_defined.select(value, c.like(math.nan))


def gammainc(a: Lanes, x: Lanes) -> Lanes:
    return _incomplete_gamma(a, x, False)


def gammaincc(a: Lanes, x: Lanes) -> Lanes:
    return _incomplete_gamma(a, x, True)
