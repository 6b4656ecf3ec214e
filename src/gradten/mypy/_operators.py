"""Python's operators on partly known values."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from gradten._rules.common.values import UNKNOWN, Entries, Repeated, Slice, Unknown, number_type
from gradten._spec import sizes
from gradten._spec.sizes import Size
from gradten._spec.spec import Axis, Spec
from gradten.mypy._values import Pairs, Test, as_size, is_exact, is_size, items_of, join, of_size

_SIZES: dict[str, Callable[[Size, Size], Size]] = {
    "+": sizes.add,
    "-": sizes.subtract,
    "*": sizes.multiply,
    "//": sizes.floor_divide,
}
_NUMBERS: dict[str, Callable[[Any, Any], object]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": operator.mod,
}
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_MAX_REPEATS = 64


def binary(op: str, a: object, b: object) -> object:
    if op in ("and", "or"):
        return _logical(op == "and", a, b)
    if is_size(a) and is_size(b):
        if op in _SIZES:
            return of_size(_SIZES[op](as_size(a), as_size(b)))
        if isinstance(b, int) and 0 <= b <= _MAX_REPEATS:
            if op == "**":
                return of_size(sizes.product([as_size(a)] * b))
            if op == "<<":
                return of_size(sizes.multiply(as_size(a), 1 << b))
    if isinstance(a, int | float) and isinstance(b, int | float) and op in _NUMBERS:
        try:
            return _NUMBERS[op](a, b)
        except (ZeroDivisionError, OverflowError):
            return UNKNOWN
    if op == "+" and isinstance(a, tuple | Repeated) and isinstance(b, tuple | Repeated):
        return spliced(a) + spliced(b)
    if op == "*" and isinstance(a, tuple) and a:
        exact = type(b) is int and isinstance(b, int) and b <= _MAX_REPEATS
        return a * b if exact and isinstance(b, int) else Repeated(join(items_of(a)))
    return UNKNOWN


def spliced(value: object) -> tuple[object, ...]:
    """What `*value` puts into a tuple."""
    if isinstance(value, tuple):
        return value
    return (value if isinstance(value, Repeated) else Repeated(UNKNOWN),)


def unary(op: str, value: object) -> object:
    if op == "not":
        if isinstance(value, Test):
            return Test(value.if_false, value.if_true)
        return not value if isinstance(value, bool) else UNKNOWN
    if op == "-" and number_type(value) and not isinstance(value, Unknown):
        return binary("-", 0, value)
    return UNKNOWN


def _logical(both: bool, a: object, b: object) -> object:
    if not both and (a is None or (is_size(a) and isinstance(a, int) and a)):
        return b if a is None else a
    if isinstance(a, bool):
        return b if a == both else a
    if b is (not both):
        return b
    tests = [value for value in (a, b) if isinstance(value, Test)]
    if not tests:
        return UNKNOWN
    if both:
        return Test(if_true=tuple(pair for test in tests for pair in test.if_true))
    return Test(if_false=tuple(pair for test in tests for pair in test.if_false))


def compare(op: str, a: object, b: object) -> object:
    if op in _COMPARISONS and all(type(value) in (int, float) for value in (a, b)):
        return _COMPARISONS[op](a, b)
    if op not in ("==", "!="):
        return UNKNOWN
    if isinstance(a, str) and isinstance(b, str):
        return _COMPARISONS[op](a, b)
    pairs: Pairs = ()
    if is_size(a) and is_size(b):
        pairs = ((as_size(a), as_size(b)),)
    elif isinstance(a, tuple) and isinstance(b, tuple) and is_exact(a + b):
        if len(a) != len(b):
            return op == "!="
        pairs = tuple((as_size(x), as_size(y)) for x, y in zip(a, b, strict=True))
    if not pairs:
        return UNKNOWN
    return Test(if_true=pairs) if op == "==" else Test(if_false=pairs)


def index(container: object, key: object) -> object:
    if isinstance(container, Entries):
        exact = [item for own, item in container.pairs if own == key and key != UNKNOWN]
        return exact[-1] if exact else join(items_of(tuple(item for _, item in container.pairs)))
    if not isinstance(container, tuple | Repeated):
        return UNKNOWN
    items = spliced(container)
    if isinstance(key, Slice):
        return _sliced(items, key)
    if type(key) is int and isinstance(key, int):
        reached = items[: key + 1] if key >= 0 else items[key:]
        if is_exact(reached):
            return items[key] if -len(items) <= key < len(items) else UNKNOWN
    return join(items_of(items)) if number_type(key) is int else UNKNOWN


def _sliced(items: tuple[object, ...], key: Slice) -> object:
    bounds: list[Any] = [key.start, key.stop, key.step]
    if all(bound is None or type(bound) is int for bound in bounds) and key.step != 0:
        # A bound must not reach into a stretch of unknown length.
        reached = [items[:bound] if bound >= 0 else items[bound:] for bound in bounds[:2] if bound]
        if is_exact(items) or (key.step is None and all(map(is_exact, reached))):
            return items[slice(*bounds)]
    return Repeated(join(items_of(items)))


def shape_of(spec: Spec) -> tuple[object, ...]:
    """`x.shape`."""
    return tuple(
        of_size(item.size) if isinstance(item, Axis) else Repeated(Unknown(int), item)
        for item in spec.shape
    )
