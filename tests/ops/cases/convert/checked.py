"""Rows for the operations in `_ops/convert/checked.py`."""

from tests.ops.operands import CUBE
from tests.ops.table import Case

CASES = [
    Case("x.unchecked('shape')", "x", x=CUBE),
    Case("x.unchecked_dim('seq')", "x", x=CUBE),
]
