"""Formulas for the operations in `_ops/pointwise/statistical.py`."""

import math

from gradten._formulas.expr import Expr, absolute, call, equal, is_nan, log, log1p, where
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
