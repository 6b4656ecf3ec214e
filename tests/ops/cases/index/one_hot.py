"""Rows for the operations in `_ops/index/one_hot.py`."""

from tests.ops.table import Case, exact, ints

CASES = [
    Case("gt.one_hot(i, 5)", "F.one_hot(i, 5)", i=ints("batch=2 seq=3", 0, 5)),
    Case("gt.one_hot(i)", "F.one_hot(i)", i=exact(2)),
]
