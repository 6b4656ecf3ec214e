"""Formulas for the operations in `_ops/create/random.py`."""

import math

from gradten._formulas.expr import where
from gradten._formulas.formula import formula

BERNOULLI = formula("bernoulli", lambda p, draw: where((p >= 0) & (p <= 1), draw < p, math.nan))
NORMAL = formula("normal", lambda mean, std, draw: where(std < 0, math.nan, mean + std * draw))
