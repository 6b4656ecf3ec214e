"""Rows for the operations in `_ops/reduce/prod.py`."""

from tests.ops.operands import COUNTS, CUBE, EMPTY_ROWS, NANS, SCALAR, ZEROS
from tests.ops.table import Case, bools, ints, same

CASES = []

for name in ("prod",):
    CASES += [
        Case(f"gt.{name}(x, 'seq')", f"x.{name}(1)", x=bools("batch=4 seq=2")),
        same(f"x.{name}()", x=NANS, smooth=False),
        same(f"x.{name}(1)", x=ZEROS),
        same(f"x.{name}(1)", x=EMPTY_ROWS),
        same(f"x.{name}()", x=SCALAR),
        same(f"x.{name}(0)", x=ints("3 4", dtype="int8")),
    ]

CASES += [
    same("x.prod(0, dtype=gt.float64)", x=COUNTS),
    Case("x.prod(('batch', 'feature'))", "x.prod(2).prod(0)", x=CUBE),
]
