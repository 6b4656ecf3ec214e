"""Rows for the operations in `_ops/convert/names.py`."""

from tests.ops.operands import CUBE
from tests.ops.table import Case, floats

CASES = [
    Case("x.named('row', None)", "x", x=floats("2 feature=3")),
    Case("x.rename(seq='key')", "x", x=CUBE),
    Case("x.unnamed()", "x", x=CUBE),
    Case("x.align_as(y)", "x.T[:, None]", x=floats("feature=4 batch=2"), y=CUBE),
]
