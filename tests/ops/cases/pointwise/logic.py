"""Rows for the operations in `_ops/pointwise/logic.py`."""

from functools import partial

from tests.ops.operands import EDGES
from tests.ops.table import NAN, bools, exact, ints, same

CASES = []

for name in ("logical_and", "logical_or", "logical_xor"):
    CASES += [
        same(f"gt.{name}(x, y)", x=bools("batch=4 1"), y=bools("4 feature=5")),
        same(f"x.{name}(y)", x=exact([[0.0], [0.5], [NAN]]), y=exact([0, 256, 2**40])),
    ]

for name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
    CASES += [same(f"gt.{name}(x, y)", x=ints("batch=2 5"), y=ints("5"))]

for make in (bools, partial(ints, low=0, high=256, dtype="uint8")):
    CASES += [same("(x & y, x | y, x ^ y, ~x)", x=make("3 8"), y=make("8"))]

CASES += [
    same("gt.logical_not(x)", x=bools("6")),
    same("(x.logical_not(), n.logical_not())", x=EDGES, n=ints("6", 0, 3)),
    same("gt.bitwise_not(x)", x=ints("5")),
    same("(x & 6, 6 & x, 1 | x, -1 ^ x)", x=ints("8", dtype="int16")),
    same("(x & True, False | x, True ^ x)", x=bools("8")),
]
