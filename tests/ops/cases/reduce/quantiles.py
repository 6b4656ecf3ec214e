"""Rows for the operations in `_ops/reduce/quantiles.py`."""

from tests.ops.operands import CUBE, EMPTY_ROWS, NANS, SCALAR, TIES
from tests.ops.table import NAN, Case, exact, ints, same

LEVELS = exact([0.0, 0.25, 0.625, 1.0], ("level",), grad=False)

CASES = []

for name in ("median",):
    CASES += [
        same(f"gt.{name}(x)", x=CUBE),
        same(f"x.{name}()", x=TIES),
        same(f"x.{name}(1)", x=TIES),
        same(f"x.{name}(0)", x=ints("3 4", 0, 200, dtype="uint8")),
    ]

for name in ("median",):
    CASES += [
        Case(f"x.{name}('seq', keepdim=True)", f"x.{name}(1, keepdim=True)", x=CUBE),
        same(f"x.{name}()", x=NANS),
        same(f"x.{name}(-1)", x=NANS),
        same(f"x.{name}(0)", x=SCALAR),
        same(f"x.{name}(0)", x=EMPTY_ROWS),
    ]

CASES += [
    same("gt.quantile(x, 0.3)", x=CUBE),
    Case("x.quantile(q, 'seq', True)", "x.quantile(q, 1, True)", x=CUBE, q=LEVELS),
    same("x.quantile(q)", x=SCALAR, q=exact(0.5, grad=False)),
    same("x.quantile(0.25, 1)", x=exact([[1.0, NAN, 3.0], [2.0, 0.5, -1.0]], grad=False)),
    *[
        same(f"x.quantile(q, -1, interpolation={how!r})", x=CUBE, q=LEVELS)
        for how in ("lower", "higher", "nearest", "midpoint")
    ],
    same("x.median()", x=EMPTY_ROWS),
]
