"""Quantiles, differences, membership, sums that skip NaN, and batches of sequences."""

from tests.ops.cases.statistics import CUBE, EMPTY, NANS, SCALAR, TIES, same
from tests.ops.table import NAN, Case, bools, exact, floats, ints

LEVELS = exact([0.0, 0.25, 0.625, 1.0], ("level",), grad=False)
GAPS = exact([[1.0, NAN, 3.0], [NAN, 0.5, -1.0]])

CASES = [
    same("x.nansum(), x.nanmean()", x=GAPS),
    same("gt.nansum(x, 1), gt.nanmean(x, 0, True)", x=GAPS),
    Case("x.nanmean(('batch', 'feature'))", "x.nanmean((0, 2))", x=CUBE),
    same("x.nansum(0)", x=ints("3 2", dtype="int8")),
    same("x.nanmean(0)", x=exact([[NAN, 1.0], [NAN, 2.0]], grad=False)),
    same("gt.quantile(x, 0.3)", x=CUBE),
    Case("x.quantile(q, 'seq', True)", "x.quantile(q, 1, True)", x=CUBE, q=LEVELS),
    same("x.quantile(q)", x=SCALAR, q=exact(0.5, grad=False)),
    same("x.quantile(0.25, 1)", x=exact([[1.0, NAN, 3.0], [2.0, 0.5, -1.0]], grad=False)),
    *[
        same(f"x.quantile(q, -1, interpolation={how!r})", x=CUBE, q=LEVELS)
        for how in ("lower", "higher", "nearest", "midpoint")
    ],
    Case("x.diff(dim='seq')", "x.diff(dim=1)", x=CUBE),
    same(
        "gt.diff(x, 2, dim=-1, prepend=a, append=b)",
        x=floats("2 3"),
        a=floats("2 1"),
        b=floats("2 2"),
    ),
    same("x.diff(dim=0)", x=ints("1 3")),
    same("gt.isin(x, among)", x=ints("batch=3 seq=4", -3, 4), among=ints("2 2", -2, 2)),
    same("gt.isin(x, among, invert=True)", x=NANS, among=exact([3.0, NAN, -1.0])),
    same("gt.isin(x, 0.0)", x=TIES),
    same("gt.isin(x, among)", x=TIES, among=EMPTY),
    Case("gt.isin(x, among)", "x == among", x=bools("5"), among=bools("")),
    *[
        Case(f"gt.pad_sequence({given})", f"torch.nn.utils.rnn.pad_sequence({given})", a=a, b=b)
        for given, a, b in [
            ("[a, b, a]", floats("seq=3 feature=2"), floats("seq=1 2")),
            ("[a, b], True, -1, 'left'", ints("2"), ints("time=4")),
            ("[a, b], batch_first=True", bools("0"), bools("2")),
        ]
    ],
]
