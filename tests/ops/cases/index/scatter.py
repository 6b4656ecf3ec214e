"""Rows for the operations in `_ops/index/scatter.py`."""

from tests.ops.operands import CUBE, MATRIX
from tests.ops.table import Case, bools, exact, floats, ints, same

MASK = exact([[True, False, True], [False, False, True]], ("batch", "seq"))

CASES = [
    Case(
        "gt.scatter(x, 'column', i, y)",
        "x.scatter(1, i, y)",
        x=MATRIX,
        i=exact([[3, 0], [1, 2], [0, 1]]),
        y=floats("3 2"),
    ),
    same("x.scatter(0, i, 2.5)", x=MATRIX, i=ints("2 4", 0, 3)),
    same("x.scatter(0, i, True)", x=bools("4"), i=ints("2", 0, 4)),
    same("gt.scatter_add(x, 1, i, y)", x=CUBE, i=ints("2 5 4", 0, 3), y=floats("2 5 4")),
    same("x.scatter_add(0, i.expand(6, 4), y)", x=MATRIX, i=ints("6 1", 0, 3), y=floats("6 4")),
    same("x.scatter_add(0, i, y)", x=ints("3"), i=ints("7", 0, 3), y=ints("7")),
    Case(
        "gt.index_add(x, 'row', i, y)",
        "x.index_add(0, i, y)",
        x=MATRIX,
        i=ints("edge=6", 0, 3),
        y=floats("edge=6 column=4"),
    ),
    same("x.index_add(0, i, y)", x=floats("3 40"), i=ints("6", 0, 3), y=floats("6 40")),
    same("x.index_add(1, i, y, alpha=-2)", x=CUBE, i=ints("5", 0, 3), y=floats("2 5 4")),
    same("gt.index_put(x, (i, j), y)", x=CUBE, i=exact([0, 1]), j=exact([2, 0]), y=floats("4")),
    same("x.index_put([i], y, True)", x=MATRIX, i=ints("5", 0, 3), y=floats("5 4")),
    same("x.index_put((m,), y)", x=CUBE, m=MASK, y=floats("3 1")),
    Case("x.index_put((m,), 0.5)", "x.masked_fill(m[..., None], 0.5)", x=CUBE, m=MASK),
    same("gt.index_copy(x, 1, i, y)", x=MATRIX, i=exact([3, 0]), y=floats("3 2")),
    same("x.index_fill(1, i, 2.5)", x=CUBE, i=exact([2, 0, 2])),
    same("gt.index_fill(x, 0, i, y)", x=MATRIX, i=exact([2, 0]), y=floats("")),
]
