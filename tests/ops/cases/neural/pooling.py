"""Rows for the operations in `_ops/neural/pooling.py`."""

from tests.ops.operands import IMAGE, IMAGES, SEQUENCES
from tests.ops.table import INF, NAN, alike, exact, floats

TIES = exact([[[1.0, 2.0, 2.0], [2.0, 0.0, 2.0], [-INF, -INF, 2.0]]])

CASES = [
    alike("max_pool1d(x, 2)", x=SEQUENCES),
    alike("max_pool1d(x, 3, 2, 1, 2, True)", x=SEQUENCES),
    alike("max_pool1d(x, 2)", x=exact([[1.0, NAN, 3.0, 2.0]])),
    alike("max_pool1d(x, 3, dilation=2, ceil_mode=True)", x=floats("4 3")),
    alike("max_pool2d(x, 3, 2, 1)", x=IMAGES),
    alike("max_pool2d(x, (2, 3), padding=1, ceil_mode=True)", x=IMAGE),
    alike("max_pool2d(x, 2, 1, 1)", x=TIES),
    alike("max_pool2d(x, 2)", x=floats("0 2 4 4")),
    alike("avg_pool1d(x, 3, 2, 1)", x=SEQUENCES),
    alike("avg_pool1d(x, 4, 3, 1, True)", x=floats("2 7")),
    alike("avg_pool2d(x, 2)", x=IMAGES),
    alike("avg_pool2d(x, (3, 2), 2, 1, True, False)", x=IMAGES),
    alike("avg_pool2d(x, 3, 2, 1, True)", x=IMAGES),
    alike("adaptive_avg_pool1d(x, 3)", x=SEQUENCES),
    alike("adaptive_avg_pool1d(x, 3)", x=exact([[1.0, INF, 2.0, 3.0, 4.0]])),
    alike("adaptive_avg_pool2d(x, 1)", x=IMAGES),
    alike("adaptive_avg_pool2d(x, (None, 3))", x=IMAGES),
    alike("adaptive_avg_pool2d(x, (7, 4))", x=IMAGE),
    alike("adaptive_max_pool1d(x, 1)", x=SEQUENCES),
    alike("adaptive_max_pool1d(x, 9)", x=SEQUENCES),
    alike("adaptive_max_pool2d(x, (3, 4))", x=IMAGES),
    alike("adaptive_max_pool2d(x, 1)", x=TIES),
    alike("adaptive_max_pool2d(x, 2)", x=TIES),
]
