"""Rows for the operations in `_ops/training/gradients.py`."""

from tests.ops.operands import CUBE
from tests.ops.table import Case, floats, same

CASES = [
    same("x.detach() * x", x=CUBE, smooth=False),
    Case("gt.parameter(x)", "x", x=floats("batch=2", grad=False)),
]
