"""The pointwise parts of the cross entropy of class indices."""

from gradten._formulas.expr import equal, where
from gradten._formulas.formula import formula

PICKED_LOSS = formula("cross_entropy", lambda counted, picked: where(counted, -picked, 0))
LOGIT_GRADIENT = formula(
    "cross_entropy", lambda p, index, label, g: where(equal(index, label), p - 1, p) * g
)
