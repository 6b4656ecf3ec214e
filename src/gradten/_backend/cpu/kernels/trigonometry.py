"""The tangent, the hyperbolic functions and the inverses, by the methods of `elementary`."""

import math

from .elementary import (
    FRACTION_BITS,
    LN2,
    log1p,
    odd_function,
    polynomial,
    quarter_turns,
    scaled_exp,
    unless_far,
)
from .lanes import Lanes
from .polynomials import ASIN, ATAN
from .target import SINGLE

_SINH_TERMS = [1 / math.factorial(k) for k in range(3, 13 if SINGLE else 21, 2)]
# From here on, adding 1 to a square changes nothing.
_HUGE = 2.0 ** (FRACTION_BITS // 2 + 2)


def odd_series(x: Lanes, terms: list[float]) -> Lanes:
    """`x + x**3 * p(x**2)`, where `p` has these terms."""
    square = x * x
    return (polynomial(square, terms) * square).fma(x, x)


def tan(x: Lanes) -> Lanes:
    is_tiny = abs(x) < 1 / _HUGE
    sine, cosine, count = quarter_turns(is_tiny.select(x.like(0), x), 0)
    is_odd = (count & 1).is_set()
    near = is_tiny.select(x, is_odd.select(-cosine, sine) / is_odd.select(sine, cosine))
    return unless_far(x, near, lambda: x.intrinsic("sin") / x.intrinsic("cos"))


def _folded_arcsin(x: Lanes) -> tuple[Lanes, Lanes]:
    """Whether |x| > 1/2. If so half of acos(|x|), and else asin(|x|)."""
    is_far = abs(x) > 0.5
    square = is_far.select(abs(x).fma(-0.5, 0.5), x * x)
    root = is_far.select(square.intrinsic("sqrt"), abs(x))
    return is_far, (polynomial(square, ASIN) * square).fma(root, root)


def arcsin(x: Lanes) -> Lanes:
    def of_size(size: Lanes) -> Lanes:
        is_far, angle = _folded_arcsin(size)
        return is_far.select(angle.fma(-2, math.pi / 2), angle)

    return odd_function(x, of_size)


def arccos(x: Lanes) -> Lanes:
    is_far, angle = _folded_arcsin(x)
    far = (x < 0).select(angle.fma(-2, math.pi), angle * 2)
    return is_far.select(far, math.pi / 2 - angle.intrinsic("copysign", x))


def _positive_arctan(x: Lanes) -> Lanes:
    size = x.at_most(_HUGE**2)
    is_high, is_low = size > 1 + math.sqrt(2), size < math.sqrt(2) - 1
    above = is_high.select(size.like(-1), is_low.select(size, size - 1))
    below = is_high.select(size, is_low.select(size.like(1), size + 1))
    start = is_high.select(
        size.like(math.pi / 2), is_low.select(size.like(0), size.like(math.pi / 4))
    )
    return start + odd_series(above / below, ATAN)


def arctan(x: Lanes) -> Lanes:
    return odd_function(x, _positive_arctan)


def arctan2(y: Lanes, x: Lanes) -> Lanes:
    # Two zeros count as a slope of 0, and two infinities as a slope of 1.
    tie = x.equals(0).select(x.like(0), x.like(1))
    # Subnormals are slow to divide, so a tiny number is first scaled up.
    rise, run = ((abs(z) < 2.0**-64).select(x.like(2.0**60), x.like(1)) for z in (y, x))
    shift = (run.bits() - rise.bits() + x.like(1).bits()).reals()
    slope = (abs(y) * rise) / (abs(x) * run) * shift
    angle = arctan(abs(x).equals(abs(y)).select(tie, slope))
    is_left = x.like(1).intrinsic("copysign", x) < 0
    return is_left.select(math.pi - angle, angle).intrinsic("copysign", y)


def sinh(x: Lanes) -> Lanes:
    half = scaled_exp(abs(x), -1)
    far = (half - 0.25 / half).intrinsic("copysign", x)
    return (abs(x) < 1).select(odd_series(x, _SINH_TERMS), far)


def cosh(x: Lanes) -> Lanes:
    half = scaled_exp(abs(x), -1)
    return half + 0.25 / half


def _log_of_sum(x: Lanes, excess: Lanes) -> Lanes:
    """log(1 + `excess`), for a sum that tends to 2 x and so may have overflowed."""
    is_huge = x > _HUGE
    return log1p(is_huge.select(x - 1, excess)) + is_huge.select(x.like(LN2), x.like(0))


def arcsinh(x: Lanes) -> Lanes:
    def of_size(size: Lanes) -> Lanes:
        square = size * size
        return _log_of_sum(size, size + square / ((square + 1).intrinsic("sqrt") + 1))

    return odd_function(x, of_size)


def arccosh(x: Lanes) -> Lanes:
    excess = (x - 1) + ((x - 1) * (x + 1)).intrinsic("sqrt")
    return (x < 1).select(x.like(math.nan), _log_of_sum(x, excess))


def arctanh(x: Lanes) -> Lanes:
    return odd_function(x, lambda size: log1p(size * 2 / (1 - size)) * 0.5)
