"""Rows for the operations in `_ops/shape/repeat.py`."""

from tests.ops.operands import CUBE, MATRIX, VECTOR
from tests.ops.table import Case, exact, floats, same

EMPTY = floats("batch=0 feature=3")

CASES = [
    same("x.repeat(2, 1, 2)", x=MATRIX),
    same("x.repeat((0, 2))", x=MATRIX),
    same("x.repeat(2, 2)", x=EMPTY),
    same("gt.tile(x, (2,))", x=CUBE),
    same("x.tile(2, 3)", x=VECTOR),
    Case("gt.repeat_interleave(x, 2, 'seq')", "x.repeat_interleave(2, 1)", x=CUBE),
    same("x.repeat_interleave(3)", x=MATRIX),
    same("x.repeat_interleave(n, 0)", x=MATRIX, n=exact([2, 0, 1])),
    same("x.repeat_interleave(n)", x=MATRIX, n=exact([2])),
]
