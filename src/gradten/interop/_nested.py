"""Finding and replacing the tensors within arguments and results."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from typing import Any


def map_nested(value: Any, kind: type, function: Callable[[Any], object]) -> Any:
    """`value` with `function` applied to each `kind` in it, in tuples, lists and dicts too."""
    if isinstance(value, kind):
        return function(value)
    if not isinstance(value, tuple | list | dict):
        return value
    entries = list(value.items() if isinstance(value, dict) else enumerate(value))
    items = [map_nested(item, kind, function) for _, item in entries]
    if all(new is old for new, (_, old) in zip(items, entries, strict=True)):
        return value
    if isinstance(value, tuple):
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    changed: Any = copy(value)
    for (key, _), item in zip(entries, items, strict=True):
        changed[key] = item
    return changed


def find_nested(value: object, kind: type) -> list[Any]:
    """Each `kind` that `map_nested` meets, in order."""
    found: list[Any] = []

    def note(item: object) -> object:
        found.append(item)
        return item

    map_nested(value, kind, note)
    return found
