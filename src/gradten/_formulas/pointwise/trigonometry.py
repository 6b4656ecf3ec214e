"""Formulas for the functions whose slopes on the real line do not extend to complex numbers."""

from gradten._formulas.expr import call, sqrt
from gradten._formulas.formula import formula

COMPLEX_ASINH = formula("asinh", lambda x: call("arcsinh", x), x=lambda g, x: g / sqrt(1 + x * x))
COMPLEX_ACOSH = formula(
    "acosh", lambda x: call("arccosh", x), x=lambda g, x: g / (sqrt(x - 1) * sqrt(x + 1))
)
