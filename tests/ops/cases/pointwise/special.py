"""Rows for the operations in `_ops/pointwise/special.py`."""

from tests.ops.operands import EDGE_VALUES, EDGES, features
from tests.ops.table import exact, floats, same

DOMAINS = {
    **dict.fromkeys(["erf", "erfc"], (-3, 3)),
    "erfinv": (-0.9, 0.9),
    "lgamma": (0.2, 4),
    "logit": (0.1, 0.9),
}

CASES = []

for name, domain in DOMAINS.items():
    CASES.append(same(f"gt.{name}(x)", x=features(*domain)))
    # At -0.0, the sign of PyTorch's slope of logit depends on the place in the tensor.
    CASES.append(
        same(f"x.{name}()", x=exact([0.0, *EDGE_VALUES[2:]]) if name == "logit" else EDGES)
    )
    CASES.append(same(f"(x.{name}(), y.{name}())", x=floats("", *domain), y=floats("0 2")))

CASES += [
    same("x.lgamma()", x=floats("9", -2.9, -2.1), slack=10),
    same("x.logit(0.25)", x=exact([*EDGE_VALUES, 0.25, 0.75])),
]
