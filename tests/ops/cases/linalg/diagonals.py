"""Rows for the operations in `_ops/linalg/diagonals.py`."""

from tests.ops.operands import CUBE, EDGE_ROWS, EMPTY_ROWS, MATRIX, VECTOR
from tests.ops.table import Case, bools, floats, ints, same

CASES = []

for name in ("tril", "triu"):
    CASES += [
        same(f"gt.{name}(x)", x=floats("batch=2 row=3 column=4")),
        same(f"[x.{name}(k) for k in (-9, -1, 1, 2, 9)]", x=floats("4 3")),
        same(f"x.{name}()", x=EDGE_ROWS),
        same(f"(x.{name}(), y.{name}(1))", x=bools("3 3"), y=ints("2 200", dtype="int8")),
        same(f"(x.{name}(), y.{name}())", x=floats("0 2 2"), y=floats("2 0")),
    ]

CASES += [
    *(same("gt.trace(x)", x=x) for x in (floats("3 3"), floats("2 4"), floats("4 2"), EMPTY_ROWS)),
    same("x.trace()", x=ints("3 3", dtype="int32")),
    same("gt.diagonal(x)", x=MATRIX),
    Case("x.diagonal(-1, 'feature', 'seq')", "x.diagonal(-1, 2, 1)", x=CUBE),
    same("x.diagonal(2)", x=MATRIX),
    same("x.diagonal(4)", x=MATRIX),
    same("gt.diag(x)", x=VECTOR),
    same("x.diag(-2)", x=VECTOR),
    same("x.diag(1)", x=MATRIX),
    same("gt.diag_embed(x)", x=MATRIX),
    same("x.diag_embed(1, 2, 0)", x=MATRIX),
]
