"""Rows for the operations in `_ops/reduce/logsumexp.py`."""

from tests.ops.operands import CUBE, EMPTY_ROWS, NANS, SCALAR
from tests.ops.table import INF, Case, exact, same

CASES = []

for name in ("logsumexp",):
    CASES += [
        Case(f"x.{name}('seq')", f"x.{name}(1)", x=CUBE),
        Case(
            f"gt.{name}(x, (-1, 'batch'), keepdim=True)", f"x.{name}((0, 2), keepdim=True)", x=CUBE
        ),
        same(f"x.{name}(0)", x=SCALAR, smooth=False),
        same(f"x.{name}(0)", x=EMPTY_ROWS),
        same(f"x.{name}(1)", x=NANS),
    ]

CASES += [
    same("x.logsumexp(1)", x=EMPTY_ROWS),
    Case(
        "x.logsumexp(1)",
        # PyTorch's gradient is NaN for a row of minus infinity, and ours is 0.
        "x.where(x != -inf, x.detach()).logsumexp(1)",
        x=exact([[-INF, -INF], [INF, 0.0], [1000.0, 999.0], [-INF, 1.0]]),
        slack=8,
    ),
]
