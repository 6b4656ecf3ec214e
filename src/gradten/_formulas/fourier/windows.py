"""Formulas for the operations in `_ops/fourier/windows.py`. `i` runs from 0 to `last`."""

import math

from gradten._formulas.expr import Expr, absolute, call
from gradten._formulas.formula import formula


def _offset(i: Expr, last: Expr) -> Expr:
    """From -1 to 1. Its symmetry is exact, and so is that of each window."""
    return (2 * i - last) / last


def _cosine(i: Expr, last: Expr) -> Expr:
    return call("cos", math.pi * _offset(i, last))


HANN = formula("hann_window", lambda i, last: 0.5 + 0.5 * _cosine(i, last))
HAMMING = formula("hamming_window", lambda i, last, alpha, beta: alpha + beta * _cosine(i, last))
# This is 0.42 + 0.5 cos(x) + 0.08 cos(2 x).
BLACKMAN = formula(
    "blackman_window", lambda i, last: (1 + _cosine(i, last)) * (0.34 + 0.16 * _cosine(i, last))
)
BARTLETT = formula("bartlett_window", lambda i, last: 1 - absolute(_offset(i, last)))
KAISER_ARGUMENT = formula(
    "kaiser_window",
    lambda i, last, beta: beta * call("sqrt", 1 - _offset(i, last) * _offset(i, last)),
)
