"""Rows for the operations in `_ops/index/gather.py`."""

from tests.ops.operands import CUBE, MATRIX
from tests.ops.table import Case, bools, floats, ints, same

CASES = [
    Case("gt.gather(x, 'seq', i)", "x.gather(1, i)", x=CUBE, i=ints("2 5 4", 0, 3)),
    same("x.gather(-1, i)", x=bools("2 3"), i=ints("batch=2 choice=1", 0, 3)),
    same("x.gather(1, i[:, None].expand(2, 5, 4))", x=CUBE, i=ints("5", 0, 3)),
    same("gt.take_along_dim(x, i, 1)", x=CUBE, i=ints("2 2 1", 0, 3)),
    same("x.take_along_dim(i, 1)", x=floats("1 4"), i=ints("3 2", 0, 4)),
    same("x.take_along_dim(i)", x=MATRIX, i=ints("2 2", 0, 12)),
    Case("gt.index_select(x, 'seq', i)", "x.index_select(1, i)", x=CUBE, i=ints("5", 0, 3)),
    same("x.index_select(0, i)", x=ints("3 2", dtype="int8"), i=ints("", 0, 3)),
]
