"""Operations that are short for others."""

from tests.ops.cases.structure import MATRIX, X, same
from tests.ops.table import Case, exact, floats

COUNTS = exact([-7, -1, 0, 5, 8])

CASES = [
    Case("gt.empty(2, 3)", "torch.zeros(2, 3)"),
    same("gt.as_tensor([[1, 2]])"),
    same("gt.as_tensor(x)", x=X),
    same("gt.as_tensor(x, dtype=gt.float32)", x=COUNTS),
    same("x.new_tensor([1, 2])", x=X),
    Case("gt.swapaxes(x, 'batch', -1)", "torch.swapaxes(x, 0, -1)", x=X),
    same("x.swapaxes(1, 1)", x=X),
    same("gt.mv(x, v)", x=MATRIX, v=floats("column=4")),
    same("x.mv(v)", x=floats("0 4"), v=floats("4")),
    Case(
        "gt.cross(x, y, 'xyz')", "torch.cross(x, y, 1)", x=floats("n=3 xyz=3"), y=floats("1 xyz=3")
    ),
    same("x.cross(y, 0)", x=floats("3 2"), y=floats("3 2")),
    same("gt.std_mean(x, 1, keepdim=True)", x=X),
    same("gt.std_mean(x, correction=0)", x=X),
    same("gt.div(x, 3, rounding_mode='floor')", x=COUNTS),
    same("x.div(-3, rounding_mode='trunc')", x=COUNTS),
    same("x.div(2, rounding_mode='trunc')", x=exact([-7.5, -1.0, 0.5, 5.0])),
    same("gt.where(x > 0)", x=exact([[1, 0], [-1, 2]])),
]
