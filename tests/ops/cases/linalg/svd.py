"""Rows for the operations in `_ops/linalg/svd.py`."""

from tests.ops.cases.linalg.matrices import SQUARE, TALL, WIDE, row
from tests.ops.table import floats

CASES = [
    *(row("[x.abs() for x in gt.linalg.svd(a, False)]", a=a) for a in (TALL, WIDE, SQUARE)),
    row("[x.abs() for x in gt.linalg.svd(a)]", a=floats("3 2", grad=False)),
    row("gt.linalg.svd(a)", a=floats("0 3 2")),
    *(row("gt.linalg.svdvals(a)", a=a) for a in (TALL, floats("2 3", grad=False))),
]
