"""Rows for the operations in `_ops/linalg/products.py`."""

from tests.ops.operands import CUBE, MATRIX
from tests.ops.table import INF, NAN, Case, exact, floats, ints, same

CASES = [
    same("gt.vdot(x, y)", x=floats("seq=4"), y=floats("4")),
    same("gt.matmul(x, y)", x=floats("batch=2 feature=3"), y=floats("feature=3 out=4")),
    *(
        same("x @ y", x=floats(left), y=floats(right))
        for left, right in [
            ("3", "3"),
            ("3", "3 4"),
            ("2 3", "3"),
            ("3", "2 3 4"),
            ("2 4 3", "3"),
            ("batch=2 seq=4 3", "3 out=5"),
            ("4 3", "batch=2 3 5"),
            ("batch=2 1 4 3", "head=5 3 2"),
            ("2 0", "0 3"),
            ("0 2 3", "3 4"),
            ("0", "0"),
        ]
    ),
    same("x.matmul(y)", x=ints("2 3"), y=ints("3 4")),
    same("x @ x.mT", x=floats("2 3 4")),
    same("x @ y", x=exact([[INF, 1.0], [NAN, 2.0]]), y=exact([[0.0, 1.0], [1.0, 1.0]])),
    same("gt.mv(x, v)", x=MATRIX, v=floats("column=4")),
    same("x.mv(v)", x=floats("0 4"), v=floats("4")),
    Case(
        "gt.cross(x, y, 'xyz')", "torch.cross(x, y, 1)", x=floats("n=3 xyz=3"), y=floats("1 xyz=3")
    ),
    same("x.cross(y, 0)", x=floats("3 2"), y=floats("3 2")),
    same("gt.dot(x, y)", x=floats("feature=3"), y=floats("3")),
    same("gt.mm(x, y)", x=floats("batch=2 3"), y=floats("3 out=4")),
    same("gt.bmm(x, y)", x=CUBE, y=floats("2 feature=4 5")),
    same("gt.outer(x, y)", x=floats("seq=3"), y=floats("seq=3")),
    same("x.outer(y)", x=ints("seq=3"), y=floats("2")),
]
