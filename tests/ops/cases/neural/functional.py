"""Rows for the operations in `_ops/neural/functional.py`."""

from tests.ops.table import floats, ints, same

CASES = [
    same("gt.nn.functional.embedding(i, w)", i=ints("seq=4", 0, 5), w=floats("5 feature=3")),
    same("gt.nn.functional.prelu(x, w)", x=floats("batch=2 3 4"), w=floats("3")),
    same("gt.nn.functional.prelu(x, w)", x=floats("4"), w=floats("1")),
]
