"""Rows for the operations in `_ops/create/random.py`."""

from tests.ops.operands import features
from tests.ops.table import Case, exact, floats, ints, same

X = floats("batch=2 feature=3")

CASES = [
    Case("gt.rand(2, feature=3)", "torch.rand(2, 3)", random=True),
    same("gt.randn(4, dtype=gt.float64, requires_grad=True)", random=True),
    Case("gt.randint(0, 5, batch=2, seq=3)", "torch.randint(0, 5, (2, 3))", random=True),
    same("gt.rand_like(x)", x=X, random=True),
    same("gt.randn_like(x, dtype=gt.float64)", x=ints("2 3"), random=True),
    same("(gt.randint_like(x, 5), gt.randint_like(n, 2, 5))", x=X, n=ints("2"), random=True),
    same("(gt.randperm(5), gt.randperm(0, dtype=gt.int32))", random=True),
    same("gt.bernoulli(p)", p=exact([0.0, 1.0], ["batch"], grad=False)),
    same("gt.normal(x, y)", x=features(grad=False), y=exact([0.0] * 3, grad=False)),
    same("gt.normal(2.0, y)", y=floats("3", 1, 2, grad=False), random=True),
    same("gt.normal(2.0, 3.0, (2, 3))", random=True),
    same("gt.randint(1, (2, 3))"),
    Case("gt.randint(1, batch=2)", "torch.randint(1, (2,))"),
    same("gt.multinomial(x, 3)", x=floats("batch=2 vocab=5", 0.1, 2), random=True),
    same("x.multinomial(7, True)", x=floats("5", 0.1, 2), random=True),
]
