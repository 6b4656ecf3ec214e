"""Rows for the operations in `_ops/neural/functional.py`."""

from tests.ops.table import floats, ints, same

CASES = [
    same("gt.nn.functional.embedding(i, w)", i=ints("seq=4", 0, 5), w=floats("5 feature=3")),
    same("gt.nn.functional.prelu(x, w)", x=floats("batch=2 3 4"), w=floats("3")),
    same("gt.nn.functional.prelu(x, w)", x=floats("4"), w=floats("1")),
    same(
        "gt.nn.functional.multi_head_attention_forward(q, k, k, 4, 2, w, b, None, None, False, "
        "0.0, o, None)",
        q=floats("3 2 4"),
        k=floats("5 2 4"),
        w=floats("12 4", -1, 1),
        b=floats("12"),
        o=floats("3 4"),
        half=False,  # Four operations in a row each round to 16 bits.
    ),
]
