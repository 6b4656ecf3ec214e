"""Rows for the operations in `_ops/create/ranges.py`."""

from tests.ops.operands import VECTOR
from tests.ops.table import Case, floats, same

CASES = [
    Case("gt.arange(5, name='seq')", "torch.arange(5)"),
    same("(gt.arange(0), gt.arange(2, 9, 3), gt.arange(5, -1, -2), gt.arange(0, 1, 0.1))"),
    same("gt.arange(3, dtype=gt.float64)"),
    same("gt.linspace(-1, 2, 7)"),
    same("(gt.linspace(3, 5, 1), gt.linspace(0, 1, 0), gt.linspace(1, 0, 4, dtype=gt.float64))"),
    same("gt.meshgrid(x, y, indexing='ij')", x=VECTOR, y=floats("column=2", grad=False)),
    same("gt.meshgrid([x, y, x], indexing='xy')", x=floats("3"), y=floats("2")),
    same("gt.logspace(-1, 2, 4, base=2.0)"),
    same("gt.tril_indices(3, 4, 1)"),
    same("gt.triu_indices(4, 3, -1)"),
]
