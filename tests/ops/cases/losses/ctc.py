"""Rows for the operations in `_ops/losses/ctc.py`."""

from tests.ops.table import alike, exact, floats, ints

TARGETS = exact([[1, 1, 2], [3, 2, 9], [0, 0, 0]])
SCORES = floats("time=5 batch=3 class=4")


def _ctc(options, frames, lengths, targets=TARGETS):
    call = f"ctc_loss(x.log_softmax(-1), y, frames, lengths{options})"
    return alike(call, x=SCORES, y=targets, frames=exact(frames), lengths=exact(lengths))


CASES = [
    _ctc("", [5, 4, 2], [3, 2, 0]),
    _ctc(", reduction='none', zero_infinity=True", [3, 2, 5], [3, 2, 0]),
    _ctc(", 3, 'sum'", [5, 5, 1], [2, 1, 1], ints("batch=3 2", 0, 3)),
]
