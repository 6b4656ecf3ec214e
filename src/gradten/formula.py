"""The language of `@gt.pointwise`: Python's operators, `abs`, and the functions here.

>>> from gradten import formula
>>> @gt.pointwise
... def snake(x, alpha):
...     return x + formula.sin(alpha * x) ** 2 / alpha
>>> snake(gt.zeros(2), 0.5).tolist()
[0.0, 0.0]
"""

from gradten._formulas import expr
from gradten._formulas.tracing import Expression, applied, node_of

__all__ = [
    "Expression",
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "ceil",
    "cos",
    "cosh",
    "erf",
    "erfc",
    "erfinv",
    "exp",
    "exp2",
    "expm1",
    "floor",
    "lgamma",
    "log",
    "log1p",
    "log2",
    "log10",
    "maximum",
    "minimum",
    "round",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "softplus",
    "sqrt",
    "tan",
    "tanh",
    "trunc",
    "where",
]


def sqrt(x: Expression | float) -> Expression:
    """The square root."""
    return applied("sqrt", x)


def exp(x: Expression | float) -> Expression:
    """The exponential."""
    return applied("exp", x)


def exp2(x: Expression | float) -> Expression:
    """`2 ** x`."""
    return applied("exp2", x)


def expm1(x: Expression | float) -> Expression:
    """`exp(x) - 1`, accurate near 0."""
    return applied("expm1", x)


def log(x: Expression | float) -> Expression:
    """The natural logarithm."""
    return applied("log", x)


def log2(x: Expression | float) -> Expression:
    """The logarithm to base 2."""
    return applied("log2", x)


def log10(x: Expression | float) -> Expression:
    """The logarithm to base 10."""
    return applied("log10", x)


def log1p(x: Expression | float) -> Expression:
    """`log(1 + x)`, accurate near 0."""
    return applied("log1p", x)


def sin(x: Expression | float) -> Expression:
    """The sine."""
    return applied("sin", x)


def cos(x: Expression | float) -> Expression:
    """The cosine."""
    return applied("cos", x)


def tan(x: Expression | float) -> Expression:
    """The tangent."""
    return applied("tan", x)


def asin(x: Expression | float) -> Expression:
    """The inverse sine."""
    return applied("arcsin", x)


def acos(x: Expression | float) -> Expression:
    """The inverse cosine."""
    return applied("arccos", x)


def atan(x: Expression | float) -> Expression:
    """The inverse tangent."""
    return applied("arctan", x)


def sinh(x: Expression | float) -> Expression:
    """The hyperbolic sine."""
    return applied("sinh", x)


def cosh(x: Expression | float) -> Expression:
    """The hyperbolic cosine."""
    return applied("cosh", x)


def tanh(x: Expression | float) -> Expression:
    """The hyperbolic tangent."""
    return applied("tanh", x)


def asinh(x: Expression | float) -> Expression:
    """The inverse hyperbolic sine."""
    return applied("arcsinh", x)


def acosh(x: Expression | float) -> Expression:
    """The inverse hyperbolic cosine."""
    return applied("arccosh", x)


def atanh(x: Expression | float) -> Expression:
    """The inverse hyperbolic tangent."""
    return applied("arctanh", x)


def erf(x: Expression | float) -> Expression:
    """The error function."""
    return applied("erf", x)


def erfc(x: Expression | float) -> Expression:
    """`1 - erf(x)`, accurate in the right tail."""
    return applied("erfc", x)


def erfinv(x: Expression | float) -> Expression:
    """The inverse of `erf`."""
    return applied("erfinv", x)


def lgamma(x: Expression | float) -> Expression:
    """The logarithm of the gamma function's absolute value."""
    return applied("gammaln", x)


def floor(x: Expression | float) -> Expression:
    """Round down."""
    return applied("floor", x)


def ceil(x: Expression | float) -> Expression:
    """Round up."""
    return applied("ceil", x)


def trunc(x: Expression | float) -> Expression:
    """Round towards zero."""
    return applied("trunc", x)


def round(x: Expression | float) -> Expression:
    """Round to the nearest whole number; a tie goes to the even one."""
    return applied("rint", x)


def sigmoid(x: Expression | float) -> Expression:
    """`1 / (1 + exp(-x))`. Neither it nor its derivative overflows."""
    value = Expression(node_of(x))
    small = _exp_of_minus_abs(value)
    return where(value < 0, small, 1) / (1 + small)


def softplus(x: Expression | float) -> Expression:
    """`log(1 + exp(x))`. Neither it nor its derivative overflows."""
    value = Expression(node_of(x))
    return where(value < 0, 0, value) + log1p(_exp_of_minus_abs(value))


def _exp_of_minus_abs(x: Expression) -> Expression:
    """`exp(-abs(x))`, but at 0 with the derivative from the right, where `abs` would give 0."""
    return exp(where(x < 0, x, -x))


def sign(x: Expression | float) -> Expression:
    """-1, 0 or 1. The sign of NaN is 0."""
    return Expression(expr.sign(node_of(x)))


def atan2(y: Expression | float, x: Expression | float) -> Expression:
    """The angle of the point (x, y), from -pi to pi."""
    return applied("arctan2", y, x)


def maximum(a: Expression | float, b: Expression | float) -> Expression:
    """The larger one. A NaN in either gives NaN, and a tie splits the gradient."""
    return applied("maximum", a, b)


def minimum(a: Expression | float, b: Expression | float) -> Expression:
    """The smaller one. A NaN in either gives NaN, and a tie splits the gradient."""
    return applied("minimum", a, b)


def where(condition: Expression, a: Expression | float, b: Expression | float) -> Expression:
    """`a` where `condition` holds, and else `b`.

    A NaN on the side that is not taken reaches neither the result nor the gradient.
    """
    return applied("where", condition, a, b)
