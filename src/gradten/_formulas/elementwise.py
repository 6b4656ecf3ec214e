"""Pointwise mathematics, limits, rounding and logic. Gradients at kinks follow PyTorch."""

import math

from gradten._formulas.derivatives import differentiated
from gradten._formulas.expr import (
    BITWISE,
    PRIMITIVES,
    Constant,
    Expr,
    Input,
    absolute,
    call,
    equal,
    exp,
    is_finite,
    is_nan,
    log,
    log1p,
    maximum,
    minimum,
    sign,
    sqrt,
    truth,
    where,
)
from gradten._formulas.formula import Formula, formula


def primitive(function: str) -> Formula:
    """One primitive, applied to the operands as they are."""
    inputs = ("x",) if PRIMITIVES[function].takes == "n" else ("a", "b")
    body = call(function, *map(Input, inputs))
    if function in BITWISE:
        return Formula(function, inputs, body)
    return differentiated(function, inputs, body)


def _flat(g: Expr) -> Expr:
    return Constant(0)


def _log_odds(x: Expr) -> Expr:
    return log(x / (1 - x))


def _times_log(a: Expr, b: Expr) -> Expr:
    return where(equal(a, 0) & ~is_nan(b), 0, a * log(b))


def _interpolated(a: Expr, b: Expr, weight: Expr) -> Expr:
    """Measured from the nearer end, so that both ends are exact."""
    return where(absolute(weight) < 0.5, a + weight * (b - a), b - (1 - weight) * (b - a))


def _close(a: Expr, b: Expr, rtol: Expr, atol: Expr, equal_nan: Expr) -> Expr:
    near = is_finite(a - b) & (absolute(a - b) <= atol + rtol * absolute(b))
    return equal(a, b) | near | (equal_nan & is_nan(a) & is_nan(b))


IDENTITY = formula("copy", lambda x: x, x=lambda g: g)
RSQRT = formula("rsqrt", lambda x: 1 / sqrt(x), x=lambda g, y: -0.5 * g * y * y * y)
RECIPROCAL = formula("reciprocal", lambda x: 1 / x, x=lambda g, y: -g * y * y)
LOGIT = formula(
    "logit",
    _log_odds,
    x=lambda g, x: where((x < 0) | (x > 1), math.nan, g / (x * (1 - x))),
)
LOGIT_CLAMPED = formula(
    "logit",
    lambda x, eps: _log_odds(minimum(1 - eps, maximum(eps, x))),
    x=lambda g, x, eps: where((x < eps) | (x > 1 - eps), 0, g / (x * (1 - x))),
)
LOGADDEXP = formula(
    "logaddexp",
    # Equal infinities have no difference.
    lambda a, b: maximum(a, b) + log1p(exp(-absolute(where(equal(a, b), 0, a - b)))),
    a=lambda g, a, b: where(equal(a, -math.inf), 0, g / (1 + exp(b - a))),
    b=lambda g, a, b: where(equal(b, -math.inf), 0, g / (1 + exp(a - b))),
)
XLOGY = formula(
    "xlogy",
    _times_log,
    a=lambda g, a, b: where(equal(a, 0) & (b <= 0), 0, _times_log(g, b)),
    b=lambda g, a, b: where(equal(a, 0) & equal(b, 0), 0, g * a / b),
)
LERP = formula(
    "lerp",
    _interpolated,
    a=lambda g, weight: g * (1 - weight),
    b=lambda g, weight: g * weight,
    weight=lambda g, a, b: g * (b - a),
)

CLAMP = formula(
    "clamp",
    lambda x, low, high: minimum(high, maximum(low, x)),
    x=lambda g, x, low, high: where((x >= low) & (x <= high), g, 0),
    low=lambda g, x, low, high: where((x < low) & (low < high), g, 0),
    high=lambda g, x, low, high: where((x > high) | (high < low), g, 0),
)
CLAMP_MIN = formula(
    "clamp_min",
    lambda x, low: maximum(low, x),
    x=lambda g, x, low: where(x >= low, g, 0),
    low=lambda g, x, low: where(x < low, g, 0),
)
CLAMP_MAX = formula(
    "clamp_max",
    lambda x, high: minimum(high, x),
    x=lambda g, x, high: where(x <= high, g, 0),
    high=lambda g, x, high: where(x > high, g, 0),
)
MASKED_FILL = formula(
    "masked_fill",
    lambda x, mask, value: where(mask, value, x),
    x=lambda g, mask: where(mask, 0, g),
    value=lambda g, mask: where(mask, g, 0),
)
NAN_TO_NUM = formula(
    "nan_to_num",
    lambda x, nan, high, low: where(is_finite(x), x, where(x > 0, high, where(x < 0, low, nan))),
    x=lambda g, x: where(is_finite(x), g, 0),
)

SIGN = formula("sign", sign, x=_flat)
FRAC = formula("frac", lambda x: x - call("trunc", x), x=lambda g: g)
ROUND_TO_FRACTION = formula("round", lambda x, scale: call("rint", x * scale) / scale, x=_flat)
ROUND_TO_MULTIPLE = formula("round", lambda x, scale: call("rint", x / scale) * scale, x=_flat)

AND = formula("logical_and", lambda a, b: a & b)
OR = formula("logical_or", lambda a, b: a | b)
XOR = formula("logical_xor", lambda a, b: (a | b) & ~(a & b))
NOT = formula("logical_not", lambda x: ~truth(x))
IS_NAN = formula("isnan", is_nan)
IS_INF = formula("isinf", lambda x: equal(absolute(x), math.inf))
IS_FINITE = formula("isfinite", is_finite)
IS_CLOSE = formula("isclose", _close)

BERNOULLI = formula("bernoulli", lambda p, draw: where((p >= 0) & (p <= 1), draw < p, math.nan))
NORMAL = formula("normal", lambda mean, std, draw: where(std < 0, math.nan, mean + std * draw))
