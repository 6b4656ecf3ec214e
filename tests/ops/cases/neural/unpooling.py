"""Rows for the operations in `_ops/neural/unpooling.py`."""

from tests.ops.table import alike, exact, floats

CASES = [
    alike("max_unpool1d(x, i, 2)", x=floats("channel=2 time=2"), i=exact([[1, 2], [0, 3]])),
    alike("max_unpool2d(x, i, 2, None, 0, (3, 5))", x=floats("1 1 1 2"), i=exact([[[[6, 3]]]])),
    alike("max_unpool3d(x, i, 3, 2, 1)", x=floats("1 2 1 2"), i=exact([[[[0, 2]], [[7, 5]]]])),
]
