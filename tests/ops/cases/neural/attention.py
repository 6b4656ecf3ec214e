"""Rows for the operations in `_ops/neural/attention.py`."""

from tests.ops.operands import CUBE
from tests.ops.table import INF, alike, bools, exact, floats


def _attention(options, **operands):
    heads = {
        "q": floats("batch=2 head=2 query=3 4"),
        "k": floats("batch=2 head=2 key=5 4"),
        "v": floats("batch=2 head=2 key=5 out=2"),
    }
    return alike(f"scaled_dot_product_attention(q, k, v{options})", **heads | operands)


CASES = [
    _attention(""),
    _attention(", is_causal=True", q=CUBE, k=CUBE, v=CUBE),
    _attention(", is_causal=True, scale=0.3"),
    _attention(", m", m=bools("batch=2 1 1 key=5")),
    _attention(", m", m=floats("query=3 key=5")),
    _attention(", m", m=exact([[True] * 5, [False] * 5, [True, False] * 2 + [True]])),
    _attention(", m", m=exact([[0.0] * 5, [-INF] * 5, [-INF, 1.0] * 2 + [0.5]])),
    _attention(", m, enable_gqa=True", q=floats("2 head=6 3 4"), m=floats("6 3 5")),
    _attention("", k=floats("5 4"), v=floats("2 1 5 2")),
    _attention(", m", k=floats("2 2 0 4"), v=floats("2 2 0 2"), m=bools("3 0")),
    _attention(", dropout_p=1.0"),
]
