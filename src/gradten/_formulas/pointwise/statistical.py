"""Formulas for the operations in `_ops/pointwise/statistical.py`."""

import math

from gradten._formulas.expr import Expr, absolute, call, equal, exp, is_nan, log, log1p, sign, where
from gradten._formulas.formula import formula


def _times_log1p(a: Expr, b: Expr) -> Expr:
    return where(equal(a, 0) & ~is_nan(b), 0, a * log1p(b))


def _sinc(x: Expr) -> Expr:
    """Near 0, the derivatives of the quotient would cancel, so a series takes its place."""
    t = math.pi * x
    series = 1 - t * t / 210
    for divisor in (156, 110, 72, 42, 20, 6):
        series = 1 - t * t / divisor * series
    return where(absolute(t) < 0.5, series, call("sin", t) / t)


ENTR = formula(
    "entr",
    lambda x: where(x < 0, -math.inf, where(equal(x, 0), 0, -x * log(x))),
    x=lambda g, x: -g * (1 + log(x)),
)
NDTR = formula("ndtr", lambda x: 0.5 * call("erfc", x * -math.sqrt(0.5)))
SINC = formula("sinc", _sinc)
XLOG1PY = formula(
    "xlog1py",
    _times_log1p,
    a=lambda g, a, b: where(
        (equal(a, 0) & (b <= -1)) | (equal(g, 0) & ((b <= -1) | equal(b, math.inf))),
        0,
        g * log1p(b),
    ),
    b=lambda g, a, b: where(equal(a, 0) & equal(b, -1), 0, g * a / (1 + b)),
)

_ROOT_TWO_PI = math.sqrt(2 * math.pi)


def _log_ndtr_share(g: Expr, x: Expr, scaled: Expr) -> Expr:
    """The density over the distribution function. `scaled` is `erfcx` of `SCALED_DISTANCE`."""
    density = exp(-x * x / 2)
    return g / _ROOT_TWO_PI * where(x < 0, 2 / scaled, density / (1 - density * scaled / 2))


def _over(y: Expr, x: Expr, scale: Expr | float) -> Expr:
    """`y / x`, where `y` is `scale * i1(x)`. Near 0, a series takes the place of the quotient."""
    is_near = absolute(x) < 1e-2
    square = where(is_near, x * x, 0)
    series = 1 / 2 + square * (1 / 16 + square * (1 / 384 + square / 18432))
    return where(is_near, series * scale, y / where(is_near, 1, x))


# `|x| / sqrt(2)`, with the slope of the right side at 0.
SCALED_DISTANCE = formula("log_ndtr", lambda x: where(x < 0, -x, x) * math.sqrt(0.5))

# The gradients of functions that are no formulas, from the values of those functions.
ERFCX_SHARE = formula("erfcx_grad", lambda g, x, value: g * (2 * x * value - 2 / math.pi**0.5))
LOG_NDTR_SHARE = formula("log_ndtr_grad", _log_ndtr_share)
NDTRI_SHARE = formula("ndtri_grad", lambda g, value: g * (_ROOT_TWO_PI * exp(value * value / 2)))
I0E_SHARE = formula("i0e_grad", lambda g, x, i0e, i1e: g * (i1e - sign(x) * i0e))
I1_SHARE = formula("i1_grad", lambda g, x, i0, i1: g * (i0 - _over(i1, x, 1)))
I1E_SHARE = formula(
    "i1e_grad",
    lambda g, x, i0e, i1e: g * (i0e - sign(x) * i1e - _over(i1e, x, exp(-absolute(x)))),
)
