"""Rows for the operations in `_ops/shape/pixel_shuffle.py`."""

from tests.ops.table import Case, alike, floats

CASES = [
    Case("gt.pixel_shuffle(x, 2)", "F.pixel_shuffle(x, 2)", x=floats("2 channel=8 row=2 3")),
    Case("gt.pixel_unshuffle(x, 2)", "F.pixel_unshuffle(x, 2)", x=floats("channel=2 row=4 6")),
    alike("channel_shuffle(x, 2)", x=floats("batch=2 channel=6 2")),
    alike("channel_shuffle(x, 1)", x=floats("1 2 2")),
]
