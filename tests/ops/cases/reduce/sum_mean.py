"""Rows for the operations in `_ops/reduce/sum_mean.py`."""

from tests.ops.operands import COUNTS, CUBE
from tests.ops.table import INF, NAN, Case, bools, exact, floats, ints, same

GAPS = exact([[1.0, NAN, 3.0], [NAN, 0.5, -1.0]])

CASES = [
    *[
        case
        for name in ("sum", "mean")
        for case in (
            Case(f"gt.{name}(x, 'seq')", f"x.{name}(1)", x=CUBE),
            same(f"x.{name}()", x=CUBE),
            same(f"x.{name}(-1, keepdim=True)", x=floats("3 feature=37")),
            Case(f"x.{name}(('feature', 0))", f"x.{name}((2, 0))", x=CUBE),
            Case(f"x.{name}(keepdim=True)", f"x.{name}((0, 1, 2), keepdim=True)", x=CUBE),
            same(f"(x.{name}(), x.{name}(0), x.{name}(-1, keepdim=True))", x=floats("")),
            same(f"(x.{name}(), x.{name}(0), x.{name}(1))", x=floats("0 3")),
            same(f"x.{name}(1)", x=exact([[INF, 1.0], [INF, -INF], [NAN, 0.0]])),
        )
    ],
    same("x.sum(0)", x=bools("5 2")),
    same("x.sum()", x=ints("9", 100, 127, dtype="int8")),
    same("x.sum()", x=ints("9", 100, 255, dtype="uint8")),
    same("x.nansum(), x.nanmean()", x=GAPS),
    same("gt.nansum(x, 1), gt.nanmean(x, 0, True)", x=GAPS),
    Case("x.nanmean(('batch', 'feature'))", "x.nanmean((0, 2))", x=CUBE),
    same("x.nansum(0)", x=ints("3 2", dtype="int8")),
    same("x.nanmean(0)", x=exact([[NAN, 1.0], [NAN, 2.0]], grad=False)),
    same("x.sum(0, dtype=gt.int32)", x=COUNTS),
    same("x.mean(dtype=gt.float64)", x=COUNTS),
    same("x.nansum(dtype=gt.float64)", x=COUNTS),
    same("x.nanmean(0, dtype=gt.float32)", x=CUBE),
]
