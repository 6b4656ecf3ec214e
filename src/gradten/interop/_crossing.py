"""What both directions of the bridge do to arguments, results and gradients."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from typing import Any

import gradten as gt


def mapped(value: Any, kind: type, function: Callable[[Any], object]) -> Any:
    """`value` with `function` applied to each `kind` in it, in tuples, lists and dicts too."""
    if isinstance(value, kind):
        return function(value)
    if not isinstance(value, tuple | list | dict):
        return value
    entries = list(value.items() if isinstance(value, dict) else enumerate(value))
    items = [mapped(item, kind, function) for _, item in entries]
    if all(new is old for new, (_, old) in zip(items, entries, strict=True)):
        return value
    if isinstance(value, tuple):
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    changed: Any = copy(value)
    for (key, _), item in zip(entries, items, strict=True):
        changed[key] = item
    return changed


def found_in(value: object, kind: type) -> list[Any]:
    """Each `kind` that `mapped` meets, in order."""
    found: list[Any] = []

    def note(item: object) -> object:
        found.append(item)
        return item

    mapped(value, kind, note)
    return found


# PyTorch writes in place, even to gradients, and neither library would see the other's writes. So
# whatever crosses the bridge is copied, but for a module's state, and a write is copied back.


def inward(tensor: Any, requires_grad: bool = False) -> gt.Tensor:
    return gt.from_torch(tensor, requires_grad=requires_grad)


def outward(x: gt.Tensor) -> Any:
    return gt.to_torch(x)
