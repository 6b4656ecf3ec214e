"""Where an annotation puts tensors: alone, or in tuples, lists, dicts and unions."""

from __future__ import annotations

from collections import abc
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Any, Protocol, TypeAlias, Union, get_args, get_origin

from gradten._annotations.hints import pattern_of
from gradten._core.storage import is_tensor
from gradten._spec.matching import Bindings
from gradten._spec.patterns import Pattern
from gradten._spec.signatures import Claim, verify
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, TensorError

Path: TypeAlias = tuple[object, ...]
"""A parameter's name, then the keys that lead to a tensor."""

Found: TypeAlias = list[tuple["Leaf", Path, "Tensor | None"]]
"""The tensors met so far. `None` stands where an optional one is absent."""

Undo: TypeAlias = list[Callable[[], None]]
_Entries: TypeAlias = list[tuple[Any, Any]]

_SEQUENCES = (list, abc.Sequence, abc.MutableSequence, abc.Iterable, abc.Collection)
_MAPPINGS = (dict, abc.Mapping, abc.MutableMapping)


def label_of(path: Path) -> str:
    return f"{path[0]}{''.join(f'[{key!r}]' for key in path[1:])}"


class Layout(Protocol):
    """The places of the tensors in the values of one annotation."""

    def takes(self, value: object) -> bool:
        """Whether `value` has this form, so that a union can choose."""

    def collect(self, value: Any, path: Path, found: Found) -> None:
        """Add the tensors in `value` to `found`."""

    def rebuild(self, value: Any, replacements: Iterator[Tensor | None], undo: Undo) -> Any:
        """`value` with what `collect` found replaced, in the same order."""

    def leaves(self) -> list[Leaf]: ...


@dataclass(eq=False)
class Leaf:
    pattern: Pattern

    def takes(self, value: object) -> bool:
        return is_tensor(value)

    def collect(self, value: Any, path: Path, found: Found) -> None:
        if not is_tensor(value):
            raise ArgumentError(f"{label_of(path)} must be a tensor, got {type(value).__name__}")
        found.append((self, path, value))

    def rebuild(self, value: Any, replacements: Iterator[Tensor | None], undo: Undo) -> Any:
        return next(replacements)

    def leaves(self) -> list[Leaf]:
        return [self]


@dataclass
class _Fixed:
    """A tuple with a type for each item."""

    items: list[Layout | None]

    def takes(self, value: object) -> bool:
        return isinstance(value, tuple) and len(value) == len(self.items)

    def collect(self, value: Any, path: Path, found: Found) -> None:
        if self.takes(value):
            for index, layout in enumerate(self.items):
                if layout:
                    layout.collect(value[index], (*path, index), found)

    def rebuild(self, value: Any, replacements: Iterator[Tensor | None], undo: Undo) -> Any:
        if not self.takes(value):
            return value
        pairs = zip(self.items, value, strict=True)
        return _like(
            value, [part.rebuild(x, replacements, undo) if part else x for part, x in pairs]
        )

    def leaves(self) -> list[Leaf]:
        return [leaf for layout in self.items if layout for leaf in layout.leaves()]


@dataclass
class _Many:
    """A list, a dict or a tuple of any length. Iterators are left alone: reading uses them up."""

    item: Layout

    def takes(self, value: object) -> bool:
        return isinstance(value, list | tuple | dict)

    def collect(self, value: Any, path: Path, found: Found) -> None:
        if self.takes(value):
            for key, item in _entries(value):
                self.item.collect(item, (*path, key), found)

    def rebuild(self, value: Any, replacements: Iterator[Tensor | None], undo: Undo) -> Any:
        if not self.takes(value):
            return value
        entries = _entries(value)
        items = [self.item.rebuild(item, replacements, undo) for _, item in entries]
        if isinstance(value, tuple):
            return _like(value, items)
        if all(new is old for (_, old), new in zip(entries, items, strict=True)):
            return value
        renamed = copy(value)
        for (key, _), item in zip(entries, items, strict=True):
            renamed[key] = item
        given = _entries(renamed)
        undo.append(lambda: _write_back(value, renamed, entries, given))
        return renamed

    def leaves(self) -> list[Leaf]:
        return self.item.leaves()


def _entries(container: Any) -> _Entries:
    return list(container.items() if isinstance(container, dict) else enumerate(container))


def _write_back(original: Any, renamed: Any, before: _Entries, given: _Entries) -> None:
    """Pass on what the function did to its copy of a list or dict, such as a cache."""
    now = _entries(renamed)
    if [(key, id(item)) for key, item in now] == [(key, id(item)) for key, item in given]:
        return
    own = {id(new): old for (_, old), (_, new) in zip(before, given, strict=True)}
    entries = [(key, own.get(id(item), item)) for key, item in now]
    original.clear()
    if isinstance(original, dict):
        original.update(entries)
    else:
        original.extend(item for _, item in entries)


def _like(value: Any, items: list[Any]) -> Any:
    if all(new is old for new, old in zip(items, value, strict=True)):
        return value
    return value._make(items) if hasattr(value, "_make") else tuple(items)


@dataclass
class _Choice:
    """A union. A value that is none of the `options` is left to beartype."""

    options: list[Layout]

    def takes(self, value: object) -> bool:
        return any(option.takes(value) for option in self.options)

    def _chosen(self, value: object) -> Layout | None:
        candidates = [option for option in self.options if option.takes(value)]
        if len(candidates) > 1:
            return next((option for option in candidates if _fits(option, value)), candidates[0])
        return candidates[0] if candidates else None

    def collect(self, value: Any, path: Path, found: Found) -> None:
        if value is None:
            found.extend([(leaf, path, None) for leaf in self.leaves()])
        elif option := self._chosen(value):
            option.collect(value, path, found)

    def rebuild(self, value: Any, replacements: Iterator[Tensor | None], undo: Undo) -> Any:
        if value is None:
            for _ in self.leaves():
                next(replacements)
        elif option := self._chosen(value):
            return option.rebuild(value, replacements, undo)
        return value

    def leaves(self) -> list[Leaf]:
        return [leaf for option in self.options for leaf in option.leaves()]


def _fits(layout: Layout, value: object) -> bool:
    found: Found = []
    try:
        layout.collect(value, ("",), found)
        claims = [Claim("", leaf.pattern, x._meta.spec) for leaf, _, x in found if x is not None]
        verify("", claims, Bindings())
    except TensorError:
        return False
    return True


def read(annotation: Any, within: tuple[object, ...] = ()) -> tuple[Layout | None, Any]:
    """Where the annotation has tensors, and the annotation with each of them as a bare `Tensor`.

    `within` holds the aliases that are being read, since one may mention itself.
    """
    if (pattern := pattern_of(annotation)) is not None:
        return Leaf(pattern), Tensor
    if type(annotation).__name__ == "TypeAliasType" and annotation not in within:
        layout, erased = read(annotation.__value__, (*within, annotation))
        return (layout, erased) if layout else (None, annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        layout, erased = read(arguments[0], within)
        return (layout, erased) if layout else (None, annotation)
    if origin not in (tuple, Union, UnionType, *_SEQUENCES, *_MAPPINGS):
        return None, annotation
    parts = [read(argument, within) for argument in arguments]
    layouts = [layout for layout, _ in parts if layout]
    if not layouts:
        return None, annotation
    erased = tuple(hint for _, hint in parts)
    if origin in (Union, UnionType):
        return _Choice(layouts), Union[erased]  # noqa: UP007
    if origin is tuple and arguments[-1] is not ...:
        return _Fixed([layout for layout, _ in parts]), origin[erased]
    item = parts[-1][0] if origin in _MAPPINGS else layouts[0]
    return item and _Many(item), origin[erased]


def many(layout: Layout) -> Layout:
    """The layout of `*args` or `**kwargs` whose items have `layout`."""
    return _Many(layout)
