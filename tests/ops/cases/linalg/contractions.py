"""Rows for the operations in `_ops/linalg/contractions.py`."""

from tests.ops.cases.linalg.matrices import SQUARES, row
from tests.ops.table import floats

CASES = [
    row(
        "gt.linalg.multi_dot([a, b, c])",
        a=floats("i=4 j=2"),
        b=floats("j=2 k=3"),
        c=floats("k=3"),
        half=True,
    ),
    row("gt.linalg.multi_dot([a, b])", a=floats("3"), b=floats("3")),
    row("gt.linalg.vecdot(a, b)", a=SQUARES, b=floats("column=3"), half=True),
    row("gt.linalg.cross(a, b)", a=floats("2 3"), b=floats("1 3")),
    row("gt.linalg.diagonal(a, offset=1)", a=SQUARES),
]
