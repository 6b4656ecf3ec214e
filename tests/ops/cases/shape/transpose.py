"""Rows for the operations in `_ops/shape/transpose.py`."""

from tests.ops.operands import CUBE, MATRIX, SCALAR, VECTOR
from tests.ops.table import Case, floats, ints, same

CASES = [
    same("gt.adjoint(x), x.mH, x[0].H", x=floats("batch=2 row=3 column=4")),
    Case("gt.transpose(x, 'batch', 'feature')", "x.transpose(0, 2)", x=CUBE),
    same("x.transpose(1, -2)", x=CUBE),
    same("x.transpose(0, -1)", x=floats("")),
    same("x.mT", x=CUBE),
    same("x.T", x=ints("row=2 3")),
    Case("gt.swapaxes(x, 'batch', -1)", "torch.swapaxes(x, 0, -1)", x=CUBE),
    same("x.swapaxes(1, 1)", x=CUBE),
    Case("x.permute('feature', 0, 'seq')", "x.permute(2, 0, 1)", x=CUBE),
    same("gt.permute(x, (1, -1, 0))", x=CUBE),
    same("x.permute(())", x=SCALAR),
    Case("gt.movedim(x, 'feature', 0)", "torch.movedim(x, 2, 0)", x=CUBE),
    same("x.movedim(0, -1)", x=CUBE),
    same("x.movedim((0, 1), (2, 0))", x=CUBE),
    same("x.t()", x=MATRIX),
    same("x.t()", x=VECTOR),
]
