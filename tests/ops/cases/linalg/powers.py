"""Rows for the operations in `_ops/linalg/powers.py`."""

from tests.ops.cases.linalg.matrices import SQUARES, SQUARES_OF_NOTHING, row
from tests.ops.table import floats, ints

CASES = [
    *(row(f"gt.linalg.matrix_power(REGULAR / 3, {n})", a=SQUARES) for n in (5, 1, -2)),
    row("gt.linalg.matrix_power(a, 0)", a=floats("2 3 3", grad=False)),
    row("gt.linalg.matrix_power(a, 3)", a=ints("2 2")),
    row("gt.linalg.matrix_exp(a)", a=floats("batch=2 row=3 column=3")),
    row("gt.linalg.matrix_exp(a)", a=SQUARES_OF_NOTHING),
    row("gt.linalg.vander(a)", a=floats("batch=2 point=3")),
    row("gt.linalg.vander(a, N=4)", a=ints("3")),
]
