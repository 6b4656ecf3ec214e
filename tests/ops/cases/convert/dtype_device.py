"""Rows for the operations in `_ops/convert/dtype_device.py`."""

from tests.ops.operands import COUNTS, CUBE, features
from tests.ops.table import exact, ints, same

CASES = [
    same("x.cfloat(), x.cdouble()", x=CUBE, half=False),
    same("x.to(gt.float64)", x=CUBE),
    same("x.to(gt.float16)", x=CUBE),
    same("x.to(dtype=gt.bfloat16)", x=CUBE),
    same("(x.to(gt.int32), x.to(gt.bool))", x=exact([-1.5, -0.5, 0.0, 2.5])),
    same("(x.to(gt.float32), x.to(gt.uint8), x.to(gt.bool))", x=ints("7")),
    same("x.to('cpu')", x=CUBE),
    same("(x.float(), x.double(), x.long(), x.int(), x.bool(), x.cpu())", x=features()),
    same("(x.half(), x.bfloat16())", x=ints("batch=3")),
    same("(x.type_as(n), n.type_as(x))", x=features(), n=ints("2")),
    same("x.to(y, non_blocking=True)", x=COUNTS, y=CUBE),
    same("x.short().byte()", x=ints("3", 0, 9)),
]
