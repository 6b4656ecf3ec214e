"""Rows for the operations in `_ops/reduce/counting.py`."""

from tests.ops.operands import EMPTY_ROWS, NANS, SCALAR, ZEROS
from tests.ops.table import INF, NAN, Case, bools, exact, floats, ints, same

CASES = []

for name in ("count_nonzero",):
    CASES += [
        Case(f"gt.{name}(x, 'seq')", f"x.{name}(1)", x=bools("batch=4 seq=2")),
        same(f"x.{name}()", x=NANS, smooth=False),
        same(f"x.{name}(1)", x=ZEROS),
        same(f"x.{name}(1)", x=EMPTY_ROWS),
        same(f"x.{name}()", x=SCALAR),
        same(f"x.{name}(0)", x=ints("3 4", dtype="int8")),
    ]

CASES += [
    same("gt.bincount(x)", x=ints("seq=9", 0, 5, dtype="uint8")),
    Case("x.bincount(w, 7)", "w.new_zeros(7).index_add(0, x, w)", x=ints("9", 0, 5), w=floats("9")),
    same("x.bincount(minlength=2)", x=ints("0")),
    same("gt.unique(x)", x=ints("3 4", -2, 3)),
    same("x.unique(return_inverse=True, return_counts=True)", x=ints("row=3 4", -2, 3)),
    same("x.unique(return_counts=True)", x=exact([2.0, NAN, 1.0, 2.0, INF], grad=False)),
    same("x.unique(return_inverse=True)", x=bools("5")),
    same("x.unique(return_inverse=True)", x=ints("")),
    same("x.unique(return_counts=True)", x=ints("0")),
    same("gt.histc(x, 4, -1, 1)", x=floats("3 4", grad=False)),
]
