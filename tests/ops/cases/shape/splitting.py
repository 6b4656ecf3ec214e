"""Rows for the operations in `_ops/shape/splitting.py`."""

from tests.ops.operands import CUBE, MATRIX, VECTOR
from tests.ops.table import Case, same

CASES = [
    Case("gt.chunk(x, 2, 'feature')", "x.chunk(2, 2)", x=CUBE),
    same("x.chunk(3)[1]", x=MATRIX),
    same("gt.split(x, 2)", x=VECTOR),
    same("x.split([1, 0, 3], dim=-1)", x=CUBE),
    Case("gt.unbind(x, 'seq')", "x.unbind(1)", x=CUBE),
    same("x.unbind()", x=VECTOR),
    Case("x.unfold('seq', 2, 1)", "x.unfold(1, 2, 1)", x=CUBE),
    same("x.unfold(0, 2, 2)", x=VECTOR),
    same("gt.tensor_split(x, 3, 2)", x=CUBE),
    same("x.tensor_split([1, -1, 9], -1)", x=CUBE),
    same("x.tensor_split((3, 1), 2)", x=CUBE),
    same("gt.hsplit(x, 3)", x=CUBE),
    same("x.vsplit([1])", x=CUBE),
    same("x.dsplit(2)", x=CUBE),
]
