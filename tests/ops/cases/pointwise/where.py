"""Rows for the operations in `_ops/pointwise/where.py`."""

from tests.ops.table import INF, NAN, bools, exact, floats, ints, same

CORNERS = [0.0, -0.0, 1.0, -2.0, 0.5, INF, -INF, NAN]
SQUARE = [CORNERS] * len(CORNERS)
TURNED = [[value] * len(CORNERS) for value in CORNERS]

CASES = [
    same("gt.where(m, x, y)", m=bools("batch=4 1"), x=floats("4 feature=3"), y=floats("3")),
    same("(gt.where(m, x, 0.0), gt.where(m, -inf, x))", m=bools("6"), x=floats("6")),
    same("(gt.where(m, 1.0, 2), gt.where(m, 1, 2), gt.where(m, True, False))", m=bools("6")),
    same("gt.where(m, x, y)", m=bools("6"), x=ints("6"), y=ints("")),
    same("gt.where(m, x, y)", m=bools("6"), x=bools("6"), y=bools("6")),
    same("gt.where(x > 0, x, y)", x=exact(SQUARE), y=exact(TURNED)),
    same("gt.where(x > 0)", x=exact([[1, 0], [-1, 2]])),
    same("x.where(c, y)", x=floats("row=2 3"), c=bools("3"), y=floats("2 1")),
]
