from tests.ops.table import Case, floats

X, A = floats("batch=2 feature=3"), floats("feature=3")
B = floats("batch=2 1", 0.5, 2)

CASES = [
    Case("gt.addcmul(x, a, b, value=0.3)", "torch.addcmul(x, a, b, value=0.3)", x=X, a=A, b=B),
    Case("x.addcmul(a, b)", "x.addcmul(a, b)", x=X, a=A, b=B),
    Case("gt.addcdiv(x, a, b, value=-2)", "torch.addcdiv(x, a, b, value=-2)", x=X, a=A, b=B),
    Case("x.addcdiv(a, b)", "x.addcdiv(a, b)", x=X, a=A, b=B),
]
