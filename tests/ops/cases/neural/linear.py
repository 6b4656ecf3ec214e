"""Rows for the operations in `_ops/neural/linear.py`."""

from tests.ops.operands import CUBE
from tests.ops.table import alike, floats

GAIN = floats("4")

CASES = [
    alike("linear(x, w, b)", x=CUBE, w=floats("out=5 feature=4"), b=floats("5")),
    alike("linear(x, w)", x=GAIN, w=floats("2 4")),
    alike("linear(x, w, b)", x=floats("0 4"), w=floats("2 4"), b=floats("2")),
    alike("linear(x, w, b)", x=floats("3 0"), w=floats("2 0"), b=floats("2")),
    alike("bilinear(x, y, w, b)", x=CUBE, y=floats("2 3 2"), w=floats("3 4 2"), b=floats("3")),
    alike("bilinear(x, y, w)", x=GAIN, y=floats("2"), w=floats("out=3 4 2")),
]
