"""Rows for the operations in `_ops/losses/likelihoods.py`."""

from tests.ops.operands import MATRIX
from tests.ops.table import alike, floats

CASES = [
    alike("gaussian_nll_loss(x, y, v, True)", x=MATRIX, y=MATRIX, v=floats("3 4", 0.5, 2)),
    alike(
        "gaussian_nll_loss(x, y, v, reduction='none')", x=MATRIX, y=MATRIX, v=floats("3", 0.5, 2)
    ),
    alike("gaussian_nll_loss(x, y, 2.0)", x=MATRIX, y=MATRIX),
    alike("poisson_nll_loss(x, y)", x=MATRIX, y=floats("3 4", 0, 5)),
    alike("poisson_nll_loss(x, y, False, True)", x=floats("5", 0.5, 3), y=floats("5", 0.1, 5)),
]
