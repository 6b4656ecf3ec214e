"""Rows for the operations in `_ops/linalg/cholesky.py`."""

from tests.ops.cases.linalg.matrices import NO_SQUARES, SQUARE, SQUARES, SQUARES_OF_NOTHING, row

CASES = [
    *(row("gt.linalg.cholesky(DEFINITE)", a=a) for a in (SQUARES, NO_SQUARES, SQUARES_OF_NOTHING)),
    row("gt.linalg.cholesky(DEFINITE, upper=True)", a=SQUARE),
    row("gt.linalg.cholesky_ex(DEFINITE)", a=SQUARES),
]
