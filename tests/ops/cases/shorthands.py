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
    same("x.div(0.75, rounding_mode='trunc')", x=exact([-7.5, -1.0, 0.5, 5.0])),
    same("gt.std_mean(x, 1, correction=1.5)", x=X),
    same("gt.add(x, y, alpha=-0.5)", x=MATRIX, y=floats("column=4")),
    same("x.sub(y, alpha=2)", x=COUNTS, y=COUNTS),
    same("x.sub(1.5, alpha=2)", x=X),
    same("gt.flip(x, dims=[0, -1])", x=X),
    same("x.sum(0, dtype=gt.int32)", x=COUNTS),
    same("x.mean(dtype=gt.float64)", x=COUNTS),
    same("x.prod(0, dtype=gt.float64)", x=COUNTS),
    same("x.nansum(dtype=gt.float64)", x=COUNTS),
    same("x.nanmean(0, dtype=gt.float32)", x=X),
    same("(x > 0).cumsum(0, dtype=gt.int32)", x=COUNTS),
    same("x.cumprod(0, dtype=gt.float32)", x=COUNTS),
    same("gt.softmax(x, -1, dtype=gt.float32)", x=X),
    same("x.log_softmax(0, dtype=gt.float64)", x=COUNTS),
    same("x.to(y, non_blocking=True)", x=COUNTS, y=X),
    same("gt.randint(1, (2, 3))"),
    Case("gt.randint(1, batch=2)", "torch.randint(1, (2,))"),
    same("gt.where(x > 0)", x=exact([[1, 0], [-1, 2]])),
]
