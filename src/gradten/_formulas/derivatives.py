"""Symbolic differentiation, in reverse mode.

A gradient travels with the condition under which it counts, and is selected only at the end. So
the side that a `where` or a `maximum` did not take adds nothing, even if its slope is not finite.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from gradten._formulas.expr import (
    PRIMITIVES,
    Call,
    Constant,
    Expr,
    Input,
    absolute,
    call,
    equal,
    exp,
    is_truth,
    log,
    maximum,
    power,
    replace_nodes,
    sigmoid,
    sign,
    sqrt,
    walk,
    where,
)
from gradten._formulas.formula import GRADIENT, RESULT, Formula

_LN2 = math.log(2)
# From here on, adding 1 to a square changes nothing, even in float64.
_HUGE = 1e9
_ERF_SLOPE = 2 / math.sqrt(math.pi)

# The arguments' gradients, from the result's gradient `g`, the result `y` and the arguments.
_SLOPES: dict[str, Callable[..., tuple[Expr, ...]]] = {
    "negative": lambda g, y, x: (-g,),
    "absolute": lambda g, y, x: (g * sign(x),),
    "sqrt": lambda g, y, x: (g / (2 * y),),
    "exp": lambda g, y, x: (g * y,),
    "exp2": lambda g, y, x: (g * y * _LN2,),
    "expm1": lambda g, y, x: (g * exp(x),),
    "log": lambda g, y, x: (g / x,),
    "log2": lambda g, y, x: (g / (x * _LN2),),
    "log10": lambda g, y, x: (g / (x * math.log(10)),),
    "log1p": lambda g, y, x: (g / (1 + x),),
    "sin": lambda g, y, x: (g * call("cos", x),),
    "cos": lambda g, y, x: (-g * call("sin", x),),
    "tan": lambda g, y, x: (g * (1 + y * y),),
    "arcsin": lambda g, y, x: (g / sqrt((1 - x) * (1 + x)),),
    "arccos": lambda g, y, x: (-g / sqrt((1 - x) * (1 + x)),),
    "arctan": lambda g, y, x: (g / (1 + x * x),),
    "sinh": lambda g, y, x: (g * call("cosh", x),),
    "cosh": lambda g, y, x: (g * call("sinh", x),),
    "tanh": lambda g, y, x: (g * (1 - y * y),),
    "arcsinh": lambda g, y, x: (g / where(absolute(x) > _HUGE, absolute(x), sqrt(1 + x * x)),),
    "arccosh": lambda g, y, x: (g / (sqrt(absolute(x) - 1) * sqrt(absolute(x) + 1)),),
    "arctanh": lambda g, y, x: (g / ((1 - x) * (1 + x)),),
    "erf": lambda g, y, x: (g * _ERF_SLOPE * exp(-x * x),),
    "erfc": lambda g, y, x: (g * -_ERF_SLOPE * exp(-x * x),),
    "erfinv": lambda g, y, x: (g / _ERF_SLOPE * exp(y * y),),
    "gammaln": lambda g, y, x: (g * call("digamma", x),),
    "digamma": lambda g, y, x: (g * _trigamma(x),),
    "add": lambda g, y, a, b: (g, g),
    "subtract": lambda g, y, a, b: (g, -g),
    "multiply": lambda g, y, a, b: (g * b, g * a),
    "divide": lambda g, y, a, b: (g / b, -g * (a / b) / b),
    "power": lambda g, y, a, b: (
        where(equal(b, 0), 0, g * (b * power(a, b - 1))),
        g * where(equal(a, 0) & (b >= 0), 0, y * log(a)),
    ),
    "remainder": lambda g, y, a, b: (g, -g * call("floor_divide", a, b)),
    "fmod": lambda g, y, a, b: (g, -g * call("trunc", a / b)),
    "arctan2": lambda g, y, a, b: (g * _over_squares(b, a), -g * _over_squares(a, b)),
}
_STEPS = frozenset({"floor", "ceil", "rint", "trunc", "floor_divide"})


def _over_squares(a: Expr, b: Expr) -> Expr:
    """`a / (a * a + b * b)`, with no square of a large or a tiny number. It is 0 at the origin."""
    size = maximum(absolute(a), absolute(b))
    unit = where((size > 0) & (size < math.inf), size, 1)
    a, b = a / unit, b / unit
    return where(equal(size, 0), 0, a / (a * a + b * b) / unit)


def _trigamma(x: Expr) -> Expr:
    """The slope of digamma: a series for large `x`, which other `x` are reflected or shifted to."""
    z = where(x < 0.5, 1 - x, x)
    r = 1 / (z + 8)
    series: Expr = Constant(0)
    for bernoulli in (7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6):
        series = (series + bernoulli) * (r * r)
    total = r * (1 + 0.5 * r + series)
    for step in reversed(range(8)):
        total = total + 1 / ((z + step) * (z + step))
    pole = math.pi / call("sin", math.pi * (x - call("rint", x)))
    return where(x < 0.5, pole * pole - total, total)


def _logistic_exponent(node: Call) -> Expr | None:
    """`u`, if `node` is `a / (1 + exp(u))`. For a large `u` the chain rule would give 0 * inf."""
    match node:
        case Call("divide", (_, Call("add", (Constant(1), Call("exp", (exponent,)))))):
            return exponent
    return None


class _Share(NamedTuple):
    """A gradient that is `value` where `condition` holds, and else zero."""

    value: Expr
    condition: Expr | None = None

    def selected(self) -> Expr:
        return self.value if self.condition is None else where(self.condition, self.value, 0)

    def only_if(self, condition: Expr) -> _Share:
        both = condition if self.condition is None else self.condition & condition
        return _Share(self.value, both)

    def plus(self, other: _Share) -> _Share:
        if self.condition is other.condition:
            return _Share(self.value + other.value, self.condition)
        total = self.selected() + other.selected()
        if self.condition is None or other.condition is None:
            return _Share(total)
        return _Share(total, self.condition | other.condition)


def _passed_on(node: Call, result: Expr, share: _Share) -> Iterator[tuple[Expr, _Share]]:
    """One step of the chain rule: the gradient of each argument, from the `share` of `node`."""
    if node.function == "where":
        condition, then, otherwise = node.arguments
        yield then, share.only_if(condition)
        yield otherwise, share.only_if(~condition)
    elif node.function in ("maximum", "minimum"):
        a, b = node.arguments
        split = share._replace(value=where(equal(a, b), 0.5 * share.value, share.value))
        a_loses, b_loses = (a < b, b < a) if node.function == "maximum" else (b < a, a < b)
        yield a, split.only_if(~a_loses)
        yield b, split.only_if(~b_loses)
    elif (exponent := _logistic_exponent(node)) is not None:
        yield node.arguments[0], share._replace(value=share.value / node.arguments[1])
        yield exponent, share._replace(value=-share.value * result * sigmoid(exponent))
    elif node.function not in _STEPS and not is_truth(node):
        slopes = _SLOPES[node.function](share.value, result, *node.arguments)
        for argument, slope in zip(node.arguments, slopes, strict=True):
            yield argument, share._replace(value=slope)


def gradient_formula(name: str, inputs: tuple[str, ...], body: Expr) -> Formula:
    """The formula of a gradient. Of the result and `inputs`, it takes only what it reads."""
    read = set(walk(body))
    return Formula(name, (GRADIENT, *(k for k in (*inputs, RESULT) if Input(k) in read)), body)


def differentiated(name: str, inputs: tuple[str, ...], body: Expr) -> Formula:
    """A formula with a derivative for each input.

    >>> x = Input("x")
    >>> differentiated("exp", ("x",), exp(x)).derivatives["x"].inputs
    ('g', 'y')
    """
    shares = {body: _Share(Input(GRADIENT))}
    for node in reversed(list(walk(body))):
        if isinstance(node, Call) and node in shares:
            result = Input(RESULT) if node is body else node
            for argument, share in _passed_on(node, result, shares[node]):
                shares[argument] = shares[argument].plus(share) if argument in shares else share
    nothing = _Share(Constant(0))
    derivatives = {
        key: gradient_formula(
            f"{name}_grad_{key}", inputs, shares.get(Input(key), nothing).selected()
        )
        for key in inputs
    }
    return Formula(name, inputs, body, derivatives)


@lru_cache(1024)
def with_derivatives(formula: Formula) -> Formula:
    """`formula` with a derivative for each input. A gradient's formula, for one, comes without."""
    # Its inputs may have the names that a derivative gives to the gradient and the result.
    inputs = tuple(f"x{index}" for index in range(len(formula.inputs)))
    renamed: dict[Expr, Expr] = {
        Input(old): Input(new) for old, new in zip(formula.inputs, inputs, strict=True)
    }
    return differentiated(formula.name, inputs, replace_nodes(formula.body, renamed))


def primitive(function: str) -> Formula:
    """One primitive of the operands. `with_derivatives` differentiates it when that is needed."""
    inputs = ("x",) if PRIMITIVES[function].takes == "n" else ("a", "b")
    return Formula(function, inputs, call(function, *map(Input, inputs)))


def zero_gradient(g: Expr) -> Expr:
    """The derivative of a step function."""
    return Constant(0)
