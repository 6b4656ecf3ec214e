"""Rows for the operations in `_ops/pointwise/comparison.py`."""

from tests.ops.operands import EDGE_COLUMNS, EDGE_ROWS, EDGES, features
from tests.ops.table import INF, NAN, bools, exact, floats, ints, same

COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
CORNERS = [0.0, -0.0, 1.0, -2.0, 0.5, INF, -INF, NAN]
COLUMN = [[value] for value in CORNERS]


def _pair():
    return {"x": features(1, 2), "y": floats("3", 3, 4)}


CASES = []

for x in (EDGES, ints("batch=3"), bools("")):
    CASES += [same("(gt.isnan(x), x.isinf(), x.isfinite())", x=x)]

CASES += [
    *(
        case
        for name, symbol in COMPARISONS.items()
        for case in (
            same(f"gt.{name}(x, y)", x=exact(COLUMN), y=exact([CORNERS])),
            same(f"(x.{name}(y), x {symbol} 1, 1 {symbol} x)", x=ints("9", 0, 3), y=ints("", 1, 2)),
        )
    ),
    same("(x == y, x < y)", x=bools("7"), y=bools("7")),
    same("x == 0.1", x=exact([0.1, 0.2]), half=False),
    same("gt.isclose(x, y, 0.5, 0.25)", x=EDGE_ROWS, y=EDGE_COLUMNS),
    same("x.isclose(y, equal_nan=True)", x=EDGE_ROWS, y=EDGE_COLUMNS),
    same("x.isclose(y, 0, 200)", x=exact([-128, 0], dtype="int8"), y=exact(127, dtype="int8")),
    same("(gt.allclose(x, x + 1e-9), x.allclose(y), x.allclose(y, atol=9))", **_pair()),
    same("(gt.equal(x, x), x.equal(x + 1), x.equal(y))", **_pair()),
    same("(x.equal(x), x.allclose(x), y.equal(y))", x=EDGES, y=floats("0")),
]
