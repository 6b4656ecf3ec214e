"""Rows for the operations in `_ops/pointwise/exp_log.py`."""

from tests.ops.operands import EDGE_COLUMNS, EDGE_ROWS, EDGES, features
from tests.ops.table import INF, NAN, Case, exact, floats, same

CORNERS = [0.0, -0.0, 1.0, -2.0, 0.5, INF, -INF, NAN]
DOMAINS = {
    **dict.fromkeys(["exp2", "expm1"], (-3, 3)),
    "log1p": (-0.9, 0.9),
    **dict.fromkeys(["log2", "log10"], (0.2, 4)),
}
# Where PyTorch's gradient is NaN and ours is 0, the reference passes none on.
AT_EDGES = {
    "logaddexp": "x.where(x != -inf, x.detach()).logaddexp(y.where(y != -inf, y.detach()))",
    "xlogy": "x.xlogy(y.where((x != 0) | (y != 0), y.detach()))",
}

CASES = []

for name in ("exp", "log"):
    for x in (floats("batch=2 9", 0.1, 3), exact(CORNERS), floats("", 0.1, 3), floats("0")):
        CASES.append(same(f"(gt.{name}(x), x.{name}())", x=x))

for name, domain in DOMAINS.items():
    CASES += [
        same(f"gt.{name}(x)", x=features(*domain)),
        same(f"x.{name}()", x=EDGES),
        same(f"(x.{name}(), y.{name}())", x=floats("", *domain), y=floats("0 2")),
    ]

for name in ("logaddexp", "xlogy"):
    CASES += [
        same(f"gt.{name}(x, y)", x=features(), y=floats("3", 0.5, 2)),
        Case(f"x.{name}(y)", AT_EDGES.get(name, f"x.{name}(y)"), x=EDGE_ROWS, y=EDGE_COLUMNS),
        same(f"x.{name}(y)", x=floats("0 1"), y=floats("", 0.5, 2)),
    ]
