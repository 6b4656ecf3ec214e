"""Windows as columns, and the loss over alignments."""

from tests.ops.cases.windows import IMAGE, IMAGES, alike
from tests.ops.table import exact, floats, ints

SCORES = floats("time=5 batch=3 class=4")
TARGETS = exact([[1, 1, 2], [3, 2, 9], [0, 0, 0]])


def _ctc(options, frames, lengths, targets=TARGETS):
    call = f"ctc_loss(x.log_softmax(-1), y, frames, lengths{options})"
    return alike(call, x=SCORES, y=targets, frames=exact(frames), lengths=exact(lengths))


CASES = [
    # The last call is not `unfold`, since that name's rule is the method's.
    alike("unfold(x, 3, padding=1).clone()", x=IMAGES),
    alike("unfold(x, (2, 3), (2, 1), 0, (1, 2)).clone()", x=IMAGE),
    alike("fold(x, (4, 3), 2)", x=floats("batch=2 8 6")),
    alike("fold(x, 4, (3, 1), 1, (1, 0), 2)", x=floats("6 4")),
    _ctc("", [5, 4, 2], [3, 2, 0]),
    _ctc(", reduction='none', zero_infinity=True", [3, 2, 5], [3, 2, 0]),
    _ctc(", 3, 'sum'", [5, 5, 1], [2, 1, 1], ints("batch=3 2", 0, 3)),
]
