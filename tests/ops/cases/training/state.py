"""Rows for the operations in `_ops/training/state.py`."""

from tests.ops.table import Case, floats, ints

CASES = [
    Case("gt.buffer(x)", "x.detach()", x=floats("row=2 3")),
    Case("gt.buffer(i)", "i", i=ints("3")),
]
