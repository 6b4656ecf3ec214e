"""Formulas for the operations in `_ops/create/random.py`."""

import math

from gradten._formulas.expr import absolute, log, where
from gradten._formulas.formula import formula

BERNOULLI = formula("bernoulli", lambda p, draw: where((p >= 0) & (p <= 1), draw < p, math.nan))
NORMAL = formula("normal", lambda mean, std, draw: where(std < 0, math.nan, mean + std * draw))

# The weights that are largest after division by exponential noise are a draw without replacement.
RACE_KEYS = formula("race", lambda w, draw: where(w > 0, w / absolute(log(1 - draw)), -math.inf))
# The quotient is held in float64, and so only a weight of that dtype could make it overflow.
LOGARITHMIC_RACE_KEYS = formula(
    "race", lambda w, draw: where(w > 0, log(w) - log(-log(1 - draw)), -math.inf)
)
# The sum of this over a row counts its positive weights, unless a weight is not allowed.
DRAWABLE = formula(
    "drawable", lambda w: where((w >= 0) & (w < math.inf), where(w > 0, 1, 0), -math.inf)
)
