"""Rows for the operations in `_ops/linalg/least_squares.py`."""

from tests.ops.cases.linalg.matrices import SQUARE, SQUARES, TALL, WIDE, row
from tests.ops.table import floats

CASES = [
    row("gt.linalg.lstsq(a, b)", a=TALL, b=floats("batch=2 row=4 k=3")),
    row("gt.linalg.lstsq(a, b)", a=floats("2 4", grad=False), b=floats("2", grad=False)),
    row(
        "gt.linalg.lstsq(a, b, driver='gelsd')",
        a=floats("4 2", grad=False),
        b=floats("4 1", grad=False),
    ),
    *(row("gt.linalg.pinv(a)", a=a) for a in (TALL, WIDE, floats("2 0"))),
    row("gt.linalg.pinv(a @ b, rtol=1e-4)", a=floats("3 1"), b=floats("1 4")),
    row("gt.linalg.pinv(DEFINITE, hermitian=True)", a=SQUARE),
    row("gt.linalg.matrix_rank(a)", a=TALL),
    row(
        "gt.linalg.matrix_rank(a, atol=b, hermitian=True)",
        a=SQUARES,
        b=floats("2", 0, 1, grad=False),
    ),
]
