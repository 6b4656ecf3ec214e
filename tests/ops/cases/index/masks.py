"""Rows for the operations in `_ops/index/masks.py`."""

from tests.ops.operands import EDGES, SCALAR
from tests.ops.table import NAN, bools, exact, floats, ints, same

X = floats("batch=2 feature=3")
MASK = exact([[True, False, True], [False, False, True]], ("batch", "seq"))

CASES = [
    same("gt.masked_fill(x, m, -inf)", x=X, m=bools("feature=3")),
    same("x.masked_fill(m, v)", x=X, m=bools("2 1"), v=floats("")),
    same("x.masked_fill(m, 2)", x=EDGES, m=bools("10")),
    same("x.masked_fill(m, 2)", x=floats(""), m=bools("")),
    same("x.masked_fill(m, 2**62 + 1)", x=ints("2 4"), m=bools("2 named=4")),
    same("x.masked_fill(m, True)", x=bools("2 4"), m=bools("4")),
    same("gt.masked_select(x, m)", x=floats("4 1 3"), m=MASK),
    same("x.masked_select(m)", x=SCALAR, m=exact(True)),
    same("gt.nonzero(x)", x=exact([[0.0, NAN, -0.0], [2.0, 0.0, 1.0]], grad=False)),
    same("m.nonzero(as_tuple=True)", m=MASK),
    same("x.nonzero()", x=exact(3)),
    same("x.nonzero()", x=ints("0 2")),
    same("gt.argwhere(x)", x=ints("2 3", 0, 2)),
    same(
        "x.masked_scatter(m, s)", x=floats("row=2 3"), m=exact([True, False, True]), s=floats("5")
    ),
]
