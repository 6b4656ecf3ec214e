"""Rows for the operations in `_ops/linalg/added_products.py`."""

from tests.ops.table import NAN, exact, floats, same

CASES = [
    same("gt.addmm(b, x, w, beta=0.5)", b=floats("out=4"), x=floats("batch=2 3"), w=floats("3 4")),
    same("b.baddbmm(x, y, alpha=2)", b=floats("2 1 4"), x=floats("2 3 5"), y=floats("2 5 4")),
    same("gt.baddbmm(b, x, x, beta=0)", b=exact([NAN]), x=floats("2 3 3")),
]
