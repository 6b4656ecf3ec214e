"""Rows for the operations in `_ops/reduce/softmax.py`."""

from tests.ops.operands import COUNTS, CUBE
from tests.ops.table import INF, NAN, Case, alike, exact, floats, same

EDGES = [
    [0.0, -INF, 1.0],
    [-INF, -INF, -INF],
    [INF, 0.0, 1.0],
    [NAN, 0.0, 1.0],
    [1e4, -1e4, 1e4],
]

CASES = [
    *[
        case
        for name in ("softmax", "log_softmax")
        for case in (
            Case(f"gt.{name}(x, 'feature')", f"F.{name}(x, 1)", x=floats("batch=3 feature=37")),
            Case(f"gt.{name}(x, 0)", f"F.{name}(x, 0)", x=floats("batch=3 feature=5")),
            Case(f"x.{name}(-2)", f"x.{name}(-2)", x=floats("2 3 19")),
            Case(f"gt.{name}(x, 1)", f"F.{name}(x, 1)", x=floats("3 1")),
            Case(f"gt.{name}(x, 0)", f"F.{name}(x, 0)", x=floats("")),
            Case(f"gt.{name}(x, 1)", f"F.{name}(x, 1)", x=floats("0 3")),
            Case(f"gt.{name}(x, 1)", f"F.{name}(x, 1)", x=floats("3 0")),
            Case(f"gt.{name}(x, 1)", f"F.{name}(x, 1)", x=exact(EDGES)),
            Case(f"gt.{name}(x.T, 0)", f"F.{name}(x.T, 0)", x=exact(EDGES)),
        )
    ],
    Case("gt.gumbel_softmax(x, dim='seq')", "F.gumbel_softmax(x, dim=1)", x=CUBE, random=True),
    alike("gumbel_softmax(x, 0.5, True, dim=-1)", x=CUBE, random=True),
    same("gt.softmax(x, -1, dtype=gt.float32)", x=CUBE),
    same("x.log_softmax(0, dtype=gt.float64)", x=COUNTS),
    alike("softmin(x, 1)", x=floats("batch=3 4")),
]
