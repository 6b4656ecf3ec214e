"""Formulas for the operations in `_ops/losses/regression.py`."""

from gradten._formulas.expr import Expr, absolute, maximum, minimum, where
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
