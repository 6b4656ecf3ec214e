"""Rows for the operations in `_ops/linalg/qr.py`."""

from tests.ops.cases.linalg.matrices import TALL, WIDE, row
from tests.ops.table import floats

CASES = [
    *(row("gt.linalg.qr(a)", a=a) for a in (TALL, WIDE, floats("2 0"))),
    row("gt.linalg.qr(a, 'complete')", a=floats("4 2", grad=False)),
    row("gt.linalg.qr(a, 'r')", a=floats("2 4", grad=False)),
    row("gt.linalg.qr(a, 'r').R", "gt.linalg.qr(a).R", a=TALL),
]
