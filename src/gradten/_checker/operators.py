"""Arithmetic operators and subscripts."""

from __future__ import annotations

import operator as operators
from typing import cast

from gradten._checker import (
    calls,
    containers,
    contracts,
    escaping,
    expressions,
    integers,
    opaques,
    paths,
    sequences,
)
from gradten._checker.heap import MISSING
from gradten._checker.run import Run
from gradten._checker.values import OneOf, Opaque, Slice, Value, other_dtypes_of, silenced
from gradten._spec import sizes
from gradten._spec.sizes import Poly, type_of

SYMBOLS = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"},
    **{"pow": "**", "matmul": "@", "and": "&", "or": "|", "xor": "^"},
    **{"lshift": "<<", "rshift": ">>"},
}
MAX_TEXT = 1_000_000
_MAX_BITS = 256
_NUMBERS = (bool, int, float, Poly)


def binary(run: Run, operator: str, a: object, b: object) -> object:
    """`a + b` or the like. The operator is named as in `__add__`."""
    if type(a) is OneOf or type(b) is OneOf:
        a, b = paths.present(run, a), paths.present(run, b)
        if type(a) is OneOf:
            return paths.for_each_option(run, a, lambda left: binary(run, operator, left, b))
        return paths.for_each_option(run, b, lambda right: binary(run, operator, a, right))
    if operator == "or" and (union := contracts.hints.union_of(run, a, b)):
        return union
    if operator == "mod" and _kind(a) is str:
        return _on_text(operator, a, b)  # A string formats any value, and never defers to it.
    for value, other, reflected in ((a, b, False), (b, a, True)):
        if isinstance(value, Value):
            result = value.operate(run, operator, other, reflected)
            if result is not NotImplemented:
                return result
    result = _on_builtins(run, operator, a, b)
    if result is not NotImplemented:
        return result
    if any(isinstance(each, Opaque) and each.kind is None for each in (a, b)):
        return opaques.operate(run, operator, a, b)
    if any(isinstance(x, Value) and not (x.is_modelled or isinstance(x, Opaque)) for x in (a, b)):
        return calls.call_unknown(run, (a, b), {})
    left, right = expressions.describe(run, a), expressions.describe(run, b)
    message = f'Unsupported operand types for {SYMBOLS[operator]} ("{left}" and "{right}")'
    run.refuse_if_certain("operator", message, "TypeError")
    return silenced()


def _kind(value: object) -> type | None:
    return value.kind if isinstance(value, Opaque) else type_of(value)


def _on_builtins(run: Run, operator: str, a: object, b: object) -> object:
    first, second = _kind(a), _kind(b)
    if first in _NUMBERS and second in _NUMBERS and operator != "matmul":
        return _on_numbers(run, operator, a, b)
    if isinstance(a, tuple) and isinstance(b, tuple) and operator == "add":
        return sequences.bounded(run, a + b)
    for items, times in ((a, b), (b, a)):
        if isinstance(items, tuple) and operator == "mul":
            count = integers.as_size(run, times)
            return NotImplemented if count is None else sequences.repeated(run, items, count)
    if first is str or second is str:
        return _on_text(operator, a, b)
    if complex in (first, second) and {first, second} <= {complex, *_NUMBERS}:
        return Opaque(complex)
    if complex in (first, second) or bytes in (first, second):
        return Opaque()
    return NotImplemented


def _on_text(operator: str, a: object, b: object) -> object:
    if operator == "add" and isinstance(a, str) and isinstance(b, str):
        return a + b if len(a) + len(b) <= MAX_TEXT else Opaque(str)
    for text, times in ((a, b), (b, a)):
        if operator == "mul" and isinstance(text, str) and isinstance(times, int):
            return text * times if len(text) * times <= MAX_TEXT else Opaque(str)
    parts = b if isinstance(b, tuple) else (b,)
    is_short = isinstance(a, str) and len(a) < 200 and not any(map(str.isdigit, a))
    if operator == "mod" and is_short and all(isinstance(part, int | str) for part in parts):
        try:
            return cast(str, a) % parts
        except (TypeError, ValueError):
            return Opaque(str)
    kinds = {_kind(a), _kind(b)}
    is_text = (operator, kinds) == ("add", {str}) or (operator, _kind(a)) == ("mod", str)
    return Opaque(str) if is_text or (operator == "mul" and kinds & {int, Poly}) else NotImplemented


def _on_numbers(run: Run, operator: str, a: object, b: object) -> object:
    if isinstance(a, int | float) and isinstance(b, int | float):
        return _on_constants(run, operator, a, b)
    kinds = {_kind(a), _kind(b)}
    if float in kinds:
        result = Opaque(float)
        left, right = other_dtypes_of(a), other_dtypes_of(b)
        may_be_int = "int64" in left & right and operator != "truediv"
        result.other_dtypes = frozenset(x for x in left | right if may_be_int or "float" in x)
        # A multiple of a number keeps what a library has noted of where the number came from.
        if operator in ("mul", "truediv") and isinstance(a, Opaque) != isinstance(b, Opaque):
            result.origin = getattr(a, "origin", None) or getattr(b, "origin", None)
        return result
    if kinds == {bool} and operator in ("and", "or", "xor"):
        return Opaque(bool)
    return integers.arithmetic(run, operator, integers.as_size(run, a), integers.as_size(run, b))


def _on_constants(run: Run, operator: str, a: float, b: float) -> object:
    is_whole = isinstance(a, int) and isinstance(b, int)
    if (
        is_whole
        and operator in ("pow", "lshift")
        and b > _MAX_BITS
        and abs(a) >= 1 + (operator == "pow")
    ):
        return integers.some_int(run, None)
    try:
        result = getattr(operators, f"__{operator}__")(a, b)
    except ZeroDivisionError:
        run.refuse_if_certain(
            "operator", "division by zero", "ZeroDivisionError", "ArithmeticError"
        )
        return silenced()
    except (OverflowError, ValueError, TypeError):
        return Opaque()
    is_huge = isinstance(result, int) and result.bit_length() > _MAX_BITS
    return integers.some_int(run, None) if is_huge else result


def augmented(run: Run, operator: str, target: object, other: object) -> object:
    """What `target += other` or the like assigns."""
    if type(target := paths.present(run, target)) is OneOf:
        return paths.for_each_option(run, target, lambda own: augmented(run, operator, own, other))
    if type(other := paths.present(run, other)) is OneOf:
        return paths.for_each_option(run, other, lambda own: augmented(run, operator, target, own))
    if isinstance(target, Opaque) and target.kind is None:
        target.forget(run)
    result = target.update(run, operator, other) if isinstance(target, Value) else NotImplemented
    return binary(run, operator, target, other) if result is NotImplemented else result


def unary(run: Run, operator: str, value: object) -> object:
    """One of "neg", "pos", "invert" and "abs"."""
    if type(value := paths.present(run, value)) is OneOf:
        return paths.for_each_option(run, value, lambda option: unary(run, operator, option))
    if isinstance(value, int) or (isinstance(value, float) and operator != "invert"):
        return getattr(operators, operator)(+value)
    if _kind(value) is complex:
        return Opaque(float if operator == "abs" else complex)
    if isinstance(value, Opaque) and (own := value.unary(run, operator)) is not NotImplemented:
        return own
    if integers.is_int(value) and operator != "invert":
        size = integers.as_size(run, value)
        if operator == "abs" and not integers.at_most(run, 0, size):
            return integers.some_int(run)
        return sizes.multiply(-1, size) if operator == "neg" else size
    if isinstance(value, Opaque):
        return opaques.derived(value, float if value.kind is float else None)
    result = value.unary(run, operator) if isinstance(value, Value) else NotImplemented
    return Opaque() if result is NotImplemented else result


def subscript(run: Run, value: object, key: object) -> object:
    """`value[key]`."""
    if type(value := paths.present(run, value)) is OneOf:
        return paths.for_each_option(run, value, lambda option: subscript(run, option, key))
    if type(key) is OneOf:
        return paths.for_each_option(run, key, lambda option: subscript(run, value, option))
    if isinstance(value, tuple):
        return containers.subscript_items(run, value, key, "tuple")
    if isinstance(value, str | bytes):
        return _subscript_text(value, key)
    if generic := contracts.hints.subscripted(run, value, key):
        return generic
    if isinstance(value, Opaque) and value.kind in (None, str):
        return opaques.subscript(run, value, key)
    if isinstance(value, Value) and not isinstance(value, Opaque):
        if (result := value.subscript(run, key)) is not NotImplemented:
            return result
        if not value.lacks(run, "__getitem__"):
            return calls.call_unknown(run, (value,), {})
    # NumPy's numbers take `[None]` and `[()]`.
    if not isinstance(value, Opaque) or isinstance(key, int | str):
        message = f'Value of type "{expressions.describe(run, value)}" is not indexable'
        calls.refuse_use(run, value, "index", message, "TypeError")
    return silenced()


def _subscript_text(text: str | bytes, key: object) -> object:
    if isinstance(key, int) and -len(text) <= key < len(text):
        return text[key]
    if isinstance(key, Slice) and (known := key.known()):
        return text[known]
    return Opaque(str if isinstance(text, str) else None)


def store_subscript(run: Run, target: object, key: object, value: object) -> None:
    """`target[key] = value`, or `del target[key]` if the value is `MISSING`."""
    if type(target := paths.present(run, target)) is OneOf:
        paths.for_each_option(run, target, lambda own: store_subscript(run, own, key, value))
    elif type(key) is OneOf:
        paths.for_each_option(run, key, lambda own: store_subscript(run, target, own, value))
    elif isinstance(target, Opaque):
        opaques.store(run, target, value)
    elif not isinstance(target, Value):
        verb = "deletion" if value is MISSING else "assignment"
        message = f'"{expressions.describe(run, target)}" does not support item {verb}'
        run.refuse_if_certain("index", message, "TypeError")
    elif target.store_subscript(run, key, value) is NotImplemented:
        escaping.escape(run, (target, value))
