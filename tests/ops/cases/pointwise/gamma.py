"""Rows for the operations in `_ops/pointwise/gamma.py`."""

from tests.ops.operands import features
from tests.ops.table import floats, same

CASES = [
    same("gt.digamma(x)", x=features(0.2, 4), slack=1e3),
    same("x.digamma()", x=floats("", -2.9, -2.1), slack=1e3),
    same("gt.polygamma(2, x)", x=features(0.5, 4)),
    same("(x.polygamma(3), y.polygamma(0))", x=floats("", -1.7, -1.3), y=floats("0 2"), slack=10),
    same("gt.mvlgamma(x, 3)", x=features(1.2, 4)),
    same("gt.special.zeta(2.5, x)", x=features(0.5, 4)),
    same("gt.special.gammainc(a, x)", a=floats("2 1", 0.5, 6, grad=False), x=floats("3", 0.2, 8)),
    same("gt.special.gammaincc(a, x)", a=floats("2 1", 0.5, 6, grad=False), x=floats("3", 0.2, 8)),
]
