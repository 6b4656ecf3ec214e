"""Powers and remainders of vectors, which need products of more than the usual precision."""

import math

from .elementary import (
    BIAS,
    FRACTION_BITS,
    LN2,
    LN2_HIGH,
    LN2_LOW,
    ROUNDER,
    log_at_ends,
    polynomial,
    split_exponent,
    times_power_of_two,
)
from .lanes import Lanes
from .target import FUSES, SINGLE

_ATANH_TERMS = [2 / k for k in range(3, 13 if SINGLE else 25, 2)]
_EXP_TERMS = [1 / math.factorial(k) for k in range(2, 9 if SINGLE else 15)]


def _halves(x: Lanes) -> tuple[Lanes, Lanes]:
    """Veltkamp's split, into two parts whose products are exact."""
    scaled = x * (2.0 ** (FRACTION_BITS // 2 + 1) + 1)
    high = scaled - (scaled - x)
    return high, x - high


def minus_product(x: Lanes, a: Lanes, b: Lanes) -> Lanes:
    """`x - a * b` for an `x` near the product, whose last digits are not rounded away."""
    if FUSES:
        return (-a).fma(b, x)
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    lost = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    return (x - product) - lost


def _long_log(x: Lanes) -> tuple[Lanes, Lanes]:
    """log(x), and what its rounding lost."""
    n, f = split_exponent(x)
    s = f / (f + 2)
    square, whole = s * s, n * LN2_HIGH
    # Twice the error of `s`, times the slope of atanh.
    error = minus_product(f - s * 2, s, f) * (1 - s + square)
    rest = (polynomial(square, _ATANH_TERMS) * square).fma(s, n.fma(LN2_LOW, error))
    first = whole + s * 2
    rest = rest + (whole - first + s * 2)
    high = first + rest
    return log_at_ends(x, high), rest - (high - first)


def long_exp(high: Lanes, low: Lanes) -> Lanes:
    """exp(high + low) for a tiny `low`. A result that is a float comes out exactly."""
    x = high.at_least(-2 * BIAS * LN2).at_most((BIAS + 2) * LN2)
    rounded = x.fma(1 / LN2, ROUNDER + 2 * BIAS)
    n = rounded - (ROUNDER + 2 * BIAS)
    head, tail = n.fma(-LN2_HIGH, x), n.fma(-LN2_LOW, x.equals(high).select(low, x.like(0)))
    r, first = head + tail, head + 1
    rest = polynomial(r, _EXP_TERMS).fma(r * r, tail) + (1 - first + head)
    return times_power_of_two(first + rest, rounded.bits())


def power(x: Lanes, y: Lanes) -> Lanes:
    high, low = _long_log(abs(x))
    product = y * high
    size = long_exp(product, y * low - minus_product(product, y, high))
    size = (abs(x).equals(1) & y.equals(y)).select(x.like(1), size)
    is_whole, half = y.intrinsic("trunc").equals(y), y * 0.5
    is_odd = is_whole & ~half.intrinsic("trunc").equals(half)
    result = is_odd.select(size.intrinsic("copysign", x), size)
    result = ((x < 0) & (x > -math.inf) & ~is_whole).select(x.like(math.nan), result)
    return (y.equals(0) | x.equals(1)).select(x.like(1), result)


def _reduce(size: Lanes, unit: Lanes) -> Lanes:
    """The exact remainder, if the quotient is small enough to be found exactly."""
    rest = minus_product(size, (size / unit).intrinsic("trunc"), unit)
    return (size < unit).select(size, (rest < 0).select(rest + unit, rest))


def fmod(a: Lanes, b: Lanes) -> Lanes:
    """The result is exact. A huge quotient is taken off in parts, as in long division."""
    if not FUSES:
        return a % b
    unit, most = abs(b), 2.0 ** (FRACTION_BITS - 2)
    # Where `unit` is 0 or NaN, nothing counts as huge, and neither does a subnormal.
    bound = (unit > 0).select((unit * (2 * most)).at_least(2.0 ** (1 - BIAS)), a.like(math.inf))

    def is_huge(size: Lanes) -> Lanes:
        return (size > bound) & (size < math.inf)

    def shortened() -> Lanes:
        digits = split_exponent(unit)[1] + 1
        inverse, exponent_bits = (most / 2) / digits, a.like(math.inf).bits()

        def shorten(size: Lanes) -> Lanes:
            leading = size.bits() & exponent_bits
            multiple = digits * (2 / most) * leading.reals()
            times = (size.bits() - leading + a.like(1).bits()).reals() * inverse
            rest = minus_product(size, times.intrinsic("rint"), multiple)
            return is_huge(size).select((rest < 0).select(rest + multiple, rest), size)

        return abs(a).repeat_while(is_huge, shorten)

    return _reduce(is_huge(abs(a)).select_lazily(shortened, abs(a)), unit).intrinsic("copysign", a)


def _is_across(rest: Lanes, b: Lanes) -> Lanes:
    return ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))


def remainder(a: Lanes, b: Lanes) -> Lanes:
    rest = fmod(a, b)
    return _is_across(rest, b).select(rest + b, rest).intrinsic("copysign", b)


def floor_divide(a: Lanes, b: Lanes) -> Lanes:
    # The remainder is lost in the rounding of a huge quotient.
    is_huge = (abs(a) > abs(b) * 2.0 ** (FRACTION_BITS + 4)) & (abs(a) < math.inf)
    rest = b.equals(0).select(a.like(0), fmod(is_huge.select(a.like(0), a), b))
    nearly = (a - rest) / b - _is_across(rest, b).select(a.like(1), a.like(0))
    below = nearly.intrinsic("floor")
    whole = (nearly - below > 0.5).select(below + 1, below)
    return whole.intrinsic("copysign", a.like(1).intrinsic("copysign", a) * b)
