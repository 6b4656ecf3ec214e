"""Rows for the operations in `_ops/reduce/sorting.py`."""

from tests.ops.operands import CUBE, EMPTY_ROWS, NANS, SCALAR, TIES
from tests.ops.table import Case, bools, floats, ints, same

CASES = [
    Case("gt.sort(x, 'seq')", "x.sort(1)", x=CUBE),
    Case("gt.argsort(x, 'batch', True)", "x.argsort(0, True)", x=CUBE),
    *(
        same(f"x.sort(dim=-1, descending={descending}, stable=True)", x=x)
        for x in (TIES, NANS, SCALAR, EMPTY_ROWS, bools("2 5"), ints("2 9", -3, 3, dtype="int16"))
        for descending in (False, True)
    ),
    Case("gt.topk(x, 2, 'seq')", "x.topk(2, 1)", x=CUBE),
    same("x.topk(3, -1, largest=False)", x=CUBE),
    same("x.topk(2, 1)", x=NANS),
    same("x.topk(0, 1)", x=CUBE),
    Case("x.kthvalue(2, 'seq')", "x.kthvalue(2, 1)", x=floats("batch=2 seq=5")),
    same("gt.kthvalue(x, 3, 0, True)", x=floats("3 2")),
]
