"""The activations. At a corner, such as 0 in `relu`, the gradient is the one PyTorch gives."""

import math

from gradten._formulas.expr import (
    Constant,
    Expr,
    absolute,
    erf,
    exp,
    expm1,
    maximum,
    minimum,
    sigmoid,
    softplus,
    tanh,
    where,
)
from gradten._formulas.formula import formula

_SELU_ALPHA = 1.6732632423543772848170429916717
_SELU_SCALE = 1.0507009873554804934193349852946
_TANH_SCALE = math.sqrt(2 / math.pi)
_TANH_CUBIC = 0.044715


def _normal_cdf(x: Expr) -> Expr:
    return 0.5 + 0.5 * erf(x * math.sqrt(0.5))


def _normal_pdf(x: Expr) -> Expr:
    return exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))


GELU_LINEAR, GELU_CUBIC = Constant(-2 * _TANH_SCALE), Constant(-2 * _TANH_SCALE * _TANH_CUBIC)


def gelu_exponent(x: Expr) -> Expr:
    return x * (GELU_LINEAR + GELU_CUBIC * (x * x))


def _gelu_tanh_slope(x: Expr) -> Expr:
    # The limit changes no result, as `gate` is 0 or 1 long before it, but it avoids 0 * inf below.
    square = minimum(1e4, x * x)
    gate = 1 / (1 + exp(x * (-2 * _TANH_SCALE + -2 * _TANH_SCALE * _TANH_CUBIC * square)))
    inner = 2 * _TANH_SCALE + 6 * _TANH_SCALE * _TANH_CUBIC * square
    return gate + gate * (1 - gate) * x * inner


def _mish_slope(x: Expr) -> Expr:
    gate = tanh(softplus(x))
    return gate + x * sigmoid(x) * (1 - gate * gate)


THRESHOLD = formula(
    "threshold",
    lambda x, threshold, value: where(x <= threshold, value, x),
    x=lambda g, x, threshold: where(x <= threshold, 0, g),
)
RELU = formula("relu", lambda x: maximum(0, x), x=lambda g, y: where(y <= 0, 0, g))
RELU_INCLUSIVE = formula("relu", lambda x: maximum(0, x), x=lambda g, x: where(x < 0, 0, g))
GELU = formula(
    "gelu",
    lambda x: x * _normal_cdf(x),
    x=lambda g, x: g * (_normal_cdf(x) + x * _normal_pdf(x)),
)
GELU_TANH = formula(
    "gelu_new",
    # (1 + tanh(u)) / 2 is the sigmoid of 2u, which is cheaper and stays accurate for u << 0.
    lambda x: x / (1 + exp(gelu_exponent(x))),
    x=lambda g, x: g * _gelu_tanh_slope(x),
)
HARDTANH = formula(
    "hardtanh",
    lambda x, low, high: minimum(high, maximum(low, x)),
    x=lambda g, x, low, high: where((x <= low) | (x >= high), 0, g),
)
HARDTANH_INCLUSIVE = formula(
    "hardtanh",
    lambda x, low, high: minimum(high, maximum(low, x)),
    x=lambda g, x, low, high: where((x < low) | (x > high), 0, g),
)
HARDSWISH = formula(
    "hardswish",
    lambda x: x * minimum(6, maximum(0, x + 3)) / 6,
    x=lambda g, x: where(x <= -3, 0, where(x < 3, g * (x / 3 + 0.5), g)),
)
ELU = formula(
    "elu",
    lambda x, alpha: where(x > 0, x, alpha * expm1(x)),
    x=lambda g, x, alpha: where(x <= 0, g * alpha * exp(x), g),
)
# `elu` and `celu` with their default alpha of 1.
UNIT_ELU = formula(
    "elu", lambda x: where(x > 0, x, expm1(x)), x=lambda g, x: where(x <= 0, g * exp(x), g)
)
SELU = formula(
    "selu",
    lambda x: _SELU_SCALE * where(x > 0, x, _SELU_ALPHA * expm1(x)),
    x=lambda g, x: g * where(x <= 0, _SELU_SCALE * _SELU_ALPHA * exp(x), _SELU_SCALE),
)
CELU = formula(
    "celu",
    lambda x, alpha: where(x > 0, x, alpha * expm1(x / alpha)),
    x=lambda g, x, alpha: where(x <= 0, g * exp(x / alpha), g),
)
# leaky_relu passes its slope as a number, prelu as a tensor.
PRELU = formula(
    "prelu",
    lambda x, slope: where(x > 0, x, slope * x),
    x=lambda g, x, slope: where(x > 0, g, slope * g),
    slope=lambda g, x: where(x > 0, 0, x * g),
)
SIGMOID = formula("sigmoid", sigmoid, x=lambda g, y: g * (1 - y) * y)
TANH = formula("tanh", lambda x: tanh(x), x=lambda g, y: g * (1 - y * y))
SILU = formula(
    "silu",
    lambda x: x / (1 + exp(-x)),
    x=lambda g, x: g * sigmoid(x) * (1 + x * (1 - sigmoid(x))),
)
SOFTPLUS = formula(
    "softplus",
    lambda x, beta, threshold: where(x * beta > threshold, x, softplus(x * beta) / beta),
    x=lambda g, x, beta, threshold: where(x * beta > threshold, g, g * sigmoid(x * beta)),
)
LOGSIGMOID = formula("logsigmoid", lambda x: -softplus(-x), x=lambda g, x: g / (1 + exp(x)))
MISH = formula("mish", lambda x: x * tanh(softplus(x)), x=lambda g, x: g * _mish_slope(x))
HARDSIGMOID = formula(
    "hardsigmoid",
    lambda x: minimum(6, maximum(0, x + 3)) / 6,
    x=lambda g, x: where(absolute(x) < 3, g / 6, 0),
)
SOFTSIGN = formula(
    "softsign",
    lambda x: x / (1 + absolute(x)),
    x=lambda g, x: g / (1 + absolute(x)) / (1 + absolute(x)),
)
GLU = formula(
    "glu",
    lambda x, gate: x * sigmoid(gate),
    x=lambda g, gate: g * sigmoid(gate),
    gate=lambda g, x, gate: g * x * (1 - sigmoid(gate)) * sigmoid(gate),
)
