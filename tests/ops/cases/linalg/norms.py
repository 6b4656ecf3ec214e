"""Rows for the operations in `_ops/linalg/norms.py`."""

from tests.ops.cases.linalg.matrices import SQUARE, SQUARES, TALL, WIDE, row

CASES = [
    row("gt.linalg.vector_norm(a, 3, 'row')", "gt.linalg.vector_norm(a, 3, 1)", a=TALL, half=True),
    *(
        row(f"gt.linalg.matrix_norm(a, {order}, (1, 0), True)", a=TALL)
        for order in ("'nuc'", "'fro'", 1, -1, 2, -2, "inf", "-inf")
    ),
    row("gt.linalg.norm(a)", a=TALL, half=True),
    row("gt.linalg.norm(a, 1)", a=WIDE, half=True),
    row("gt.linalg.norm(a, 1, -1, dtype=gt.float64)", a=WIDE),
    *(row(f"gt.linalg.cond(REGULAR, {order})", a=SQUARES) for order in (None, -2)),
    # PyTorch's own `cond` has no gradient for the other orders.
    row(
        "gt.linalg.cond(REGULAR, 1)",
        "gt.linalg.norm(REGULAR, 1) * gt.linalg.norm(REGULAR.inverse(), 1)",
        a=SQUARE,
    ),
]
