"""Rows for the operations in `_ops/reduce/variance.py`."""

from tests.ops.operands import CUBE, EMPTY_ROWS, NANS, SCALAR, ZEROS
from tests.ops.table import Case, floats, same

CASES = []

for name in ("var", "std"):
    CASES += [
        Case(f"x.{name}('seq')", f"x.{name}(1)", x=CUBE),
        Case(
            f"gt.{name}(x, (-1, 'batch'), keepdim=True)", f"x.{name}((0, 2), keepdim=True)", x=CUBE
        ),
        same(f"x.{name}(0)", x=SCALAR, smooth=False),
        same(f"x.{name}(0)", x=EMPTY_ROWS),
        same(f"x.{name}(1)", x=NANS),
    ]

CASES += [
    same("gt.std_mean(x, 1, keepdim=True)", x=CUBE),
    same("gt.std_mean(x, correction=0)", x=CUBE),
    same("gt.std_mean(x, 1, correction=1.5)", x=CUBE),
    same("x.var()", x=CUBE),
    same("x.var(1, unbiased=False), x.std(1, correction=0.5)", x=CUBE),
    same("x.var(1, correction=5)", x=floats("2 3", grad=False)),
    same("x.var(1)", x=EMPTY_ROWS),
    same("x.std(1)", x=ZEROS),
    same("x.var(0)", x=floats("50", 1000, 1001), half=False, slack=20),
    same("gt.var_mean(x, 1, keepdim=True)", x=CUBE),
]
