"""Rows for the operations in `_ops/shape/padding.py`."""

from tests.ops.operands import CUBE
from tests.ops.table import INF, NAN, Case, bools, exact, floats, ints


def padded(amounts, mode="constant", value=None, x=CUBE):
    arguments = f"x, {amounts}, {mode!r}, {value}"
    return Case(f"gt.pad({arguments})", f"F.pad({arguments})", x=x)


CASES = [
    *[
        Case(f"gt.pad_sequence({given})", f"torch.nn.utils.rnn.pad_sequence({given})", a=a, b=b)
        for given, a, b in [
            ("[a, b, a]", floats("seq=3 feature=2"), floats("seq=1 2")),
            ("[a, b], True, -1, 'left'", ints("2"), ints("time=4")),
            ("[a, b], batch_first=True", bools("0"), bools("2")),
        ]
    ],
    padded((1, 2)),
    padded((-1, 2, 1, -2), value=1.5),
    padded((1, 0), value=-INF, x=exact([1.0, NAN])),
    padded((1, 1, 1, 0), value=7, x=ints("0 2")),
    padded((3, 1, 0, 2), "reflect"),
    padded((-2, 3), "reflect"),
    padded((2, 5, 1, -1), "replicate"),
    padded((4, 1, 2, 0), "circular"),
    padded((-1, 2), "circular"),
]
