"""Rows for the operations in `_ops/index/getitem.py`."""

from tests.ops.operands import CUBE, MATRIX, SCALAR, VECTOR
from tests.ops.table import Case, exact, floats, ints, same

MASK = exact([[True, False, True], [False, False, True]], ("batch", "seq"))

CASES = [
    same("[a * b for a, b in zip(x, x.flip(0))]", x=MATRIX),
    same("x[1]", x=CUBE),
    same("x[1:3]", x=VECTOR),
    same("x[-1, 2, 0]", x=CUBE),
    same("x[:, 1:, None, :-1]", x=CUBE),
    same("x[..., 1::2]", x=CUBE),
    same("x[:, -7:]", x=CUBE),
    same("x[:, 3:]", x=CUBE),
    same("x[None, ...]", x=SCALAR),
    Case("x[:, ::-2]", "x.flip(1)[:, ::2]", x=CUBE),
    same("x[i]", x=MATRIX, i=ints("batch=2 seq=4", 0, 3)),
    same("x[i]", x=floats("5 40"), i=ints("9", 0, 5)),
    same("x[:, i]", x=CUBE, i=ints("5", 0, 3, dtype="int32")),
    same("x[i, :, j]", x=CUBE, i=ints("3 1", 0, 2), j=ints("1 2", 0, 4)),
    same("x[:, i, j]", x=CUBE, i=ints("5", 0, 3), j=ints("5", 0, 4)),
    same("x[:, i]", x=CUBE, i=ints("", 0, 3)),
    same("x[i]", x=VECTOR, i=ints("", 0, 3)),
    same("x[i]", x=MATRIX, i=ints("0", 0, 3)),
    same("x[:, [2, -1, 0]]", x=CUBE),
    same("x[m]", x=CUBE, m=MASK),
    same("x[:, m]", x=CUBE, m=exact([False, True, True])),
    same("x[m]", x=VECTOR, m=exact([False] * 5)),
    same("x[m]", x=SCALAR, m=exact(True)),
]
