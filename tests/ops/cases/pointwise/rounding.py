"""Rows for the operations in `_ops/pointwise/rounding.py`."""

from tests.ops.operands import EDGES, features
from tests.ops.table import exact, floats, same

DOMAINS = {**dict.fromkeys(["floor", "ceil", "trunc", "round", "frac"], (-3, 3))}

CASES = []

for name, domain in DOMAINS.items():
    CASES += [
        same(f"gt.{name}(x)", x=features(*domain)),
        same(f"x.{name}()", x=EDGES),
        same(f"(x.{name}(), y.{name}())", x=floats("", *domain), y=floats("0 2")),
    ]

CASES += [
    same("x.round()", x=exact([0.5, 1.5, 2.5, -0.5, -1.5, 2.0**23 + 1]), half=False),
    same("(x.round(decimals=2), x.round(decimals=-1))", x=floats("9", -50, 50), half=False),
    same("(x.floor(), x.ceil(), x.trunc(), x.round(), x.sign())", x=exact([2**62 + 1, 0, -3])),
]
