"""Rows for the operations in `_ops/create/rejection.py`."""

from tests.ops.table import exact, floats, same

CASES = [
    same("gt.poisson(x)", x=exact([0.0, 0.0], ["batch"], grad=False)),
    same("gt.poisson(x)", x=floats("batch=2 3", 1, 9, grad=False), random=True),
    same("gt.binomial(n, p)", n=exact([5.0, 7.0], grad=False), p=exact([0.0, 1.0], grad=False)),
]
