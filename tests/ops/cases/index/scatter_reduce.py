"""Rows for the operations in `_ops/index/scatter_reduce.py`."""

from tests.ops.operands import CUBE, MATRIX
from tests.ops.table import NAN, Case, exact, floats, ints, same

SPREAD = {"x": MATRIX, "i": ints("3 7", 0, 3), "y": floats("3 7")}
PAIRS = exact([0, 0, 1, 1, 2, 2])

CASES = [
    Case(
        "gt.scatter_reduce(x, 'column', i, y, 'amax')",
        "x.scatter_reduce(1, i, y, 'amax')",
        **SPREAD,
    ),
    *(
        same(f"x.scatter_reduce(1, i, y, '{how}', include_self=False)", **SPREAD)
        for how in ("sum", "mean", "prod", "amin")
    ),
    same(
        "x.scatter_reduce(0, i.expand(6, 4), y, 'mean')",
        x=MATRIX,
        i=ints("6 1", 0, 3),
        y=floats("6 4"),
    ),
    same(
        "x.scatter_reduce(0, i, y, 'prod')",
        x=exact([2.0, 3.0, 0.0, 4.0]),
        i=PAIRS,
        y=exact([0.0, 2.0, 0.0, 0.0, 3.0, 2.0]),
    ),
    same(
        "x.scatter_reduce(0, i, y, 'amax')",
        x=exact([2.0, 1.0, 0.0]),
        i=PAIRS,
        y=exact([2.0, 2.0, 3.0, 3.0, -1.0, -2.0]),
    ),
    same(
        "x.scatter_reduce(0, i, y, 'amin')",
        x=exact([NAN, 1.0, 0.0], grad=False),
        i=PAIRS,
        y=exact([2.0, 2.0, NAN, 0.0, 1.0, NAN], grad=False),
    ),
    same("x.scatter_reduce(0, i, y, 'mean')", x=ints("4"), i=PAIRS, y=ints("6")),
    same(
        "x.scatter_reduce(0, i, y, 'amax', include_self=False)", x=ints("4"), i=PAIRS, y=ints("6")
    ),
    same("gt.index_reduce(x, 1, i, y, 'prod')", x=CUBE, i=ints("5", 0, 3), y=floats("2 5 4")),
    same(
        "x.index_reduce(0, i, y, 'amax', include_self=False)",
        x=floats("4 3"),
        i=PAIRS,
        y=floats("6 3"),
    ),
    same("x.index_reduce(1, i, y, 'mean', include_self=False)", x=MATRIX, i=PAIRS, y=floats("3 6")),
]
