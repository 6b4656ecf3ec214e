"""Formulas for the operations in `_ops/index/masks.py`."""

from gradten._formulas.expr import where
from gradten._formulas.formula import formula

MASKED_FILL = formula(
    "masked_fill",
    lambda x, mask, value: where(mask, value, x),
    x=lambda g, mask: where(mask, 0, g),
    value=lambda g, mask: where(mask, g, 0),
)
