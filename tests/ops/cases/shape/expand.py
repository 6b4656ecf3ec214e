"""Rows for the operations in `_ops/shape/expand.py`."""

from tests.ops.operands import CUBE, SCALAR, VECTOR
from tests.ops.table import Case, floats, ints, same

CASES = [
    same("x.expand(2, -1, 4)", x=floats("seq=3 1")),
    Case("x.expand(batch=2, seq=5)", "x.expand(2, 5)", x=VECTOR),
    same("x.expand(0, 3)", x=floats("1 3")),
    same("gt.broadcast_to(x, (2, 3))", x=SCALAR),
    same("x.expand_as(y)", x=floats("seq=3 1"), y=CUBE),
    same("x.expand_as(y)", x=floats("feature=4"), y=ints("2 4")),
    same("gt.broadcast_tensors(x, y)", x=floats("row=2 1"), y=ints("1 column=3")),
]
