"""Rows for the operations in `_ops/linalg/lu.py`."""

from tests.ops.cases.linalg.matrices import SQUARE, SQUARES, TALL, WIDE, row
from tests.ops.table import floats

CASES = [
    *(row("gt.linalg.lu_factor(a)", a=a) for a in (SQUARE, TALL, WIDE)),
    row("gt.linalg.lu_factor_ex(a)", a=TALL),
    *(row("gt.linalg.lu(a)", a=a) for a in (TALL, WIDE, floats("3 0"))),
    *(
        row(
            f"gt.linalg.lu_solve(*gt.linalg.lu_factor(REGULAR), b, {options})",
            a=SQUARES,
            b=floats("3 3"),
        )
        for options in ("", "adjoint=True", "left=False", "left=False, adjoint=True")
    ),
]
