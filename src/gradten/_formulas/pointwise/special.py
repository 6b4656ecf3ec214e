"""Formulas for the operations in `_ops/pointwise/special.py`."""

import math

from gradten._formulas.expr import Expr, log, maximum, minimum, where
from gradten._formulas.formula import formula


def _log_odds(x: Expr) -> Expr:
    return log(x / (1 - x))


LOGIT = formula(
    "logit",
    _log_odds,
    x=lambda g, x: where((x < 0) | (x > 1), math.nan, g / (x * (1 - x))),
)
LOGIT_CLAMPED = formula(
    "logit",
    lambda x, eps: _log_odds(minimum(1 - eps, maximum(eps, x))),
    x=lambda g, x, eps: where((x < eps) | (x > 1 - eps), 0, g / (x * (1 - x))),
)
