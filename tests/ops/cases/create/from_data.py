"""Rows for the operations in `_ops/create/from_data.py`."""

from tests.ops.operands import COUNTS, CUBE
from tests.ops.table import Case, floats, ints, same

CASES = [
    Case("gt.tensor([[1.0, 2]], names=('row', None))", "torch.tensor([[1.0, 2]])"),
    same("(gt.tensor(3), gt.tensor([True]), gt.tensor([]), gt.tensor([[], []]), gt.tensor(nan))"),
    same("gt.tensor([0.1], dtype=gt.float64)"),
    same("gt.tensor(x)", x=floats("batch=2", grad=False)),
    Case("gt.from_numpy(x.to('cpu').numpy())", "torch.from_numpy(x.numpy())", x=ints("2 3")),
    same("gt.as_tensor([[1, 2]])"),
    same("gt.as_tensor(x)", x=CUBE),
    same("gt.as_tensor(x, dtype=gt.float32)", x=COUNTS),
    same("x.new_tensor([1, 2])", x=CUBE),
]
