"""Formulas for the operations in `_ops/pointwise/where.py`."""

from gradten._formulas.expr import where
from gradten._formulas.formula import formula

WHERE = formula(
    "where",
    lambda condition, a, b: where(condition, a, b),
    a=lambda g, condition: where(condition, g, 0),
    b=lambda g, condition: where(condition, 0, g),
)
