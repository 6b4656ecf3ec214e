"""Formulas for the operations in `_ops/pointwise/rounding.py`."""

from gradten._formulas.derivatives import zero_gradient
from gradten._formulas.expr import call
from gradten._formulas.formula import formula

FRAC = formula("frac", lambda x: x - call("trunc", x), x=lambda g: g)
ROUND_TO_FRACTION = formula(
    "round", lambda x, scale: call("rint", x * scale) / scale, x=zero_gradient
)
ROUND_TO_MULTIPLE = formula(
    "round", lambda x, scale: call("rint", x / scale) * scale, x=zero_gradient
)
