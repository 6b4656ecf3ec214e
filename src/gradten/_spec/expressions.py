"""The arithmetic in shape strings. Python parses it, and this module interprets the tree."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from gradten._spec import sizes
from gradten._spec.sizes import Poly, Size, Var

MAX_LENGTH = 200
"""A longer expression is not read, and its size is unchecked."""

_MAX_POWER = 256
_MAX_BITS = 4096

_NUMBER = r"0[xXoObB][0-9a-fA-F_]+|(?:[0-9][0-9_]*\.?|\.[0-9])[0-9_]*(?:[eE][-+]?[0-9]+)?"
_TOKEN = re.compile(rf"(?P<number>{_NUMBER})|(?P<word>\w+)|(?P<stray>[^-+*/%()\[\],<>=!&|^~])")
_KEYWORDS = frozenset({"if", "else", "and", "or", "not", "True", "False"})

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: lambda number: ~+number,  # The sign makes a bool an int, as `~` needs.
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (abs, bool, divmod, float, int, len, max, min, pow, round, sum)
}
_SYNTAX = (
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.BoolOp, ast.And, ast.Or, ast.IfExp),
    *(ast.Constant, ast.Name, ast.Load, ast.Call, ast.Tuple, ast.List, ast.Subscript),
    *_OPERATORS,
)
# The functions that the algebra of sizes has too.
_SYMBOLIC: dict[Callable[..., Any], Callable[..., Size]] = {
    operator.add: sizes.add,
    operator.sub: sizes.subtract,
    operator.mul: sizes.multiply,
    operator.floordiv: sizes.floor_divide,
    operator.neg: lambda size: sizes.multiply(-1, size),
    operator.pos: lambda size: size,
    min: sizes.minimum,
    max: sizes.maximum,
}


class Malformed(Exception):
    """Why a text is no expression, or no shape string."""


class NoSize(Exception):
    """Why an expression has no whole value, though all its variables are known."""


class _Undecided(Exception):
    """The value depends on a symbolic or unchecked size in a way that the algebra cannot hold."""


def polynomial(text: str) -> tuple[Size, bool]:
    """`text` as a symbolic size, and whether the algebra of sizes can express it at all.

    It cannot express `n/2` or `n%8`. Give those to `evaluate`, once the variables are bound.
    """
    if len(text) > MAX_LENGTH:
        return None, True
    try:
        return _whole(_value(_tree(text), sizes.variable)), True
    except _Undecided:
        return None, False
    except NoSize as problem:
        raise Malformed(f"{text!r} {problem}") from None


def evaluate(text: str, value_of: Callable[[Var], Size]) -> Size:
    """The value of `text` as Python computes it, or `None` if the variables leave that open."""
    if len(text) > MAX_LENGTH:
        return None
    tree = _tree(text)
    try:
        if isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Div):
            # A dim fits "n/2" only if the division is exact, and then its size is n//2.
            operands = _value(tree.left, value_of), _value(tree.right, value_of)
            if any(isinstance(operand, Poly) for operand in operands):
                return _whole(_call(operator.floordiv, *operands))
        return _whole(_value(tree, value_of))
    except _Undecided:
        return None


def _whole(value: Any) -> Size:
    if value is None or isinstance(value, Poly):
        return value
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise NoSize(f"is {value}, which is no whole number")


@lru_cache(4096)
def _tree(text: str) -> ast.expr:
    """Python's tree for `text`, which must be arithmetic. A variable may be named `in`."""
    words: dict[str, str] = {}

    def respell(token: re.Match[str]) -> str:
        found = token[0]
        if token["number"]:
            return f" {int(found) if found.isdigit() else found} "
        if not found.isidentifier():
            raise Malformed(f"unexpected {found!r} in {text!r}")
        if found in _KEYWORDS:
            return f" {found} "
        words[placeholder := f"word{len(words)}"] = found
        return f" {placeholder} "

    try:
        tree = ast.parse(_TOKEN.sub(respell, text).strip(), mode="eval").body
    except SyntaxError:
        raise Malformed(f"{text!r} is no complete expression") from None
    for node in ast.walk(tree):
        if not isinstance(node, _SYNTAX):
            raise Malformed(f"{text!r} is not arithmetic")
        if isinstance(node, ast.Name):
            node.id = words[node.id]
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) not in _FUNCTIONS:
            raise Malformed(f"{text!r} calls a function other than {', '.join(_FUNCTIONS)}")
    if isinstance(tree, ast.Tuple | ast.List):
        raise Malformed("dims are separated by spaces, not commas")
    return tree


def _value(node: ast.expr, value_of: Callable[[Var], Size]) -> Any:
    """A number, a size, or a tuple of those."""

    def of(part: ast.expr) -> Any:
        return _value(part, value_of)

    match node:
        case ast.Constant(value):
            return value
        case ast.Name(word):
            return value_of(Var(word))
        case ast.BinOp(left, op, right):
            return _call(_OPERATORS[type(op)], of(left), of(right))
        case ast.UnaryOp(op, operand):
            return _call(_OPERATORS[type(op)], of(operand))
        case ast.Call(ast.Name(name), arguments):
            return _call(_FUNCTIONS[name], *map(of, arguments))
        case ast.Tuple(items) | ast.List(items):
            return tuple(map(of, items))
        case ast.Subscript(items, index):
            return _call(operator.getitem, of(items), of(index))
        case ast.IfExp(test, body, otherwise):
            return of(body if _call(bool, of(test)) else otherwise)
        case ast.Compare(first, ops, rest):
            pairs = zip(ops, [first, *rest], rest, strict=False)
            return all(_call(_OPERATORS[type(op)], of(a), of(b)) for op, a, b in pairs)
    assert isinstance(node, ast.BoolOp)
    for operand in node.values[:-1]:
        if _call(bool, value := of(operand)) == isinstance(node.op, ast.Or):
            return value
    return of(node.values[-1])


def _call(function: Callable[..., Any], *operands: Any) -> Any:
    """Apply one of Python's functions to numbers, or its counterpart to symbolic sizes."""
    if function in (operator.floordiv, operator.truediv, operator.mod) and operands[1] == 0:
        raise NoSize("divides by zero")
    if not _is_known(operands):
        return _symbolic(function, operands)
    if _is_too_large(function, operands):
        raise NoSize("is too large")
    try:
        return function(*operands)
    except (ArithmeticError, IndexError, TypeError, ValueError) as error:
        raise NoSize(f"has no value: {error}") from None


def _is_known(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_known, value))
    return value is not None and not isinstance(value, Poly)


def _is_too_large(function: Callable[..., Any], operands: tuple[Any, ...]) -> bool:
    """Whether Python could take long, or much memory, for the result."""
    if function is operator.mul and any(isinstance(operand, tuple) for operand in operands):
        return True
    if function not in (pow, round, operator.lshift) or len(operands) < 2:
        return False
    base, count = operands[:2]
    if not (isinstance(base, int) and isinstance(count, int)):
        return False
    return abs(count) * (max(abs(base).bit_length() - 1, 0) if function is pow else 1) > _MAX_BITS


def _symbolic(function: Callable[..., Any], operands: tuple[Any, ...]) -> Size:
    if not all(operand is None or isinstance(operand, int | Poly) for operand in operands):
        raise _Undecided
    match operands:
        case (base, int(exponent)) if function is pow and 0 <= exponent <= _MAX_POWER:
            return sizes.product([base] * exponent)
        case (_,) if function in (min, max):
            raise NoSize(f"gives {function.__name__} a single size")
    if function not in _SYMBOLIC:
        raise _Undecided
    return _SYMBOLIC[function](*[int(size) if size is True else size for size in operands])
