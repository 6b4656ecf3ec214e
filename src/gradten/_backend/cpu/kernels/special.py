"""Functions of `scipy.special` on vectors, from the tables in `polynomials`.

The error is a few units in the last place. For a negative argument of `gammaln` or `digamma` that
holds of the terms, whose sum may cancel.
"""

import math

from .elementary import exp, log, log1p, polynomial, softsign
from .lanes import Lanes
from .polynomials import (
    BESSEL_0,
    BESSEL_1,
    DIGAMMA,
    DIGAMMA_ROOT,
    DIGAMMA_ROOT_REST,
    ERFCX,
    ERFINV,
    ERFINV_FAR,
    ERFINV_TAIL,
    LOG_GAMMA,
    SINE_OF_TURNS,
)
from .powers import long_exp, minus_product
from .target import SINGLE
from .trigonometry import odd_series

# The Bernoulli numbers of the asymptotic series, which start where the tables end.
_BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510]
_BERNOULLI = _BERNOULLI[:3] if SINGLE else _BERNOULLI
_STIRLING = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
_DIGAMMA_SERIES = [b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)]
_SERIES_FROM = 9
# The root of digamma in two parts. The first is a float32.
_ROOT_HIGH = round(DIGAMMA_ROOT * 2**23) / 2**23
_ROOT_LOW = DIGAMMA_ROOT - _ROOT_HIGH + DIGAMMA_ROOT_REST


def _long_polynomial(x: Lanes, terms: list[float]) -> Lanes:
    """The even and the odd terms apart, which the processor can compute at the same time."""
    return polynomial(x * x, terms[1::2]).fma(x, polynomial(x * x, terms[::2]))


def _positive_erfcx(x: Lanes) -> Lanes:
    inverse = 1 / (x + 3)
    return _long_polynomial(inverse.fma(-6, 1), ERFCX) * inverse


def _exp_of_square(x: Lanes, factor: float) -> Lanes:
    """exp(`factor` x**2), for a factor that is a power of two."""
    square = x * x
    return long_exp(square * factor, minus_product(square, x, x) * -factor)


def erfc(x: Lanes) -> Lanes:
    tail = _positive_erfcx(abs(x)) * _exp_of_square(x, -1)
    return (x < 0).select(2 - tail, tail)


def erfcx(x: Lanes) -> Lanes:
    right = _positive_erfcx(abs(x))
    return (x < 0).select_lazily(lambda: _exp_of_square(x, 1) * 2 - right, right)


def log_ndtr(x: Lanes) -> Lanes:
    scaled = _positive_erfcx(abs(x) * math.sqrt(0.5)) * 0.5
    return (x < 0).select(log(scaled) - x * 0.5 * x, log1p(-scaled * _exp_of_square(x, -0.5)))


def _erfinv_over_x(w: Lanes, reaches_far: bool) -> Lanes:
    """erfinv(x) / x, from `w = -log(1 - x**2)`."""

    def tail() -> Lanes:
        near = _long_polynomial(log(w) - 2.75, ERFINV_TAIL)
        if not reaches_far:
            return near
        return (w > 40).select(_long_polynomial(log(w) - 5, ERFINV_FAR) * w.intrinsic("sqrt"), near)

    is_end = w.equals(math.inf)
    middle = is_end.select(w, _long_polynomial(w - 3, ERFINV))
    return ((w > 6.25) & ~is_end).select_lazily(tail, middle)


def erfinv(x: Lanes) -> Lanes:
    return x * _erfinv_over_x(-log((1 - x) * (x + 1)), False)


def ndtri(p: Lanes) -> Lanes:
    # Subnormals are slow to multiply, and change neither `1 - p` nor `2 * p - 1`.
    q = p.at_least(2.0**-60)
    w = -log(q.equals(p).select(q * (1 - q), p)) - math.log(4)
    return q.fma(2, -1) * math.sqrt(2) * _erfinv_over_x(w, True)


def _gamma_variable(x: Lanes) -> Lanes:
    """1 / x where the series apply. Else the tables' variable, for x + 1 if x is below 1."""
    is_large, moved = x > _SERIES_FROM, (x < 1).select(x + 1, x)
    return is_large.select(x.like(1), moved - 3) / is_large.select(x, moved + 3)


def gammaln(x: Lanes) -> Lanes:
    size = abs(x)
    t, logarithm, is_small = _gamma_variable(size), log(size), size < 1
    table = (
        (size - 1)
        * is_small.select(size.at_least(2.0**-60), size - 2)
        * _long_polynomial(t, LOG_GAMMA)
    )
    series = polynomial(t * t, _STIRLING).fma(t, (math.log(2 * math.pi) - 1) / 2)
    large = (size - 0.5).fma(logarithm - 1, series)
    # Adding 0 turns the product's -0 at 1 into 0.
    right = (size > _SERIES_FROM).select(large, is_small.select(table - logarithm, table + 0))

    def reflected() -> Lanes:
        sine = odd_series(abs(x - x.intrinsic("rint")), SINE_OF_TURNS)
        rest = is_small.select(table, right + logarithm)
        return sine.equals(0).select(x.like(math.inf), -log(sine) - rest)

    return ((x < 0) & (x > -math.inf)).select_lazily(reflected, right)


def digamma(x: Lanes) -> Lanes:
    size = abs(x)
    t, is_small = _gamma_variable(size), size < 1
    gap = size - is_small.select(x.like(_ROOT_HIGH - 1), x.like(_ROOT_HIGH)) - _ROOT_LOW
    large = log(size) - t * polynomial(t * t, _DIGAMMA_SERIES).fma(t, 0.5)
    # This is digamma(size + 1) if `is_small`, and else digamma(size).
    moved = (size > _SERIES_FROM).select(large, gap * _long_polynomial(t, DIGAMMA))

    def reflected() -> Lanes:
        turns = x - x.intrinsic("rint")
        sine, cosine = (odd_series(r, SINE_OF_TURNS) for r in (turns, 0.5 - abs(turns)))
        value = is_small.select(moved, moved - inverse) - cosine * math.pi / sine
        return turns.equals(0).select(x.like(math.nan), value)

    inverse = 1 / x
    return (x < 0).select_lazily(reflected, is_small.select(moved - inverse, moved))


def _scaled_bessel(x: Lanes, terms: list[float]) -> Lanes:
    inverse = 1 / (abs(x) + 6)
    return _long_polynomial(inverse.fma(-12, 1), terms) * inverse.intrinsic("sqrt")


def i0e(x: Lanes) -> Lanes:
    return x.equals(0).select(x.like(1), _scaled_bessel(x, BESSEL_0))


def i1e(x: Lanes) -> Lanes:
    bounded = x.at_least(-(2.0**60)).at_most(2.0**60)
    return softsign(bounded) * _scaled_bessel(x, BESSEL_1)


def i0(x: Lanes) -> Lanes:
    return i0e(x) * exp(abs(x))


def i1(x: Lanes) -> Lanes:
    return i1e(x) * exp(abs(x))
