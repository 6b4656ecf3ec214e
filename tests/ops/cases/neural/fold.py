"""Rows for the operations in `_ops/neural/fold.py`."""

from tests.ops.operands import IMAGE, IMAGES
from tests.ops.table import alike, floats

CASES = [
    # The last call is not `unfold`, since that name's rule is the method's.
    alike("unfold(x, 3, padding=1).clone()", x=IMAGES),
    alike("unfold(x, (2, 3), (2, 1), 0, (1, 2)).clone()", x=IMAGE),
    alike("fold(x, (4, 3), 2)", x=floats("batch=2 8 6")),
    alike("fold(x, 4, (3, 1), 1, (1, 0), 2)", x=floats("6 4")),
]
