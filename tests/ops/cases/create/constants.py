"""Rows for the operations in `_ops/create/constants.py`."""

from tests.ops.table import Case, bools, floats, ints, same

X = floats("batch=2 feature=3")

CASES = [
    Case("gt.zeros(2, feature=3)", "torch.zeros(2, 3)"),
    Case("gt.zeros({'batch': 0, 'feature': 3})", "torch.zeros(0, 3)"),
    Case("gt.ones()", "torch.ones(())"),
    same("gt.ones((2, 3), dtype=gt.int8)"),
    same("gt.ones(2, dtype=gt.bfloat16, requires_grad=True)"),
    same("(gt.full((2,), 7), gt.full((2,), 0.5), gt.full((), True), gt.full((1,), -inf))"),
    same("gt.full((2, 1), 2**62 + 1)"),
    same("gt.full((2,), 3, dtype=gt.float64)"),
    same("(gt.eye(3), gt.eye(2, 4, dtype=gt.int32), gt.eye(0))"),
    same("gt.zeros_like(x)", x=X),
    same("gt.ones_like(x, dtype=gt.int8)", x=X),
    same("gt.full_like(x, 2.5)", x=X),
    same("(gt.full_like(x, 3), gt.ones_like(m))", x=ints(""), m=bools("0 2")),
    same("(x.new_zeros(2, 3), x.new_ones((2,)), x.new_full((1, 2), 7))", x=X),
    Case("x.new_zeros(2, seq=3, dtype=gt.bool)", "torch.zeros(2, 3).bool()", x=ints("1")),
    Case("gt.empty(2, 3)", "torch.zeros(2, 3)"),
    Case("gt.empty_like(x)", "torch.zeros_like(x)", x=floats("batch=2 3")),
    Case("x.new_empty(2, 1)", "x.new_zeros(2, 1)", x=ints("3")),
]
