"""Rows for the operations in `_ops/linalg/top_level.py`."""

from tests.ops.cases.linalg.matrices import SQUARE, SQUARES, TALL, WIDE, row
from tests.ops.table import floats

CASES = [
    row("DEFINITE.cholesky()", "gt.linalg.cholesky(DEFINITE)", a=SQUARE),
    row("gt.cholesky_solve(b, TRIANGULAR.tril())", a=SQUARES, b=floats("row=3 k=2")),
    row("gt.cholesky_inverse(gt.linalg.cholesky(DEFINITE, upper=True), True)", a=SQUARES),
    row("gt.inverse(REGULAR)", a=SQUARE),
    row("a.pinverse()", a=WIDE),
    row("a.det()", a=SQUARE),
    row("gt.slogdet(REGULAR)", a=SQUARE),
    row("gt.logdet(DEFINITE)", a=SQUARES),
    row("a.matrix_exp()", a=SQUARE, half=True),
    row("a.matrix_power(2)", a=SQUARE, half=True),
    row("gt.qr(a)", "gt.linalg.qr(a)", a=WIDE),
    row("[x.abs() for x in gt.svd(a)]", a=WIDE),
    row("gt.svd(a, compute_uv=False)", a=WIDE),
    row("gt.lu_unpack(*gt.linalg.lu_factor(a))", a=WIDE),
    row("gt.inner(a, b)", a=TALL, b=floats("key=3 column=2"), half=True),
    row("a.inner(b)", a=floats(""), b=WIDE),
    row("gt.dist(a, b, 3)", a=TALL, b=floats("column=2"), half=True),
    row("gt.block_diag(a, b, c)", a=WIDE, b=floats("3"), c=floats(""), half=True),
    row("gt.kron(a, b)", a=floats("batch=2 2 3"), b=floats("3 2"), half=True),
]
