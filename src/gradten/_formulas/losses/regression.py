"""Formulas for the operations in `_ops/losses/regression.py`."""

from gradten._formulas.expr import Expr, absolute, maximum, minimum, sign, where
from gradten._formulas.formula import formula


def _huber(gap: Expr, delta: Expr) -> Expr:
    return where(gap < delta, 0.5 * gap * gap, delta * (gap - 0.5 * delta))


def _clip(x: Expr, limit: Expr) -> Expr:
    return minimum(limit, maximum(-limit, x))


HUBER = formula(
    "huber_loss",
    lambda a, b, delta: _huber(absolute(a - b), delta),
    a=lambda g, a, b, delta: g * _clip(a - b, delta),
    b=lambda g, a, b, delta: g * _clip(b - a, delta),
)

SQUARED_GAP = formula(
    "mse_loss",
    lambda a, b: (a - b) * (a - b),
    a=lambda g, a, b: g * (2 * (a - b)),
    b=lambda g, a, b: g * (2 * (b - a)),
)
HALF_SQUARED_GAP = formula(
    "squared_error",
    lambda a, b: 0.5 * ((a - b) * (a - b)),
    a=lambda g, a, b: g * (a - b),
    b=lambda g, a, b: g * (b - a),
)
HOT_SQUARED_GAP = formula("one_hot_error", lambda a, b: where(b >= 1, 0.5 * ((a - b) * (a - b)), 0))
GAP = formula(
    "l1_loss",
    lambda a, b: absolute(a - b),
    a=lambda g, a, b: g * sign(a - b),
    b=lambda g, a, b: g * sign(b - a),
)
SMOOTH_GAP = formula(
    "smooth_l1_loss",
    lambda a, b, beta: _huber(absolute(a - b), beta) / beta,
    a=lambda g, a, b, beta: g / beta * _clip(a - b, beta),
    b=lambda g, a, b, beta: g / beta * _clip(b - a, beta),
)
