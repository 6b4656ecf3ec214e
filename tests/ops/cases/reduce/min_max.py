"""Rows for the operations in `_ops/reduce/min_max.py`."""

from tests.ops.operands import CUBE, EMPTY_ROWS, NANS, SCALAR, TIES
from tests.ops.table import Case, bools, floats, ints, same

CASES = []

for name in ("amax", "amin"):
    CASES += [
        Case(f"x.{name}('seq')", f"x.{name}(1)", x=CUBE),
        Case(
            f"gt.{name}(x, (-1, 'batch'), keepdim=True)", f"x.{name}((0, 2), keepdim=True)", x=CUBE
        ),
        same(f"x.{name}(0)", x=SCALAR, smooth=False),
        same(f"x.{name}(0)", x=EMPTY_ROWS),
        same(f"x.{name}(1)", x=NANS),
    ]

for name in ("amax", "amin", "argmax", "argmin", "max", "min"):
    CASES += [
        same(f"gt.{name}(x)", x=CUBE),
        same(f"x.{name}()", x=TIES),
        same(f"x.{name}(1)", x=TIES),
        same(f"x.{name}(0)", x=ints("3 4", 0, 200, dtype="uint8")),
    ]

for name in ("argmax", "argmin", "max", "min"):
    CASES += [
        Case(f"x.{name}('seq', keepdim=True)", f"x.{name}(1, keepdim=True)", x=CUBE),
        same(f"x.{name}()", x=NANS),
        same(f"x.{name}(-1)", x=NANS),
        same(f"x.{name}(0)", x=SCALAR),
        same(f"x.{name}(0)", x=EMPTY_ROWS),
    ]

CASES += [
    same("x.amax(1)", x=bools("3 2")),
    same("x.max(1)", x=bools("3 2")),
    same("x.argmax(keepdim=True)", x=CUBE),
    same("x.max(1).values, x.min(dim=1).indices", x=CUBE),
    same("gt.max(x, y), x.min(other=y)", x=floats("2 3"), y=floats("3")),
]
