"""Rows for the operations in `_ops/reduce/norms.py`."""

from tests.ops.operands import CUBE, EMPTY_ROWS, SCALAR, ZEROS
from tests.ops.table import Case, exact, same

CASES = []

for order in ("0", "1", "2", "3", "0.5", "-1.5", "inf", "-inf"):
    CASES += [
        Case(f"gt.norm(x, {order}, 'feature')", f"x.norm({order}, 2)", x=CUBE, slack=4),
        same(f"x.norm({order}, 1, keepdim=True)", x=ZEROS),
    ]

CASES += [
    same("x.norm(), x.norm('fro', (0, 2))", x=CUBE),
    same("x.norm(inf, 1)", x=exact([[3.0, -3.0, 1.0], [0.0, 0.0, 0.0]])),
    same("x.norm(2, 1)", x=EMPTY_ROWS),
    same("x.norm()", x=SCALAR),
    Case("gt.normalize(x, dim='seq')", "F.normalize(x, dim=1)", x=CUBE),
    Case("gt.normalize(x, 1, dim=(0, 2))", "F.normalize(x, 1, (0, 2))", x=CUBE),
    Case("gt.normalize(x, dim=1, eps=0.5)", "F.normalize(x, dim=1, eps=0.5)", x=ZEROS),
]
