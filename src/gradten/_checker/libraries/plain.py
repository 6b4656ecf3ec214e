"""Computing with values that are wholly known, by Python's own functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gradten._checker import containers, integers, operators, sequences
from gradten._checker.run import Run
from gradten._checker.values import Items, Keywords, Many, Opaque, Value
from gradten._spec.sizes import Poly


class NotPlain(Exception):
    """Some part of a value is not known."""


def to_python(run: Run, value: object) -> Any:
    """The Python object that a value stands for. This raises `NotPlain` if there is none."""
    if isinstance(value, tuple):
        return tuple(to_python(run, item) for item in sequences.spelled_out(run, value))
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
        pairs = containers.Dict(run, {})
        for key, item in value.items():
            pairs.put(run, key, from_python(run, item))
        return pairs
    if isinstance(value, str) and len(value) > operators.MAX_TEXT:
        return Opaque(str)
    return value if isinstance(value, bool | int | float | str | bytes | None) else Opaque()


def _items(run: Run, values: list[object] | tuple[object, ...]) -> Items:
    if len(values) <= sequences.MAX_ITEMS:
        return tuple(from_python(run, item) for item in values)
    numbers = [item for item in values if type(item) is int]
    if len(numbers) == len(values):
        return (Many(integers.some_int(run, min(numbers), max(numbers)), len(values)),)
    is_text = all(isinstance(item, str) for item in values)
    return (Many(Opaque(str if is_text else None), len(values)),)


def compute(
    run: Run, function: Callable[..., object], arguments: Items, keywords: Keywords
) -> object:
    """The result of a pure function, or `NotImplemented` if it cannot be computed here."""
    try:
        named = {name: to_python(run, value) for name, value in keywords.items()}
        return from_python(run, function(*to_python(run, arguments), **named))
    except (NotPlain, ArithmeticError, LookupError, TypeError, ValueError):
        return NotImplemented
