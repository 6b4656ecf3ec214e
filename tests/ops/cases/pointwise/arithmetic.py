"""Rows for the operations in `_ops/pointwise/arithmetic.py`."""

from tests.ops.operands import COUNTS, CUBE, EDGE_COLUMNS, EDGE_ROWS, EDGES, MATRIX, features
from tests.ops.table import INF, NAN, Case, bools, exact, floats, ints, same

OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**"}
CORNERS = [0.0, -0.0, 1.0, -2.0, 0.5, INF, -INF, NAN]
SQUARE = [CORNERS] * len(CORNERS)
TURNED = [[value] * len(CORNERS) for value in CORNERS]


def _binary(name, symbol):
    matrix = floats("batch=2 feature=3", 0.5, 2)
    yield same(f"gt.{name}(x, y)", x=matrix, y=floats("2 feature=3", 0.5, 2))
    yield same(f"x {symbol} y", x=floats("2 1 row=3", 0.5, 2), y=floats("column=4 1", 0.5, 2))
    yield same(f"x.{name}(y)", x=matrix, y=floats("", 0.5, 2))
    yield same(f"(x {symbol} 1.5, 3 {symbol} x)", x=matrix)
    yield same(f"x {symbol} y", x=floats("0 3"), y=floats("3"))
    yield same(f"x {symbol} y", x=floats("", 0.5, 2), y=floats("", 0.5, 2))
    yield same(f"x {symbol} y", x=exact(SQUARE), y=exact(TURNED))


COLUMN = [[value] for value in CORNERS]
DOMAINS = {
    **dict.fromkeys(["square", "sign"], (-3, 3)),
    **dict.fromkeys(["rsqrt", "reciprocal"], (0.2, 4)),
}
X = floats("batch=2 feature=3")
A = floats("feature=3")
B = floats("batch=2 1", 0.5, 2)

CASES = [case for name, symbol in OPERATORS.items() for case in _binary(name, symbol)]

for name in ("neg", "abs", "sqrt"):
    for x in (floats("batch=2 9", 0.1, 3), exact(CORNERS), floats("", 0.1, 3), floats("0")):
        CASES.append(same(f"(gt.{name}(x), x.{name}())", x=x))

for name, domain in DOMAINS.items():
    CASES += [
        same(f"gt.{name}(x)", x=features(*domain)),
        same(f"x.{name}()", x=EDGES),
        same(f"(x.{name}(), y.{name}())", x=floats("", *domain), y=floats("0 2")),
    ]

for name in ("remainder", "fmod"):
    CASES += [
        same(f"gt.{name}(x, y)", x=features(), y=floats("3", 0.5, 2)),
        same(f"x.{name}(y)", x=EDGE_ROWS, y=EDGE_COLUMNS),
        same(f"x.{name}(y)", x=floats("0 1"), y=floats("", 0.5, 2)),
    ]

CASES += [
    same("(x + y, x - y, x * y, -x, abs(x), x**2, x**3, 2 - x)", x=ints("2 3"), y=ints("3")),
    same("(x + 100, x * y)", x=ints("5", 50, 127, dtype="int8"), y=ints("5", dtype="int8")),
    same("x + 1", x=exact([2**62 + 1])),
    same("(x * m, m * x)", x=floats("2 3"), m=bools("3")),
    same("x * m", x=exact(COLUMN), m=exact([[True, False]])),
    same("(n * m, m * m)", n=ints("2 3", dtype="int16"), m=bools("3")),
    same("(x * n, n * x, x / n, n / x)", x=floats("2 3", 0.5, 2), n=ints("3", 1, 9)),
    same("(a / b, a / 2, a / 2.5, 7 / b, 0.5 / b)", a=ints("2 3"), b=ints("3", 1, 9)),
    same("(a / b, a / 0, 0 / a)", a=exact([-1, 0, 1, 2**62 + 1]), b=exact([0, 0, 0, 3])),
    same("a / b", a=ints("2 3", dtype="int8"), b=ints("", 1, 9, dtype="int32")),
    same("(a / 255, a / 1000, a / -0.5, a / a)", a=ints("2 3", 1, 255, dtype="uint8")),
    same("(m / m.sum(), m / 2, 1 / m, m / m, m.sum() / 3)", m=exact([True, False, True])),
    same("(m / x, x / n)", m=bools("3"), x=floats("2 3", 0.5, 2), n=exact([True] * 3)),
    same("(a.divide(b), a.true_divide(b), a.true_divide(2))", a=ints("2 3"), b=ints("3", 1, 9)),
    same("a.divide(2, rounding_mode='floor')", a=ints("2 3")),
    same("(gt.positive(x), +x)", x=floats("4")),
    same("x * x + x", x=floats("4")),
    *(same(f"x ** {power}", x=exact(CORNERS)) for power in (0, 1, 2, 3, -1, -2, 2.5, 2.0)),
    *(same(f"{base} ** x", x=exact(CORNERS)) for base in (0, 1, 2.5)),
    same("(-x, abs(x))", x=floats("5")),
    same("(x.sign(), n.square())", x=ints("4", 0, 3, dtype="uint8"), n=ints("4")),
    # PyTorch has no gradient for this step.
    same("gt.floor_divide(x, y)", x=features(grad=False), y=floats("3", 0.2, 1, grad=False)),
    Case("x // y", None, x=features(), y=floats("3", 0.2, 1)),
    same("x // y", x=exact(EDGE_ROWS.values, grad=False), y=exact(EDGE_COLUMNS.values, grad=False)),
    same("x // 0.1", x=exact([1.0, -1.0], grad=False), half=False),
    same("(x // y, x % y, x.fmod(y))", x=ints("9 1"), y=exact([-4, -1, 1, 3])),
    same("(x // 3, x % -3, 7 // x, 7 % x)", x=ints("9", 1, 99, dtype="int8")),
    same("(x // 16, x % 16)", x=ints("9", 0, 256, dtype="uint8")),
    same("x % 0.75", x=features()),
    same("gt.lerp(x, y, w)", x=features(), y=floats("3"), w=floats("2 1", -1, 2)),
    same("(x.lerp(y, 0), x.lerp(y, 1), x.lerp(y, 0.25))", x=features(), y=floats("")),
    Case("gt.addcmul(x, a, b, value=0.3)", "torch.addcmul(x, a, b, value=0.3)", x=X, a=A, b=B),
    Case("x.addcmul(a, b)", "x.addcmul(a, b)", x=X, a=A, b=B),
    Case("gt.addcdiv(x, a, b, value=-2)", "torch.addcdiv(x, a, b, value=-2)", x=X, a=A, b=B),
    Case("x.addcdiv(a, b)", "x.addcdiv(a, b)", x=X, a=A, b=B),
    same("gt.div(x, 3, rounding_mode='floor')", x=COUNTS),
    same("x.div(-3, rounding_mode='trunc')", x=COUNTS),
    same("x.div(2, rounding_mode='trunc')", x=exact([-7.5, -1.0, 0.5, 5.0])),
    same("x.div(0.75, rounding_mode='trunc')", x=exact([-7.5, -1.0, 0.5, 5.0])),
    same("gt.add(x, y, alpha=-0.5)", x=MATRIX, y=floats("column=4")),
    same("x.sub(y, alpha=2)", x=COUNTS, y=COUNTS),
    same("x.sub(1.5, alpha=2)", x=CUBE),
]
