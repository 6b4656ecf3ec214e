"""Rows for the operations in `_ops/pointwise/clamping.py`."""

from tests.ops.operands import EDGE_COLUMNS, EDGE_ROWS, EDGES, features
from tests.ops.table import NAN, Case, bools, exact, floats, ints, same

X = floats("batch=2 feature=3")
LOW = floats("3", -1, 0.5)
HIGH = floats("2 1", -0.5, 1)

CASES = []

for name in ("maximum", "minimum"):
    CASES += [
        same(f"gt.{name}(x, y)", x=features(), y=floats("3", 0.5, 2)),
        same(f"x.{name}(y)", x=EDGE_ROWS, y=EDGE_COLUMNS),
        same(f"x.{name}(y)", x=floats("0 1"), y=floats("", 0.5, 2)),
    ]

for make in (ints, bools):
    CASES += [same("(gt.maximum(x, y), gt.minimum(x, y))", x=make("2 5"), y=make("5"))]

CASES += [
    same("gt.clamp(x, -1, 0.5)", x=X),
    same("gt.clamp(x, low, high)", x=X, low=LOW, high=HIGH),
    same("(x.clip(min=low), x.clip(max=high))", x=X, low=LOW, high=HIGH),
    same("(gt.clamp_min(x, low), gt.clamp_max(x, high))", x=X, low=LOW, high=HIGH),
    same("(x.clamp(0, 1), x.clamp(1, 0), x.clamp(min=0.5), x.clamp(max=0.5))", x=EDGES),
    same("(x.clamp_min(y), x.clamp_max(y))", x=EDGE_ROWS, y=EDGE_COLUMNS),
    same(
        "x.clamp(low, high)",
        x=exact([[[0.0, 1.0, 2.0, NAN]] * 3] * 3),
        low=exact([[[0.0], [1.0], [2.0]]] * 3),
        high=exact([[[0.0]], [[1.0]], [[2.0]]]),
    ),
    same("(x.clamp(-2, 3), x.clamp_min(0), x.clamp_max(0))", x=ints("9", dtype="int8")),
    Case("(gt.maximum(x, 0.5), gt.minimum(1, x))", "(x.clamp_min(0.5), x.clamp_max(1))", x=X),
    same("gt.nan_to_num(x, 1.0, 2.0, -3.0)", x=EDGES),
    same("x.nan_to_num()", x=EDGES, half=False),
    same("x.nan_to_num()", x=ints("3")),
]
