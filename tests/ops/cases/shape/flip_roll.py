"""Rows for the operations in `_ops/shape/flip_roll.py`."""

from tests.ops.operands import CUBE, MATRIX
from tests.ops.table import Case, floats, ints, same

EMPTY = floats("batch=0 feature=3")

CASES = [
    same("gt.flip(x, dims=[0, -1])", x=CUBE),
    Case("gt.flip(x, 'seq')", "x.flip(1)", x=CUBE),
    same("x.flip((0, -1))", x=CUBE),
    Case("gt.roll(x, 1, 'seq')", "x.roll(1, 1)", x=CUBE),
    same("x.roll((-5, 2), (2, 0))", x=CUBE),
    same("x.roll(5)", x=MATRIX),
    same("x.roll(1, 0)", x=EMPTY),
    Case("gt.rot90(x, 1, ('row', 'column'))", "x.rot90(1, (1, 2))", x=floats("2 row=2 column=3")),
    same("x.rot90(-1, (1, 0))", x=floats("2 3")),
    same("x.rot90(2)", x=ints("row=2 3")),
]
