"""Rows for the operations in `_ops/shape/size.py`."""

from tests.ops.operands import CUBE
from tests.ops.table import Case

CASES = [
    Case("x.size('seq')", "x.size(1)", x=CUBE),
]
