"""Rows for the operations in `_ops/pointwise/shrinking.py`."""

from tests.ops.operands import MATRIX
from tests.ops.table import alike, exact

CASES = [
    alike("hardshrink(x)", x=MATRIX),
    alike("softshrink(x, 0.75)", x=MATRIX),
    alike("softshrink(x)", x=exact([-0.5, 0.0, 0.5])),
    alike("tanhshrink(x)", x=MATRIX),
]
