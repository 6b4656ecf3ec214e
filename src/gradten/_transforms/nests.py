"""Nests: tuples, lists and dicts within each other, in which transforms take and give tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import copy
from typing import Any

from gradten._core.storage import is_tensor
from gradten._core.type_aliases import Tensor
from gradten._rules.transforms import unlike_nest


def _entries(nest: object) -> dict[Any, Any] | None:
    if isinstance(nest, dict):
        return nest
    return dict(enumerate(nest)) if isinstance(nest, tuple | list) else None


def map_leaves(function: Callable[[Any], object], nest: Any) -> Any:
    """A nest of the same containers, with `function` applied to everything else."""
    if isinstance(nest, dict):
        changed = copy(nest)
        for key, item in nest.items():
            changed[key] = map_leaves(function, item)
        return changed
    if not isinstance(nest, tuple | list):
        return function(nest)
    items = [map_leaves(function, item) for item in nest]
    return getattr(nest, "_make", type(nest))(items)


def map_tensors(function: Callable[[Tensor], object], nest: Any) -> Any:
    return map_leaves(lambda leaf: function(leaf) if is_tensor(leaf) else leaf, nest)


def with_leaves(nest: Any, leaves: Iterable[object]) -> Any:
    """`nest` with other leaves, in the order of `leaves_of`."""
    remaining = iter(leaves)
    return map_leaves(lambda _: next(remaining), nest)


def leaves_of(nest: object, label: str = "") -> dict[str, Any]:
    """The leaves in order, each under the label that errors give it, such as `args[0]['bias']`."""
    entries = _entries(nest)
    if entries is None:
        return {label: nest}
    found: dict[str, Any] = {}
    for key, item in entries.items():
        found |= leaves_of(item, f"{label}[{key!r}]")
    return found


def aligned(other: object, name: str, nest: object, label: str, exact: bool = False) -> list[Any]:
    """For each leaf of `nest`, the item of `other` at its place.

    Unless the arrangement must be `exact`, one item of `other` may stand for a whole container.
    """
    given, entries = _entries(other), _entries(nest)
    if given is None:
        if exact and entries is not None:
            raise unlike_nest(name, None, label, list(entries))
        return [other] * len(leaves_of(nest))
    if entries is None or isinstance(other, dict) != isinstance(nest, dict):
        raise unlike_nest(name, list(given), label, None)
    if given.keys() != entries.keys():
        raise unlike_nest(name, list(given), label, list(entries))
    return [
        leaf
        for key, item in entries.items()
        for leaf in aligned(given[key], f"{name}[{key!r}]", item, f"{label}[{key!r}]", exact)
    ]
