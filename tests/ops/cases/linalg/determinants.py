"""Rows for the operations in `_ops/linalg/determinants.py`."""

from tests.ops.cases.linalg.matrices import SQUARES, SQUARES_OF_NOTHING, row
from tests.ops.table import exact, floats

CASES = [
    *(row("gt.linalg.det(a)", a=a) for a in (SQUARES, floats("1 1"), SQUARES_OF_NOTHING)),
    # PyTorch's own `det` has a gradient of 0 at a singular matrix.
    row(
        "gt.linalg.det(a)",
        "a[:, 0, 0] * a[:, 1, 1] - a[:, 0, 1] * a[:, 1, 0]",
        a=exact([[[1.0, 2.0], [2.0, 4.0]], [[1.0, 2.0], [3.0, 4.0]]]),
    ),
    *(row("gt.linalg.slogdet(REGULAR)", a=a) for a in (SQUARES, SQUARES_OF_NOTHING)),
]
