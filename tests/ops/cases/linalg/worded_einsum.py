"""Rows for the operation in `_ops/linalg/worded_einsum.py`."""

from tests.ops.table import Case, floats

CASES = [
    Case(
        "gt.einops.einsum(x, y, '... a inner, inner -> a ...')",
        "(x @ y).T",
        x=floats("batch=2 4 3"),
        y=floats("3"),
    ),
    Case("gt.einops.einsum(x, x, 'size, size ->')", "x @ x", x=floats("3")),
]
