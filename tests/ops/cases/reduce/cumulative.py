"""Rows for the operations in `_ops/reduce/cumulative.py`."""

from tests.ops.operands import COUNTS, CUBE, EMPTY_ROWS, NANS, SCALAR, TIES, ZEROS
from tests.ops.table import INF, NAN, Case, bools, exact, floats, ints, same

CASES = []

for name in ("cumsum", "cumprod", "cummax", "logcumsumexp"):
    CASES += [
        Case(f"gt.{name}(x, 'seq')", f"x.{name}(1)", x=CUBE),
        same(f"x.{name}(-1)", x=ZEROS),
        same(f"x.{name}(0)", x=floats("11")),
        same(f"x.{name}(0)", x=SCALAR),
        same(f"x.{name}(1)", x=EMPTY_ROWS),
    ]

CASES += [
    Case("x.diff(dim='seq')", "x.diff(dim=1)", x=CUBE),
    same(
        "gt.diff(x, 2, dim=-1, prepend=a, append=b)",
        x=floats("2 3"),
        a=floats("2 1"),
        b=floats("2 2"),
    ),
    same("x.diff(dim=0)", x=ints("1 3")),
    same("(x > 0).cumsum(0, dtype=gt.int32)", x=COUNTS),
    same("x.cumprod(0, dtype=gt.float32)", x=COUNTS),
    same("x.cumsum(1), x.cumprod(0)", x=ints("3 4", 100, 120, dtype="int8")),
    same("x.cumsum(0)", x=bools("5")),
    same("x.logcumsumexp(0)", x=exact([-INF, -INF, 200.0, -3.0, INF, INF], grad=False)),
    same("x.cummax(1)", x=TIES),
    same("x.cummax(1).values, x.cummax(0).indices", x=NANS),
    same("x.cummax(0)", x=exact([-INF, -INF, 1.0, NAN, INF, NAN, 2.0])),
    same("x.cummax(0)", x=EMPTY_ROWS),
    same("x.cummax(0)", x=floats("1 3")),
    same("x.cummax(0)", x=exact([2**62 + 1, 2**62, 2**62 + 2])),
    same("x.cummax(1)", x=ints("3 9", dtype="int8")),
    same("x.cummax(0)", x=bools("5 2")),
    same("gt.cummin(x, 1)", x=floats("2 seq=5")),
    same("gt.trapezoid(y, dx=0.5, dim=0)", y=floats("seq=4 3")),
    same("gt.trapezoid(y, x, dim=0)", y=floats("seq=4 3"), x=floats("seq=4")),
    same("gt.trapezoid(y, x, dim=-1)", y=floats("2 4"), x=floats("1 4")),
]
