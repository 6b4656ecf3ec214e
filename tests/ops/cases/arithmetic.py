from tests.ops.table import INF, NAN, Case, bools, exact, floats, ints

_EDGES = [0.0, -0.0, 1.0, -2.0, 0.5, INF, -INF, NAN]
_COLUMN = [[value] for value in _EDGES]
_SQUARE = [_EDGES] * len(_EDGES)
_TURNED = [[value] * len(_EDGES) for value in _EDGES]


def _same(call, **operands):
    """PyTorch spells it alike."""
    return Case(call, call.replace("gt.", "torch."), **operands)


def _binary(name, symbol):
    matrix = floats("batch=2 feature=3", 0.5, 2)
    yield _same(f"gt.{name}(x, y)", x=matrix, y=floats("2 feature=3", 0.5, 2))
    yield _same(f"x {symbol} y", x=floats("2 1 row=3", 0.5, 2), y=floats("column=4 1", 0.5, 2))
    yield _same(f"x.{name}(y)", x=matrix, y=floats("", 0.5, 2))
    yield _same(f"(x {symbol} 1.5, 3 {symbol} x)", x=matrix)
    yield _same(f"x {symbol} y", x=floats("0 3"), y=floats("3"))
    yield _same(f"x {symbol} y", x=floats("", 0.5, 2), y=floats("", 0.5, 2))
    yield _same(f"x {symbol} y", x=exact(_SQUARE), y=exact(_TURNED))


_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}

CASES = [
    *(case for name, symbol in _OPERATORS.items() for case in _binary(name, symbol)),
    *(
        case
        for name, symbol in _COMPARISONS.items()
        for case in (
            _same(f"gt.{name}(x, y)", x=exact(_COLUMN), y=exact([_EDGES])),
            _same(
                f"(x.{name}(y), x {symbol} 1, 1 {symbol} x)", x=ints("9", 0, 3), y=ints("", 1, 2)
            ),
        )
    ),
    _same("(x == y, x < y)", x=bools("7"), y=bools("7")),
    _same("x == 0.1", x=exact([0.1, 0.2]), half=False),
    _same("(x + y, x - y, x * y, -x, abs(x), x**2, x**3, 2 - x)", x=ints("2 3"), y=ints("3")),
    _same("(x + 100, x * y)", x=ints("5", 50, 127, dtype="int8"), y=ints("5", dtype="int8")),
    _same("x + 1", x=exact([2**62 + 1])),
    _same("(x * m, m * x)", x=floats("2 3"), m=bools("3")),
    _same("x * m", x=exact(_COLUMN), m=exact([[True, False]])),
    _same("(n * m, m * m)", n=ints("2 3", dtype="int16"), m=bools("3")),
    _same("(x * n, n * x, x / n, n / x)", x=floats("2 3", 0.5, 2), n=ints("3", 1, 9)),
    _same("(a / b, a / 2, a / 2.5, 7 / b, 0.5 / b)", a=ints("2 3"), b=ints("3", 1, 9)),
    _same("(a / b, a / 0, 0 / a)", a=exact([-1, 0, 1, 2**62 + 1]), b=exact([0, 0, 0, 3])),
    _same("a / b", a=ints("2 3", dtype="int8"), b=ints("", 1, 9, dtype="int32")),
    _same("(a / 255, a / 1000, a / -0.5, a / a)", a=ints("2 3", 1, 255, dtype="uint8")),
    _same("(m / m.sum(), m / 2, 1 / m, m / m, m.sum() / 3)", m=exact([True, False, True])),
    _same("(m / x, x / n)", m=bools("3"), x=floats("2 3", 0.5, 2), n=exact([True] * 3)),
    _same("(a.divide(b), a.true_divide(b), a.true_divide(2))", a=ints("2 3"), b=ints("3", 1, 9)),
    _same("a.divide(2, rounding_mode='floor')", a=ints("2 3")),
    _same("x * x + x", x=floats("4")),
    *(_same(f"x ** {power}", x=exact(_EDGES)) for power in (0, 1, 2, 3, -1, -2, 2.5, 2.0)),
    *(_same(f"{base} ** x", x=exact(_EDGES)) for base in (0, 1, 2.5)),
    *(
        _same(f"(gt.{name}(x), x.{name}())", x=x)
        for name in ("neg", "abs", "exp", "log", "sqrt")
        for x in (floats("batch=2 9", 0.1, 3), exact(_EDGES), floats("", 0.1, 3), floats("0"))
    ),
    _same("(-x, abs(x))", x=floats("5")),
    _same("gt.where(m, x, y)", m=bools("batch=4 1"), x=floats("4 feature=3"), y=floats("3")),
    _same("(gt.where(m, x, 0.0), gt.where(m, -inf, x))", m=bools("6"), x=floats("6")),
    _same("(gt.where(m, 1.0, 2), gt.where(m, 1, 2), gt.where(m, True, False))", m=bools("6")),
    _same("gt.where(m, x, y)", m=bools("6"), x=ints("6"), y=ints("")),
    _same("gt.where(m, x, y)", m=bools("6"), x=bools("6"), y=bools("6")),
    _same("gt.where(x > 0, x, y)", x=exact(_SQUARE), y=exact(_TURNED)),
]
