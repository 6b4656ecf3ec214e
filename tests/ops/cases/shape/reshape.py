"""Rows for the operations in `_ops/shape/reshape.py`."""

from tests.ops.operands import CUBE, MATRIX, SCALAR
from tests.ops.table import Case, floats, same

CASES = [
    same("gt.reshape(x, (6, 4))", x=CUBE),
    same("x.reshape(2, -1)", x=CUBE),
    Case("x.reshape(batch=2, seq=3, head=2, channel=-1)", "x.reshape(2, 3, 2, -1)", x=CUBE),
    same("x.reshape(())", x=floats("1 1")),
    same("x.reshape(1, 1)", x=floats("")),
    same("x.reshape(-1, 3)", x=floats("0 6")),
    same("gt.flatten(x)", x=CUBE),
    Case("x.flatten('seq')", "x.flatten(1)", x=CUBE),
    same("x.flatten(0, 1)", x=CUBE),
    same("x.flatten(1, 1)", x=CUBE),
    same("x.flatten()", x=floats("")),
    Case("gt.unsqueeze(x, 'seq')", "x.unsqueeze(1)", x=CUBE),
    same("x.unsqueeze(-1)", x=CUBE),
    same("x.unsqueeze(3)", x=CUBE),
    same("x.unsqueeze(0)", x=SCALAR),
    Case("gt.squeeze(x, 'output')", "x.squeeze(1)", x=floats("batch=1 output=1")),
    same("x.squeeze((0, -1))", x=floats("1 3 1")),
    Case("gt.unflatten(x, 'feature', {'a': 2, 'b': -1})", "x.unflatten(2, (2, -1))", x=CUBE),
    same("x.unflatten(0, (1, 2, 1))", x=CUBE),
    same("x.view(6, -1)", x=floats("24")),
    Case("x.view_as(y)", "x.reshape_as(y)", x=floats("12"), y=MATRIX),
    same("x.reshape_as(y)", x=floats("2 6"), y=MATRIX),
    same("x.ravel()", x=floats("row=2 3")),
    same("gt.atleast_1d(x)", x=floats("")),
    same("gt.atleast_2d(x)", x=floats("feature=3")),
]
