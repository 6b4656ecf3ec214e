"""Rows for the operations in `_ops/convert/copies.py`."""

from tests.ops.operands import features
from tests.ops.table import bools, floats, ints, same

CASES = [
    same("(gt.clone(x), +x, x.positive(), x.contiguous(), x.T.contiguous())", x=features()),
    same("(x.clone(), x.contiguous(), y.contiguous())", x=ints(""), y=bools("0 2")),
    same("x.clone()", x=floats("2 3", sparse=True)),
]
