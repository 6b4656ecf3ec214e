"""Rows for the operations in `_ops/linalg/statistics.py`."""

from tests.ops.cases.linalg.matrices import TALL, WIDE, row
from tests.ops.table import floats, ints

CASES = [
    row("gt.cov(a)", a=WIDE, half=True),
    row("a.cov(correction=0)", a=floats("5")),
    row(
        "gt.cov(a, fweights=f, aweights=w)", a=WIDE, f=ints("column=4", 1, 4), w=floats("4", 0.5, 2)
    ),
    row("gt.corrcoef(a)", a=floats("3 5")),
    # PyTorch's own samples test the values, at ranks for which the estimate is exact.
    row("gt.svd_lowrank(a, 1)", a=WIDE, random=True),
    row("gt.pca_lowrank(a)", a=TALL, random=True),
]
