"""Expression trees: the language that pointwise formulas are written in."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

Operand: TypeAlias = "Expr | float"


class Expr:
    """A scalar expression. Operators build trees; `==` compares them, so use `equal` in one."""

    def __add__(self, other: Operand) -> Expr:
        return call("add", self, other)

    def __radd__(self, other: float) -> Expr:
        return call("add", other, self)

    def __sub__(self, other: Operand) -> Expr:
        return call("subtract", self, other)

    def __rsub__(self, other: float) -> Expr:
        return call("subtract", other, self)

    def __mul__(self, other: Operand) -> Expr:
        return call("multiply", self, other)

    def __rmul__(self, other: float) -> Expr:
        return call("multiply", other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return call("divide", self, other)

    def __rtruediv__(self, other: float) -> Expr:
        return call("divide", other, self)

    def __neg__(self) -> Expr:
        return call("negative", self)

    def __lt__(self, other: Operand) -> Expr:
        return call("less", self, other)

    def __le__(self, other: Operand) -> Expr:
        return call("less_equal", self, other)

    def __gt__(self, other: Operand) -> Expr:
        return call("less", other, self)

    def __ge__(self, other: Operand) -> Expr:
        return call("less_equal", other, self)

    def __and__(self, other: Expr) -> Expr:
        return call("logical_and", self, other)

    def __or__(self, other: Expr) -> Expr:
        return call("logical_or", self, other)

    def __invert__(self) -> Expr:
        return call("logical_not", self)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a value: use where(condition, a, b)")


@dataclass(frozen=True)
class Input(Expr):
    """One element of an operand."""

    name: str


@dataclass(frozen=True)
class Constant(Expr):
    """A number, which takes the dtype that the kernel computes in."""

    value: float


@dataclass(frozen=True)
class Call(Expr):
    """A primitive function of other expressions; `function` is a key of `PRIMITIVES`."""

    function: str
    arguments: tuple[Expr, ...]


@dataclass(frozen=True)
class Primitive:
    """What a primitive takes and gives: "n" is a number and "b" a truth value."""

    takes: str
    gives: str


# Every renderer implements all of these, with the meaning of NumPy's function of the same name.
# So `maximum` and `minimum` propagate NaN, and a comparison with NaN is false.
PRIMITIVES: dict[str, Primitive] = {
    **dict.fromkeys(
        ["negative", "absolute", "sqrt", "exp", "expm1", "log", "tanh", "erf"], Primitive("n", "n")
    ),
    **dict.fromkeys(
        ["add", "subtract", "multiply", "divide", "power", "maximum", "minimum"],
        Primitive("nn", "n"),
    ),
    **dict.fromkeys(["less", "less_equal", "equal"], Primitive("nn", "b")),
    **dict.fromkeys(["logical_and", "logical_or"], Primitive("bb", "b")),
    "logical_not": Primitive("b", "b"),
    "where": Primitive("bnn", "n"),
}


def call(function: str, *arguments: Operand) -> Expr:
    """Apply a primitive. A number used as a truth value is true unless it is zero."""
    wanted = PRIMITIVES[function].takes
    return Call(function, tuple(_as(sort, a) for sort, a in zip(wanted, arguments, strict=True)))


def _as(sort: str, operand: Operand) -> Expr:
    expr = operand if isinstance(operand, Expr) else Constant(operand)
    if sort == "b":
        return expr if is_truth(expr) else ~equal(expr, 0)
    return where(expr, 1, 0) if is_truth(expr) else expr


def is_truth(expr: Expr) -> bool:
    """Whether the expression gives a truth value rather than a number."""
    return isinstance(expr, Call) and PRIMITIVES[expr.function].gives == "b"


def walk(expr: Expr) -> Iterator[Expr]:
    """Each distinct subexpression once, arguments before the calls that use them."""
    seen: set[Expr] = set()

    def visit(node: Expr) -> Iterator[Expr]:
        if node in seen:
            return
        seen.add(node)
        if isinstance(node, Call):
            for argument in node.arguments:
                yield from visit(argument)
        yield node

    return visit(expr)


def where(condition: Expr, then: Operand, otherwise: Operand) -> Expr:
    """Select one side; a NaN on the other side does not reach the result."""
    return call("where", condition, then, otherwise)


def equal(a: Operand, b: Operand) -> Expr:
    return call("equal", a, b)


def maximum(a: Operand, b: Operand) -> Expr:
    return call("maximum", a, b)


def minimum(a: Operand, b: Operand) -> Expr:
    return call("minimum", a, b)


def power(a: Operand, b: Operand) -> Expr:
    return call("power", a, b)


def absolute(x: Expr) -> Expr:
    return call("absolute", x)


def sqrt(x: Expr) -> Expr:
    return call("sqrt", x)


def exp(x: Expr) -> Expr:
    return call("exp", x)


def expm1(x: Expr) -> Expr:
    return call("expm1", x)


def log(x: Expr) -> Expr:
    return call("log", x)


def tanh(x: Expr) -> Expr:
    return call("tanh", x)


def erf(x: Expr) -> Expr:
    return call("erf", x)
