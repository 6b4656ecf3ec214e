"""Formulas for the operations in `_ops/pointwise/clamping.py`."""

from gradten._formulas.expr import is_finite, maximum, minimum, where
from gradten._formulas.formula import formula

CLAMP = formula(
    "clamp",
    lambda x, low, high: minimum(high, maximum(low, x)),
    x=lambda g, x, low, high: where((x >= low) & (x <= high), g, 0),
    low=lambda g, x, low, high: where((x < low) & (low < high), g, 0),
    high=lambda g, x, low, high: where((x > high) | (high < low), g, 0),
)
CLAMP_MIN = formula(
    "clamp_min",
    lambda x, low: maximum(low, x),
    x=lambda g, x, low: where(x >= low, g, 0),
    low=lambda g, x, low: where(x < low, g, 0),
)
CLAMP_MAX = formula(
    "clamp_max",
    lambda x, high: minimum(high, x),
    x=lambda g, x, high: where(x <= high, g, 0),
    high=lambda g, x, high: where(x > high, g, 0),
)
NAN_TO_NUM = formula(
    "nan_to_num",
    lambda x, nan, high, low: where(is_finite(x), x, where(x > 0, high, where(x < 0, low, nan))),
    x=lambda g, x: where(is_finite(x), g, 0),
)
