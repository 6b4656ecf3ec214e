"""Formulas for the operations in `_ops/pointwise/logic.py`."""

from gradten._formulas.expr import truth
from gradten._formulas.formula import formula

AND = formula("logical_and", lambda a, b: a & b)
OR = formula("logical_or", lambda a, b: a | b)
XOR = formula("logical_xor", lambda a, b: (a | b) & ~(a & b))
NOT = formula("logical_not", lambda x: ~truth(x))
