"""Users' formulas: their functions are called once, on expressions, and what they do is kept."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import NoReturn

from gradten._formulas import expr
from gradten._formulas.derivatives import differentiated, gradient_formula
from gradten._formulas.expr import Constant, Expr, Input
from gradten._formulas.formula import GRADIENT, Formula
from gradten.errors import ArgumentError, TensorError

_OWN_FUNCTIONS = "use the functions of gradten.formula, such as formula.exp"

# Up to this exponent, products are faster than `power` and about as accurate.
_MULTIPLIED_UP_TO = 8


class Expression:
    """One element of a tensor, or something computed from such elements.

    It has the arithmetic operators and `abs`. A comparison gives a condition, which `&`, `|` and
    `~` combine, and which counts as 1 or 0 in arithmetic.
    """

    # This wraps an `Expr`, since a user's `==` must build a condition, while `Expr` compares trees.
    __slots__ = ("_node",)
    __module__ = "gradten.formula"

    # NumPy's scalars then leave `scalar * expression` to the expression.
    __array_priority__ = 1.0

    def __init__(self, node: Expr) -> None:
        self._node = node

    def __add__(self, other: Expression | float) -> Expression:
        return applied("add", self, other)

    def __radd__(self, other: float) -> Expression:
        return applied("add", other, self)

    def __sub__(self, other: Expression | float) -> Expression:
        return applied("subtract", self, other)

    def __rsub__(self, other: float) -> Expression:
        return applied("subtract", other, self)

    def __mul__(self, other: Expression | float) -> Expression:
        return applied("multiply", self, other)

    def __rmul__(self, other: float) -> Expression:
        return applied("multiply", other, self)

    def __truediv__(self, other: Expression | float) -> Expression:
        return applied("divide", self, other)

    def __rtruediv__(self, other: float) -> Expression:
        return applied("divide", other, self)

    def __floordiv__(self, other: Expression | float) -> Expression:
        return applied("floor_divide", self, other)

    def __rfloordiv__(self, other: float) -> Expression:
        return applied("floor_divide", other, self)

    def __mod__(self, other: Expression | float) -> Expression:
        return applied("remainder", self, other)

    def __rmod__(self, other: float) -> Expression:
        return applied("remainder", other, self)

    def __pow__(self, exponent: Expression | float) -> Expression:
        return Expression(_power(expr.number(self._node), node_of(exponent)))

    def __rpow__(self, base: float) -> Expression:
        return applied("power", base, self)

    def __neg__(self) -> Expression:
        return applied("negative", self)

    def __pos__(self) -> Expression:
        return self

    def __abs__(self) -> Expression:
        return applied("absolute", self)

    def __lt__(self, other: Expression | float) -> Expression:
        return applied("less", self, other)

    def __le__(self, other: Expression | float) -> Expression:
        return applied("less_equal", self, other)

    def __gt__(self, other: Expression | float) -> Expression:
        return applied("less", other, self)

    def __ge__(self, other: Expression | float) -> Expression:
        return applied("less_equal", other, self)

    def __eq__(self, other: object) -> Expression:  # type: ignore[override]
        return applied("equal", self, other)

    def __ne__(self, other: object) -> Expression:  # type: ignore[override]
        return ~(self == other)

    def __and__(self, other: Expression) -> Expression:
        return applied("logical_and", self, other)

    def __or__(self, other: Expression) -> Expression:
        return applied("logical_or", self, other)

    def __invert__(self) -> Expression:
        return applied("logical_not", self)

    def __bool__(self) -> bool:
        raise ArgumentError(
            "a formula cannot branch on a value, as if, and, or, not, min and max do",
            remedy="use formula.where(condition, a, b), the operators & | ~, or formula.maximum",
        )

    def _no_value(self, *_: object, **__: object) -> NoReturn:
        raise ArgumentError(
            "an expression has no value that math or NumPy could use", remedy=_OWN_FUNCTIONS
        )

    __float__ = __int__ = __index__ = __round__ = __trunc__ = __array__ = _no_value

    def __repr__(self) -> str:
        return "a formula's expression"


def node_of(value: object) -> Expr:
    """The tree of an expression or a number."""
    if isinstance(value, Expression):
        return value._node
    if not isinstance(value, Real):
        raise ArgumentError(
            f"a formula is made of its inputs and numbers, got {type(value).__name__}",
            remedy="pass a tensor as another input" if hasattr(value, "shape") else None,
        )
    try:
        return Constant(float(value))
    except OverflowError:
        return Constant(-math.inf if value < 0 else math.inf)


def applied(function: str, *arguments: object) -> Expression:
    """A primitive, on expressions and numbers."""
    return Expression(expr.call(function, *map(node_of, arguments)))


def _power(base: Expr, exponent: Expr) -> Expr:
    if not isinstance(exponent, Constant):
        return expr.power(base, exponent)
    count = abs(exponent.value)
    if count not in range(1, _MULTIPLIED_UP_TO + 1):
        return expr.power(base, exponent)
    # Inverting last would give a negative power the gradient of a product that overflowed.
    factor = base if exponent.value > 0 else 1 / base
    result = factor
    for bit in bin(int(count))[3:]:
        result = result * result * factor if bit == "1" else result * result
    return result


def _traced(function: Callable[..., object], inputs: Sequence[str]) -> Expr:
    try:
        result = function(*(Expression(Input(name)) for name in inputs))
    except TensorError as error:
        if error.operation is None:
            raise
        raise ArgumentError(
            f"{error.operation} works on tensors, and not within a formula",
            remedy=f"{_OWN_FUNCTIONS}, and pass a tensor as another input",
        ) from None
    if not isinstance(result, Expression | Real):
        raise ArgumentError(f"a formula must return one expression, got {type(result).__name__}")
    return expr.number(node_of(result))


def trace(
    function: Callable[..., object], slopes: Sequence[Callable[..., object] | None]
) -> Formula:
    """The formula of a function that has one input for each of `slopes`.

    A slope is a function of all the inputs, or `None` to derive it. No name of the user's is kept.
    """
    inputs = tuple(f"x{index}" for index in range(len(slopes)))
    derived = differentiated("custom", inputs, _traced(function, inputs))
    given = {
        key: gradient_formula(
            f"custom_grad_{key}", inputs, Input(GRADIENT) * _traced(slope, inputs)
        )
        for key, slope in zip(inputs, slopes, strict=True)
        if slope is not None
    }
    return Formula(derived.name, inputs, derived.body, {**derived.derivatives, **given})
