"""Formulas for the operations in `_ops/pointwise/exp_log.py`."""

import math

from gradten._formulas.expr import Expr, absolute, equal, exp, is_nan, log, log1p, maximum, where
from gradten._formulas.formula import formula

EXP = formula("exp", lambda x: exp(x), x=lambda g, y: g * y)
LOG = formula("log", lambda x: log(x), x=lambda g, x: g / x)


def _has_no_finite_log(x: Expr) -> Expr:
    return (x <= 0) | equal(x, math.inf)


def _times_log(a: Expr, b: Expr) -> Expr:
    return where(equal(a, 0) & ~is_nan(b), 0, a * log(b))


LOGADDEXP = formula(
    "logaddexp",
    # For equal infinities, `a - b` would be NaN.
    lambda a, b: maximum(a, b) + log1p(exp(-absolute(where(equal(a, b), 0, a - b)))),
    a=lambda g, a, b: where(equal(a, -math.inf), 0, g / (1 + exp(b - a))),
    b=lambda g, a, b: where(equal(b, -math.inf), 0, g / (1 + exp(a - b))),
)
XLOGY = formula(
    "xlogy",
    _times_log,
    a=lambda g, a, b: where(
        (equal(a, 0) & (b <= 0)) | (equal(g, 0) & _has_no_finite_log(b)), 0, g * log(b)
    ),
    b=lambda g, a, b: where(equal(a, 0) & equal(b, 0), 0, g * a / b),
)
