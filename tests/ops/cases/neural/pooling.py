"""Rows for the operations in `_ops/neural/pooling.py`."""

from tests.ops.operands import IMAGE, IMAGES, SEQUENCES, VOLUMES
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
    alike("max_pool3d(x, 3, 2, 1)", x=VOLUMES),
    alike("max_pool3d(x, (1, 2, 2), ceil_mode=True)", x=floats("2 2 3 3")),
    alike("max_pool1d(x, 3, 2, 1, 2, True, return_indices=True)", x=SEQUENCES),
    alike("max_pool2d(x, 2, 1, 1, return_indices=True)", x=TIES),
    alike("max_pool3d(x, 2, return_indices=True)", x=VOLUMES),
    alike("avg_pool2d(x, 2, divisor_override=3)", x=IMAGE),
    alike("avg_pool3d(x, 3, 2, 1, True, False)", x=VOLUMES),
    alike("lp_pool1d(x, 2, 3, 2)", x=SEQUENCES),
    alike("lp_pool2d(x, 1.5, 2, ceil_mode=True)", x=floats("2 3 5", 0.1, 2)),
    alike("lp_pool2d(x, 2, 2)", x=exact([[[0.0, 0.0], [0.0, 0.0]]])),
    alike("lp_pool3d(x, 4, 2)", x=VOLUMES),
    alike("adaptive_avg_pool3d(x, (3, None, 2))", x=VOLUMES),
    alike("adaptive_max_pool2d(x, (2, 3), True)", x=IMAGE),
    alike("adaptive_max_pool3d(x, (2, 2, 1), return_indices=True)", x=VOLUMES),
]
