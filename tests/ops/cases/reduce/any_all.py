"""Rows for the operations in `_ops/reduce/any_all.py`."""

from tests.ops.operands import EMPTY_ROWS, NANS, SCALAR, ZEROS
from tests.ops.table import Case, bools, ints, same

CASES = []

for name in ("any", "all"):
    CASES += [
        Case(f"gt.{name}(x, 'seq')", f"x.{name}(1)", x=bools("batch=4 seq=2")),
        same(f"x.{name}()", x=NANS, smooth=False),
        same(f"x.{name}(1)", x=ZEROS),
        same(f"x.{name}(1)", x=EMPTY_ROWS),
        same(f"x.{name}()", x=SCALAR),
        same(f"x.{name}(0)", x=ints("3 4", dtype="int8")),
    ]

CASES += [
    Case("x.all(('batch', 1), True)", "x.all((0, 1), True)", x=bools("batch=2 1 4")),
]
