"""Rows for the operations in `_ops/create/typed.py`."""

from tests.ops.table import Case, floats, ints, same

CASES = [
    same("x.type(gt.float64)", x=floats("batch=2 3")),
    same("x.new([[1, 2]])", x=floats("3")),
    Case("x.new(2, 3)", "x.new_zeros(2, 3)", x=ints("3")),
]
