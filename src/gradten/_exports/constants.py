"""The mathematical constants that PyTorch and NumPy export too."""

import math

__all__ = ["e", "inf", "nan", "pi"]

e = math.e
"""Euler's number."""
inf = math.inf
"""Positive infinity."""
nan = math.nan
"""The float that is not a number."""
pi = math.pi
"""The ratio of a circle's circumference to its diameter."""
