"""Rows for the operations in `_ops/neural/local_response.py`."""

from tests.ops.operands import SEQUENCES
from tests.ops.table import alike

CASES = [
    alike("local_response_norm(x, 2, 0.5)", x=SEQUENCES),
    alike("local_response_norm(x, 5, 2.0, 0.5, 2.0)", x=SEQUENCES),
]
