"""Expression trees: the language that pointwise formulas are written in."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias
from weakref import WeakValueDictionary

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
    _minus_zero: bool = field(init=False, repr=False)

    def __post_init__(self) -> None:
        # The two zeros compare equal, but one cannot stand for the other.
        minus_zero = self.value == 0 and math.copysign(1, self.value) < 0
        object.__setattr__(self, "_minus_zero", minus_zero)


@dataclass(frozen=True)
class Call(Expr):
    """A primitive function of other expressions; `function` is a key of `PRIMITIVES`."""

    function: str
    arguments: tuple[Expr, ...]

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.function, self.arguments))


# Equal calls are one object. Else comparing two that reuse subexpressions takes exponential time.
_CALLS: WeakValueDictionary[tuple[str, tuple[Expr, ...]], Call] = WeakValueDictionary()


@dataclass(frozen=True)
class Primitive:
    """What a primitive takes and gives: "n" is a number and "b" a truth value."""

    takes: str
    gives: str


BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor")
"""The primitives that only integers have."""

# Every renderer implements all of these, with the meaning of the function of the same name in
# NumPy, or else in `scipy.special`. So `maximum` and `minimum` propagate NaN, and a comparison with
# NaN is false.
PRIMITIVES: dict[str, Primitive] = {
    **dict.fromkeys(
        [
            *("negative", "absolute", "sqrt", "floor", "ceil", "rint", "trunc"),
            *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p"),
            *("sin", "cos", "tan", "arcsin", "arccos", "arctan"),
            *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
            *("erf", "erfc", "erfinv", "gammaln", "digamma"),
        ],
        Primitive("n", "n"),
    ),
    **dict.fromkeys(
        [
            *("add", "subtract", "multiply", "divide", "power", "maximum", "minimum"),
            *("floor_divide", "remainder", "fmod", "arctan2", *BITWISE),
        ],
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
    nodes = tuple(_as(sort, a) for sort, a in zip(wanted, arguments, strict=True))
    return _CALLS.setdefault((function, nodes), Call(function, nodes))


def _as(sort: str, operand: Operand) -> Expr:
    expr = operand if isinstance(operand, Expr) else Constant(operand)
    if sort == "b":
        return expr if is_truth(expr) else ~equal(expr, 0)
    return where(expr, 1, 0) if is_truth(expr) else expr


def is_truth(expr: Expr) -> bool:
    """Whether the expression gives a truth value rather than a number."""
    return isinstance(expr, Call) and PRIMITIVES[expr.function].gives == "b"


def walk(expr: Expr, is_leaf: Callable[[Expr], bool] = lambda _: False) -> Iterator[Expr]:
    """Each distinct subexpression once, arguments before the calls that use them."""
    seen: set[Expr] = set()
    stack = [(expr, False)]
    while stack:
        node, ready = stack.pop()
        if ready:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if isinstance(node, Call) and not is_leaf(node):
                stack += [(argument, False) for argument in reversed(node.arguments)]


def replace_nodes(expr: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    """`expr` with some of its inputs and constants replaced, all at once."""
    new = dict(replacements)
    for node in walk(expr) if replacements else ():
        if isinstance(node, Call):
            new[node] = call(node.function, *[new.get(each, each) for each in node.arguments])
    return new.get(expr, expr)


def truth(x: Operand) -> Expr:
    """Whether `x` holds, or is not zero."""
    return _as("b", x)


def number(x: Operand) -> Expr:
    """`x`, with a truth value as 1 or 0."""
    return _as("n", x)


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


def log1p(x: Expr) -> Expr:
    return call("log1p", x)


def tanh(x: Expr) -> Expr:
    return call("tanh", x)


def erf(x: Expr) -> Expr:
    return call("erf", x)


def sigmoid(x: Expr) -> Expr:
    return 1 / (1 + exp(-x))


def softplus(x: Expr) -> Expr:
    """`log(1 + exp(x))`, which does not overflow."""
    return maximum(0, x) + log1p(exp(-absolute(x)))


def sign(x: Expr) -> Expr:
    """1, -1 or 0, and 0 for NaN. It is written without a constant -1, which uint8 cannot hold."""
    return (x > 0) - (x < 0)


def is_nan(x: Expr) -> Expr:
    return ~equal(x, x)


def is_finite(x: Expr) -> Expr:
    return absolute(x) < math.inf
