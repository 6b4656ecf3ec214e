"""Formulas for the operations in `_ops/pointwise/shrinking.py`."""

from gradten._formulas.expr import absolute, maximum, minimum, tanh, where
from gradten._formulas.formula import formula

HARDSHRINK = formula(
    "hardshrink",
    lambda x, bound: where(absolute(x) <= bound, 0, x),
    x=lambda g, x, bound: where(absolute(x) <= bound, 0, g),
)
SOFTSHRINK = formula(
    "softshrink",
    lambda x, bound: x - minimum(bound, maximum(-bound, x)),
    x=lambda g, x, bound: where(absolute(x) <= bound, 0, g),
)
TANHSHRINK = formula("tanhshrink", lambda x: x - tanh(x), x=lambda g, x: g * tanh(x) * tanh(x))
