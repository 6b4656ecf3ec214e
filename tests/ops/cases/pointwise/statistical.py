"""Rows for the operations in `_ops/pointwise/statistical.py`."""

from tests.ops.operands import features
from tests.ops.table import exact, floats, same

DOMAINS = {
    **dict.fromkeys(["special.entr", "special.ndtri"], (0.1, 0.9)),
    **dict.fromkeys(["special.ndtr", "special.log_ndtr", "special.erfcx", "sinc"], (-2, 2)),
    **dict.fromkeys(["i0", "special.i0e", "special.i1", "special.i1e"], (-3, 3)),
}

CASES = [same(f"gt.{name}(x)", x=features(*domain)) for name, domain in DOMAINS.items()]
CASES += [
    same("(x.sinc(), x.i0(), gt.special.i1(x))", x=exact([0.0, 0.125])),
    same("gt.special.log_ndtr(x)", x=floats("", -9, -8), slack=100),
    same("gt.special.xlog1py(x, y)", x=features(), y=floats("3", -0.5, 3)),
    same("gt.special.xlog1py(0, y)", y=exact([-1.0, 2.0], grad=False)),
]
