"""Rows for the operations in `_ops/reduce/searching.py`."""

from tests.ops.operands import EMPTY_ROWS, NANS, TIES
from tests.ops.table import INF, NAN, Case, bools, exact, ints, same

CASES = [
    same("gt.isin(x, among)", x=ints("batch=3 seq=4", -3, 4), among=ints("2 2", -2, 2)),
    same("gt.isin(x, among, invert=True)", x=NANS, among=exact([3.0, NAN, -1.0])),
    same("gt.isin(x, 0.0)", x=TIES),
    same("gt.isin(x, among)", x=TIES, among=EMPTY_ROWS),
    Case("gt.isin(x, among)", "x == among", x=bools("5"), among=bools("")),
    same("gt.searchsorted(s, x)", s=exact([-1.0, 0.0, 0.0, 1.0, 3.0]), x=TIES),
    same("gt.searchsorted(s, x, side='right')", s=exact([-1.0, 0.0, 0.0, 1.0, 3.0]), x=NANS),
    *(
        same(f"gt.searchsorted(s, x, right={right})", s=exact([[1.0, 1, 3], [-INF, 0, 0]]), x=x)
        for x in (TIES, NANS)
        for right in (False, True)
    ),
    same("gt.searchsorted(s, 3)", s=exact([1, 3, 5])),
    same("gt.searchsorted(s, x)", s=ints("0"), x=ints("2")),
    same("gt.bucketize(x, b, right=True)", x=ints("row=2 3", 0, 6), b=exact([1, 3, 4])),
]
