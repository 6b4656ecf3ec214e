"""Rows for the operations in `_ops/index/slicing.py`."""

from tests.ops.operands import CUBE, VECTOR
from tests.ops.table import Case, same

CASES = [
    Case("gt.select(x, 'seq', -1)", "x.select(1, -1)", x=CUBE),
    Case("gt.narrow(x, 'feature', 1, 2)", "x.narrow(2, 1, 2)", x=CUBE),
    same("x.narrow(0, -2, 2)", x=VECTOR),
]
