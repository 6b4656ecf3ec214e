"""Rows for the operations in `_ops/shape/joining.py`."""

from tests.ops.operands import CUBE, MATRIX, SCALAR
from tests.ops.table import Case, bools, floats, same

EMPTY = floats("batch=0 feature=3")

CASES = [
    Case("gt.cat([x, y], 'seq')", "torch.cat([x, y], 1)", x=CUBE, y=floats("2 1 4")),
    same("gt.cat((x, y, x), dim=-1)", x=MATRIX, y=floats("row=3 extra=2", grad=False)),
    same("gt.cat([x, y])", x=EMPTY, y=floats("2 3")),
    same("gt.cat([x, x])", x=bools("2")),
    same("gt.stack([x, y])", x=MATRIX, y=floats("3 4")),
    Case("gt.stack([x, x], 'seq')", "torch.stack([x, x], 1)", x=CUBE),
    same("gt.stack([x, y], -1)", x=SCALAR, y=SCALAR),
    same("gt.hstack([x, y])", x=MATRIX, y=floats("3 1")),
    same("gt.hstack([x, y])", x=SCALAR, y=floats("2")),
    same("gt.vstack([x, y])", x=MATRIX, y=floats("4")),
]
