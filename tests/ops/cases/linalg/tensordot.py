"""Rows for the operations in `_ops/linalg/tensordot.py`."""

from tests.ops.operands import CUBE, MATRIX
from tests.ops.table import Case, floats, ints, same

CASES = [
    same("gt.tensordot(a, b)", a=CUBE, b=floats("seq=3 4 out=5")),
    Case(
        "gt.tensordot(a, b, (['feature', 'batch'], [0, 'batch']))",
        "torch.tensordot(a, b, ([2, 0], [0, 2]))",
        a=CUBE,
        b=floats("4 out=5 batch=2"),
    ),
    same("gt.tensordot(a, b, 0)", a=MATRIX, b=floats("2")),
    same("gt.tensordot(a, b, 1)", a=ints("3"), b=ints("3")),
]
