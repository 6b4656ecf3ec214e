"""Rows for the operations in `_ops/convert/to_python.py`."""

from tests.ops.table import exact, ints, same

CASES = [
    same("x.item()", x=exact([[0.5]])),
    same("x.tolist()", x=ints("2 3")),
    same("x.cpu().numpy().tolist()", x=ints("2 3")),
]
