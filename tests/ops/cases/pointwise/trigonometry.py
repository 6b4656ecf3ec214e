"""Rows for the operations in `_ops/pointwise/trigonometry.py`."""

from tests.ops.operands import EDGE_COLUMNS, EDGE_ROWS, EDGES, features
from tests.ops.table import exact, floats, same

DOMAINS = {
    **dict.fromkeys(["sin", "cos", "atan", "sinh", "cosh", "asinh"], (-3, 3)),
    **dict.fromkeys(["tan", "asin", "acos", "atanh"], (-0.9, 0.9)),
    "acosh": (1.2, 4),
}

CASES = []

for name, domain in DOMAINS.items():
    CASES += [
        same(f"gt.{name}(x)", x=features(*domain)),
        same(f"x.{name}()", x=EDGES),
        same(f"(x.{name}(), y.{name}())", x=floats("", *domain), y=floats("0 2")),
    ]

for name in ("atan2",):
    CASES += [
        same(f"gt.{name}(x, y)", x=features(), y=floats("3", 0.5, 2)),
        same(f"x.{name}(y)", x=EDGE_ROWS, y=EDGE_COLUMNS),
        same(f"x.{name}(y)", x=floats("0 1"), y=floats("", 0.5, 2)),
    ]

CASES += [
    same("(x.sin(), x.cos())", x=exact([1e4, -1e5, 3e6, 2.0**100]), half=False),
    same("gt.deg2rad(x)", x=floats("2 3")),
    same("x.rad2deg()", x=floats("3")),
]
