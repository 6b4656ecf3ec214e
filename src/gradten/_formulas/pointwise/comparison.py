"""Formulas for the operations in `_ops/pointwise/comparison.py`."""

import math

from gradten._formulas.expr import Expr, absolute, equal, is_finite, is_nan
from gradten._formulas.formula import formula

EQ = formula("eq", lambda a, b: equal(a, b))
NE = formula("ne", lambda a, b: ~equal(a, b))
LT = formula("lt", lambda a, b: a < b)
LE = formula("le", lambda a, b: a <= b)
GT = formula("gt", lambda a, b: a > b)
GE = formula("ge", lambda a, b: a >= b)


def _close(a: Expr, b: Expr, rtol: Expr, atol: Expr, equal_nan: Expr) -> Expr:
    near = is_finite(a - b) & (absolute(a - b) <= atol + rtol * absolute(b))
    return equal(a, b) | near | (equal_nan & is_nan(a) & is_nan(b))


IS_NAN = formula("isnan", is_nan)
IS_INF = formula("isinf", lambda x: equal(absolute(x), math.inf))
IS_FINITE = formula("isfinite", is_finite)
IS_CLOSE = formula("isclose", _close)
