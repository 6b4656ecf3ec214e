"""Computing with values that are wholly known, by Python's own functions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from gradten._checker import containers, expressions, joining, operators, sequences
from gradten._checker.run import Run
from gradten._checker.values import Items, Keywords, Many, OneOf, Opaque, Value
from gradten._spec.sizes import Poly


class NotPlain(Exception):
    """Some part of a value is not known."""


class Unlisted(Opaque):
    """The item of a `Many` that stands for exactly these strings or ints.

    The values are too many to be listed one by one, or their order is not known. Any use of a
    single item gives an ordinary unknown value.
    """

    def __init__(self, values: Items, is_ordered: bool) -> None:
        kinds = set(map(type, values))
        super().__init__(kinds.pop() if kinds in ({str}, {int}) else None)
        self.values, self.is_ordered = values, is_ordered

    def join(self, other: object, joiner: joining.Joiner) -> object:
        loose = joiner.join(self.another(), other)
        return NotImplemented if isinstance(loose, OneOf) else loose


def members_of(run: Run, iterable: object, items: Items) -> Items | None:
    """The items of an iterable in some order, if each of them is known."""
    if isinstance(iterable, str | bytes):
        return tuple(iterable)
    if isinstance(iterable, containers.Set):
        items = iterable.column(run, 0)
    found = tuple(_spelled_out(run, items, needs_order=False))
    return found if all(map(containers.is_key, found)) else None


def _spelled_out(run: Run, items: Items, needs_order: bool) -> Iterator[object]:
    for item in items:
        if not isinstance(item, Many):
            yield item
        elif isinstance(whole := item.item, Unlisted) and item.count == len(whole.values):
            yield from whole.values if whole.is_ordered or not needs_order else (item,)
        else:
            yield from sequences.spelled_out(run, (item,))


def listed_items(run: Run, iterable: object) -> Items:
    """What a loop gets, in a form from which `members_of` can read a set or a long text again."""
    items = expressions.items_of(run, iterable)
    is_summary = isinstance(iterable, str | containers.Set) and not sequences.is_exact(items)
    if is_summary and (members := members_of(run, iterable, items)) and len(members) > 1:
        return (Many(Unlisted(members, isinstance(iterable, str)), len(members)),)
    return items


def number_of(run: Run, value: object) -> object:
    """A library's number as Python's own, if its value is known. Other values stay as they are."""
    if isinstance(value, Opaque) and value.kind in (int, float):
        number = value.unary(run, "int" if value.kind is int else "float")
        return number if isinstance(number, int | float) else value
    return value


def to_python(run: Run, value: object) -> Any:
    """The Python object that a value stands for. This raises `NotPlain` if there is none."""
    if isinstance(value, tuple):
        return tuple(to_python(run, item) for item in _spelled_out(run, value, True))
    if isinstance(value, containers.Dict) and sequences.is_exact(value.entries(run)):
        pairs = dict(to_python(run, value.entries(run)))
        return set(pairs) if isinstance(value, containers.Set) else pairs
    if isinstance(value, containers.List | containers.View):
        return list(to_python(run, value.items(run)))
    if isinstance(value, Value | Poly | Many):
        raise NotPlain
    return value


def from_python(run: Run, value: object) -> object:
    """The value that stands for an object made of Python's own types."""
    if isinstance(value, list | tuple):
        items = _items(run, value)
        return containers.List(run, items) if isinstance(value, list) else items
    if isinstance(value, dict):
        return containers.Dict(run, {key: from_python(run, item) for key, item in value.items()})
    if isinstance(value, str) and len(value) > operators.MAX_TEXT:
        return Opaque(str)
    return value if isinstance(value, bool | int | float | str | bytes | None) else Opaque()


def _items(run: Run, values: list[object] | tuple[object, ...]) -> Items:
    if len(values) <= sequences.MAX_ITEMS:
        return tuple(from_python(run, item) for item in values)
    is_flat = all(isinstance(item, str | int) for item in values)
    return (Many(Unlisted(tuple(values), True) if is_flat else Opaque(), len(values)),)


def compute(
    run: Run, function: Callable[..., object], arguments: Items, keywords: Keywords
) -> object:
    """The result of a pure function, or `NotImplemented` if it cannot be computed here."""
    try:
        named = {name: to_python(run, value) for name, value in keywords.items()}
        return from_python(run, function(*to_python(run, arguments), **named))
    except (NotPlain, ArithmeticError, LookupError, TypeError, ValueError):
        return NotImplemented
