"""Arithmetic, elementary functions, comparison and selection."""

from gradten._formulas.expr import Constant, absolute, call, equal, exp, log, power, sqrt, where
from gradten._formulas.formula import formula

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
# `g` joins before the second division, which alone could overflow where the gradient does not.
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
EXP = formula("exp", lambda x: exp(x), x=lambda g, y: g * y)
LOG = formula("log", lambda x: log(x), x=lambda g, x: g / x)
SQRT = formula("sqrt", lambda x: sqrt(x), x=lambda g, y: g / (2 * y))

EQ = formula("eq", lambda a, b: equal(a, b))
NE = formula("ne", lambda a, b: ~equal(a, b))
LT = formula("lt", lambda a, b: a < b)
LE = formula("le", lambda a, b: a <= b)
GT = formula("gt", lambda a, b: a > b)
GE = formula("ge", lambda a, b: a >= b)

WHERE = formula(
    "where",
    lambda condition, a, b: where(condition, a, b),
    a=lambda g, condition: where(condition, g, 0),
    b=lambda g, condition: where(condition, 0, g),
)
