"""Elementary functions on vectors, within a few units in the last place.

The C library's versions take one number at a time. Each function here reduces its argument to a
small range, and evaluates a polynomial there. The results agree with the C library at NaN, the
infinities, signed zeros and subnormals. The only branch hands a huge angle to the C library.

A kernel can call those that are marked `lanes_function`. Such a function can call any of them.
"""

import math
from collections.abc import Callable, Sequence

from .lanes import Lanes, lanes_function
from .target import ITEMSIZE, SINGLE

FRACTION_BITS = 23 if SINGLE else 52
BIAS = 127 if SINGLE else 1023
LN2 = math.log(2)
# ln 2 in two parts. The first is short enough that its product with any exponent is exact.
LN2_HIGH = 0.693145751953125
LN2_LOW = 1.4286068203094173e-06
_TINY = 2.0**-30
_LOG10_2_HIGH = 0.301025390625
_LOG10_2_LOW = 4.605038981195214e-06
# Adding this rounds a float to an integer, which can then be read from the sum's lowest bits.
ROUNDER = 1.5 * 2.0**FRACTION_BITS
_EXP_TERMS = [1 / math.factorial(k) for k in range(8 if SINGLE else 14)]
_ATANH_TERMS = [2 / k for k in range(3, 11 if SINGLE else 23, 2)]
# pi / 2 in three parts. The first two have 33 bits, so below `_TURNS_LIMIT` their products with a
# number of quarter turns are exact in float64.
_HALF_PI = [1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21]
_TURNS_LIMIT = 2.0**20
_SIN_TERMS = [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 5 if SINGLE else 9)]
_COS_TERMS = [(-1) ** k / math.factorial(2 * k) for k in range(6 if SINGLE else 9)]

# log(erfc(x)) / x up to `_ERF_LIMIT`, where erf rounds to 1. The polynomials minimise the largest
# relative error of erf (Lawson's iteration, at 70 digits), to 4e-8 and 2e-16.
_ERF_LIMIT = 4.25 if SINGLE else 6.25
# fmt: off
_ERF_TERMS = [
    -1.1283792070741063, -0.6366164950468599, -0.1028144264371615, 0.01932176390711848,
    -0.00020578173191295384, -0.0012517022543167484, 0.00038098652803697947,
    -4.0706272351529986e-05,
] if SINGLE else [
    -1.1283791670955123, -0.6366197723676529, -0.10277260329768037, 0.01912844690938304,
    0.00020919586357699883, -0.0016962150492440622, 0.0005901681004768079,
    -2.602528801158117e-05, -6.412223810500508e-05, 2.9023087207555972e-05,
    -2.3850863300520184e-06, -3.999687989594539e-06, 2.790075536907061e-06,
    -1.0883848105719152e-06, 2.945043152922953e-07, -5.6923504664189975e-08,
    7.49342264538726e-09, -5.48375218215926e-10, -5.0564578296843396e-12,
    5.612822558369997e-12, -5.260636881909166e-13, 1.769138822446475e-14,
]
# Two more such polynomials, for float32 alone. The first is log2(erfc(x) / 2), to an absolute error
# of 4e-8 in erfc(x) / 2. The second is 2**x for |x| <= 1/2, to a relative error of 9e-8.
_TAIL_TERMS = [
    -1.0, -1.6279137320230377, -0.9183286426587997, -0.14896367513659164, 0.029452527405993377,
    -0.002302251297103608, -0.00046156629720585097, 0.00010021981507065494,
]
_EXP2_TERMS = [
    1.0, 0.6931469775961245, 0.24022242079156778, 0.055507337441692235, 0.009671513047497962,
    0.0013264728377449739,
]
# fmt: on


def polynomial(x: Lanes, terms: Sequence[float]) -> Lanes:
    result = x.like(terms[-1])
    for term in reversed(terms[:-1]):
        result = result.fma(x, term)
    return result


def _split_polynomial(x: Lanes, terms: Sequence[float]) -> Lanes:
    """`polynomial` in two halves, which the processor can compute at the same time."""
    square = x * x
    return polynomial(x, terms[4:]).fma(square * square, polynomial(x, terms[:4]))


def _divide_by_ln2(x: Lanes, offset: int) -> tuple[Lanes, Lanes]:
    """Write x as n ln 2 + r. Gives r, and integers whose lowest bits are n + `offset`."""
    rounded = x.fma(1 / LN2, ROUNDER + offset)
    n = rounded - (ROUNDER + offset)
    return n.fma(-LN2_LOW, n.fma(-LN2_HIGH, x)), rounded.bits()


def _power_of_two(biased: Lanes) -> Lanes:
    return (biased << FRACTION_BITS).reals()


def odd_function(x: Lanes, of_size: Callable[[Lanes], Lanes]) -> Lanes:
    """An odd function that is x itself near 0, where this spares it slow products of subnormals."""
    value = of_size(abs(x).at_least(_TINY)).intrinsic("copysign", x)
    return (abs(x) < _TINY).select(x, value)


def over_moderate(x: Lanes, divisor: Callable[[Lanes], Lanes], at_zero: float) -> Lanes:
    """`x / divisor(x)`, for a divisor that is `at_zero` near 0. Subnormals are slow to divide."""
    usual = abs(x).at_least(_TINY**2).intrinsic("copysign", x)
    return (abs(x) < _TINY**2).select(x * (1 / at_zero), usual / divisor(usual))


def odds(x: Lanes) -> Lanes:
    return over_moderate(x, lambda x: 1 - x, 1)


def over_variance(x: Lanes, p: Lanes) -> Lanes:
    """`x / (p * (1 - p))`, where a tiny `p` is scaled up for the division."""
    scale = (abs(p) < 2.0**-100).select(p.like(2.0**64), p.like(1))
    return x / (p * scale * (1 - p)) * scale


def softsign(x: Lanes) -> Lanes:
    return over_moderate(x, lambda x: abs(x) + 1, 1)


def gated_cubic(x: Lanes, linear: Lanes, cubic: Lanes) -> Lanes:
    """`x / (1 + exp(x * (linear + cubic * x * x)))`, as in GELU's approximation."""
    return over_moderate(x, lambda x: exp(x * (linear + cubic * (x * x))) + 1, 2)


def silu(x: Lanes) -> Lanes:
    return over_moderate(x, lambda x: exp(-x) + 1, 2)


def _small_expm1(r: Lanes) -> Lanes:
    return polynomial(r, _EXP_TERMS[2:]).fma(r * r, r)


def times_power_of_two(x: Lanes, n: Lanes) -> Lanes:
    """x 2**(n - 2 `BIAS`). With two factors, overflow and subnormals happen in the last product.

    An `n` of 0 makes the factors 0, which is faster than an underflow.
    """
    half = n >> 1
    return x * _power_of_two(half) * _power_of_two(n - half)


def scaled_exp(x: Lanes, doublings: int) -> Lanes:
    """exp(x) 2**`doublings`, which is 0 or -1."""
    bounded = x.at_least(-(2 * BIAS + doublings) * LN2).at_most((BIAS + 3) * LN2)
    r, n = _divide_by_ln2(bounded, 2 * BIAS + doublings)
    return times_power_of_two(polynomial(r, _EXP_TERMS), n)


@lanes_function
def exp(x: Lanes) -> Lanes:
    return scaled_exp(x, 0)


def exp2(x: Lanes) -> Lanes:
    bounded = x.at_least(-2 * BIAS).at_most(BIAS + 2)
    rounded = bounded + (ROUNDER + 2 * BIAS)
    terms = [term * LN2**k for k, term in enumerate(_EXP_TERMS)]
    near_one = polynomial(bounded - (rounded - (ROUNDER + 2 * BIAS)), terms)
    return times_power_of_two(near_one, rounded.bits())


@lanes_function
def exp_nonpositive(x: Lanes) -> Lanes:
    """`exp` for x <= 0 or NaN. Moving 2**64 between the factors keeps subnormal results right."""
    r, n = _divide_by_ln2(x.at_least(-(BIAS + 64) * LN2), BIAS + 64)
    return polynomial(r, [term * 2.0**-64 for term in _EXP_TERMS]) * _power_of_two(n)


def _moderate_expm1(x: Lanes) -> Lanes:
    """`expm1` for |x| < 80, without the sign of a zero."""
    r, n = _divide_by_ln2(x, BIAS)
    scale = _power_of_two(n)
    return scale.fma(_small_expm1(r), scale - 1)


def expm1(x: Lanes) -> Lanes:
    # The last finite results have n = BIAS + 1, so work with half of 2**n.
    r, n = _divide_by_ln2(x.at_least(-40).at_most((BIAS + 1.25) * LN2), BIAS - 1)
    half = _power_of_two(n)
    result = half.fma(_small_expm1(r), half - 0.5) * 2
    return (x.intrinsic("fabs") < 2.0**-60).select(x, result)


def tanh(x: Lanes) -> Lanes:
    def of_size(size: Lanes) -> Lanes:
        grown = _moderate_expm1(size.at_most(20) * 2)
        return grown / (grown + 2)

    return odd_function(x, of_size)


def erf(x: Lanes) -> Lanes:
    size = x.intrinsic("fabs").at_most(_ERF_LIMIT)
    evaluate = _split_polynomial if SINGLE else polynomial
    return _moderate_expm1(size * evaluate(size, _ERF_TERMS)).intrinsic("copysign", x)


def erf_step(x: Lanes) -> Lanes:
    """`0.5 + 0.5 * erf(x)`, as in GELU.

    The sum would lose the last digits of a small erf, so float32 does not compute those digits.
    """
    if not SINGLE:
        return erf(x) * 0.5 + 0.5
    exponent = polynomial(x.intrinsic("fabs").at_most(_ERF_LIMIT), _TAIL_TERMS)
    rounded = exponent + (ROUNDER + BIAS)
    minus = polynomial(exponent - (rounded - (ROUNDER + BIAS)), [-t for t in _EXP2_TERMS])
    return minus.fma(_power_of_two(rounded.bits()), 0.5).intrinsic("copysign", x) + 0.5


def split_exponent(x: Lanes) -> tuple[Lanes, Lanes]:
    """Write x as 2**n (1 + f), with 1 + f between the square roots of 1/2 and 2. Gives n and f."""
    # A subnormal's digits are scaled up without a product, which would be slow.
    subnormal, one = x < 2.0 ** (1 - BIAS), x.like(1).bits()
    bits = subnormal.select((x.bits() | one).reals() - 1, x).bits()
    biased = (bits + (one - x.like(math.sqrt(0.5)).bits())) >> FRACTION_BITS
    f = (bits - (biased << FRACTION_BITS) + one).reals() - 1
    n = (biased + x.like(ROUNDER).bits()).reals() - (ROUNDER + BIAS)
    return subnormal.select(n - (BIAS - 1), n), f


def _split_log(x: Lanes) -> tuple[Lanes, Lanes]:
    """Write log(x) as n log(2) + r. Gives n and r."""
    n, f = split_exponent(x)
    # log(1 + f) = 2 atanh(s), and 2 s = f - s f.
    s = f / (f + 2)
    square = s * s
    return n, s.fma(polynomial(square, _ATANH_TERMS).fma(square, -f), f)


def log_at_ends(x: Lanes, usual: Lanes) -> Lanes:
    """A logarithm of `x`, which is `usual` where `x` is positive and finite."""
    special = x.equals(0).select(x.like(-math.inf), (x < 0).select(x.like(math.nan), x))
    return ((x > 0) & (x < math.inf)).select(usual, special)


@lanes_function
def log(x: Lanes) -> Lanes:
    n, r = _split_log(x)
    return log_at_ends(x, n.fma(LN2_HIGH, n.fma(LN2_LOW, r)))


def log2(x: Lanes) -> Lanes:
    n, r = _split_log(x)
    return log_at_ends(x, r.fma(1 / LN2, n))


def log10(x: Lanes) -> Lanes:
    n, r = _split_log(x)
    return log_at_ends(x, n.fma(_LOG10_2_HIGH, r.fma(1 / math.log(10), n * _LOG10_2_LOW)))


def log1p(x: Lanes) -> Lanes:
    # The second term restores what rounding took from 1 + x. It counts only where that sum is near
    # 1, and there subtracting the bits gives a good enough reciprocal.
    u = x + 1
    inverse = ((x.like(1).bits() << 1) - u.bits()).reals()
    lost = ((u > 0) & (u < 2.0**60)).select((x - (u - 1)) * inverse, x.like(0))
    return u.equals(1).select(x, log(u) + lost)


def quarter_turns(x: Lanes, more: int) -> tuple[Lanes, Lanes, Lanes]:
    """Write x as n pi / 2 + r. Gives sin(r), cos(r), and integers that end in n + `more`.

    This holds for |x| up to `_TURNS_LIMIT`. An infinite x gives NaN.
    """
    rounded = x.fma(2 / math.pi, ROUNDER + more)
    n, wide = (rounded - (ROUNDER + more)).widen(), x.widen()
    for part in _HALF_PI:
        wide = wide - n * part
    r = wide.narrow()
    square = r * r
    sine = (polynomial(square, _SIN_TERMS) * square).fma(r, r)
    return sine, polynomial(square, _COS_TERMS), rounded.bits()


def unless_far(x: Lanes, near: Lanes, library: Callable[[], Lanes]) -> Lanes:
    """`near`, or the C library's result for an angle that is too large for `quarter_turns`."""
    return ((abs(x) > _TURNS_LIMIT) & (abs(x) < math.inf)).select_lazily(library, near)


def _shifted_sine(x: Lanes, quarters: int) -> Lanes:
    """sin(x + `quarters` pi / 2)."""
    sine, cosine, count = quarter_turns(x, quarters)
    # The lowest bit of the count of quarter turns picks the function, and the next the sign.
    picked = (count & 1).is_set().select(cosine, sine).bits()
    return (picked + ((count & 2) << (8 * ITEMSIZE - 2))).reals()


def sin(x: Lanes) -> Lanes:
    return unless_far(x, x.equals(0).select(x, _shifted_sine(x, 0)), lambda: x.intrinsic("sin"))


def cos(x: Lanes) -> Lanes:
    return unless_far(x, _shifted_sine(x, 1), lambda: x.intrinsic("cos"))


@lanes_function
def maximum(a: Lanes, b: Lanes) -> Lanes:
    """NaN from either side is kept, and a tie gives `b`. A constant is cheaper as `a`."""
    return a.equals(a).select(b.at_least(a), a)


@lanes_function
def minimum(a: Lanes, b: Lanes) -> Lanes:
    return a.equals(a).select(b.at_most(a), a)
