"""One pure function per operation, from its operands' specs to its result's or a refusal.

The plugin and the run time call the same function. Standard library only.
"""

from gradten._rules import (
    activations,
    arithmetic,
    casts,
    conversions,
    creation,
    gradients,
    linalg,
    lookup,
    losses,
    movement,
    reductions,
)
from gradten._rules.table import RULES

__all__ = [
    "RULES",
    "activations",
    "arithmetic",
    "casts",
    "conversions",
    "creation",
    "gradients",
    "linalg",
    "lookup",
    "losses",
    "movement",
    "reductions",
]
