"""Formulas for the operations in `_ops/pointwise/arithmetic.py`."""

from gradten._formulas.derivatives import zero_gradient
from gradten._formulas.expr import (
    Constant,
    Expr,
    absolute,
    call,
    equal,
    log,
    power,
    sign,
    sqrt,
    where,
)
from gradten._formulas.formula import formula


def _lerp(a: Expr, b: Expr, weight: Expr) -> Expr:
    """Step from the nearer of `a` and `b`, so that the weights 0 and 1 give them exactly."""
    return where(absolute(weight) < 0.5, a + weight * (b - a), b - (1 - weight) * (b - a))


IDENTITY = formula("copy", lambda x: x, x=lambda g: g)
RSQRT = formula("rsqrt", lambda x: 1 / sqrt(x), x=lambda g, y: -0.5 * g * y * y * y)
RECIPROCAL = formula("reciprocal", lambda x: 1 / x, x=lambda g, y: -g * y * y)
LERP = formula(
    "lerp",
    _lerp,
    a=lambda g, weight: g * (1 - weight),
    b=lambda g, weight: g * weight,
    weight=lambda g, a, b: g * (b - a),
)

SIGN = formula("sign", sign, x=zero_gradient)

ADD = formula("add", lambda a, b: a + b, a=lambda g: g, b=lambda g: g)
SUB = formula("sub", lambda a, b: a - b, a=lambda g: g, b=lambda g: -g)
ADD_SCALED = formula("add", lambda a, b, c: a + b * c, a=lambda g: g, b=lambda g, c: g * c)
SUB_SCALED = formula("sub", lambda a, b, c: a - b * c, a=lambda g: g, b=lambda g, c: -g * c)
ADDCMUL = formula(
    "addcmul",
    lambda x, a, b, c: x + c * a * b,
    x=lambda g: g,
    a=lambda g, b, c: g * (b * c),
    b=lambda g, a, c: g * (a * c),
)
ADDCDIV = formula(
    "addcdiv",
    lambda x, a, b, c: x + c * a / b,
    x=lambda g: g,
    a=lambda g, b, c: g * (c / b),
    b=lambda g, a, b, c: -g * c * (a / b / b),
)
MUL = formula("mul", lambda a, b: a * b, a=lambda g, b: g * b, b=lambda g, a: g * a)
# Multiplying by `g` before the second division avoids an overflow where the gradient is finite.
DIV = formula("div", lambda a, b: a / b, a=lambda g, b: g / b, b=lambda g, a, b: -g * (a / b) / b)
TRUNCATED_QUOTIENT = formula(
    "div", lambda a, b: call("trunc", a / b), a=lambda g: Constant(0), b=lambda g: Constant(0)
)
POW = formula(
    "pow",
    lambda a, b: power(a, b),
    a=lambda g, a, b: where(equal(b, 0), 0, g * (b * power(a, b - 1))),
    b=lambda g, a, b, y: g * where(equal(a, 0) & (b >= 0), 0, y * log(a)),
)
SQUARE = formula("pow", lambda x: x * x, x=lambda g, x: g * (2 * x))

NEG = formula("neg", lambda x: -x, x=lambda g: -g)
ABS = formula("abs", lambda x: absolute(x), x=lambda g, x: g * where(x > 0, 1, where(x < 0, -1, 0)))
SQRT = formula("sqrt", lambda x: sqrt(x), x=lambda g, y: g / (2 * y))
