"""Rows for the operations in `_ops/linalg/eigen.py`."""

from tests.ops.cases.linalg.matrices import SQUARES, SQUARES_OF_NOTHING, row
from tests.ops.table import floats

CASES = [
    row("[x.abs() for x in gt.linalg.eigh(SYMMETRIC)]", a=SQUARES),
    row("[x.abs() for x in gt.linalg.eigh(a, 'U')]", a=floats("3 3", grad=False)),
    row("gt.linalg.eigh(a)", a=SQUARES_OF_NOTHING),
    row("gt.linalg.eigvalsh(SYMMETRIC)", a=SQUARES),
    row("gt.linalg.eigvalsh(a)", a=floats("3 3", grad=False)),
    row("[x.abs().sum(-1) for x in gt.linalg.eig(a)]", a=SQUARES),
    row("gt.linalg.eigvals(a).exp().abs().sum(-1)", a=SQUARES),
]
