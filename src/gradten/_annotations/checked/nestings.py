"""Where the tensors are within an annotation: alone, or in tuples, lists, dicts and unions."""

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
"""The tensors that were found, each with its hint. `None` stands for an absent optional one."""

Undo: TypeAlias = list[Callable[[], None]]
_Entries: TypeAlias = list[tuple[Any, Any]]

_SEQUENCES = (list, abc.Sequence, abc.MutableSequence, abc.Iterable, abc.Collection)
_MAPPINGS = (dict, abc.Mapping, abc.MutableMapping)


def label_of(path: Path) -> str:
    return f"{path[0]}{''.join(f'[{key!r}]' for key in path[1:])}"


class Nesting(Protocol):
    """Finds and replaces the tensors within the values of one annotation."""

    def takes(self, value: object) -> bool:
        """Whether `value` has this form, so that a union can choose."""

    def collect(self, value: Any, path: Path, found: Found) -> None:
        """Add the tensors in `value` to `found`."""

    def rebuild(self, value: Any, replacements: Iterator[Tensor | None], undo: Undo) -> Any:
        """`value` with the tensors that `collect` found replaced, in the same order."""

    def leaves(self) -> list[Leaf]: ...


@dataclass(eq=False)
class Leaf:
    """A single tensor."""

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

    items: list[Nesting | None]

    def takes(self, value: object) -> bool:
        return isinstance(value, tuple) and len(value) == len(self.items)

    def collect(self, value: Any, path: Path, found: Found) -> None:
        if self.takes(value):
            for index, nesting in enumerate(self.items):
                if nesting:
                    nesting.collect(value[index], (*path, index), found)

    def rebuild(self, value: Any, replacements: Iterator[Tensor | None], undo: Undo) -> Any:
        if not self.takes(value):
            return value
        pairs = zip(self.items, value, strict=True)
        return _tuple_like(
            value, [part.rebuild(x, replacements, undo) if part else x for part, x in pairs]
        )

    def leaves(self) -> list[Leaf]:
        return [leaf for nesting in self.items if nesting for leaf in nesting.leaves()]


@dataclass
class AnyLength:
    """A list, a dict or a tuple of any length. An iterator is skipped: reading uses it up."""

    item: Nesting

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
            return _tuple_like(value, items)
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
    """Repeat on the caller's list or dict, such as a cache, what the function did to its copy."""
    now = _entries(renamed)
    if [(key, id(item)) for key, item in now] == [(key, id(item)) for key, item in given]:
        return
    originals = {id(new): old for (_, old), (_, new) in zip(before, given, strict=True)}
    entries = [(key, originals.get(id(item), item)) for key, item in now]
    original.clear()
    if isinstance(original, dict):
        original.update(entries)
    else:
        original.extend(item for _, item in entries)


def _tuple_like(value: Any, items: list[Any]) -> Any:
    """A tuple of the class of `value` with these items, or `value` if they are its own."""
    if all(new is old for new, old in zip(items, value, strict=True)):
        return value
    return value._make(items) if hasattr(value, "_make") else tuple(items)


@dataclass
class _Choice:
    """A union. A value that is none of the `options` is left to beartype."""

    options: list[Nesting]

    def takes(self, value: object) -> bool:
        return any(option.takes(value) for option in self.options)

    def _option_for(self, value: object) -> Nesting | None:
        candidates = [option for option in self.options if option.takes(value)]
        if len(candidates) > 1:
            return next((option for option in candidates if _fits(option, value)), candidates[0])
        return candidates[0] if candidates else None

    def collect(self, value: Any, path: Path, found: Found) -> None:
        if value is None:
            found.extend([(leaf, path, None) for leaf in self.leaves()])
        elif option := self._option_for(value):
            option.collect(value, path, found)

    def rebuild(self, value: Any, replacements: Iterator[Tensor | None], undo: Undo) -> Any:
        if value is None:
            for _ in self.leaves():
                next(replacements)
        elif option := self._option_for(value):
            return option.rebuild(value, replacements, undo)
        return value

    def leaves(self) -> list[Leaf]:
        return [leaf for option in self.options for leaf in option.leaves()]


def _fits(nesting: Nesting, value: object) -> bool:
    found: Found = []
    try:
        nesting.collect(value, ("",), found)
        claims = [Claim("", leaf.pattern, x._meta.spec) for leaf, _, x in found if x is not None]
        verify("", claims, Bindings())
    except TensorError:
        return False
    return True


def read(annotation: Any, within: tuple[object, ...] = ()) -> tuple[Nesting | None, Any]:
    """The nesting of an annotation, and the annotation with each tensor as a bare `Tensor`.

    `within` holds the aliases that are being read, since an alias may mention itself.
    """
    if (pattern := pattern_of(annotation)) is not None:
        return Leaf(pattern), Tensor
    if type(annotation).__name__ == "TypeAliasType" and annotation not in within:
        nesting, erased = read(annotation.__value__, (*within, annotation))
        return (nesting, erased) if nesting else (None, annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        nesting, erased = read(arguments[0], within)
        return (nesting, erased) if nesting else (None, annotation)
    if origin not in (tuple, Union, UnionType, *_SEQUENCES, *_MAPPINGS):
        return None, annotation
    parts = [read(argument, within) for argument in arguments]
    nestings = [nesting for nesting, _ in parts if nesting]
    if not nestings:
        return None, annotation
    erased = tuple(hint for _, hint in parts)
    if origin in (Union, UnionType):
        return _Choice(nestings), Union[erased]  # noqa: UP007
    if origin is tuple and arguments[-1] is not ...:
        return _Fixed([nesting for nesting, _ in parts]), origin[erased]
    item = parts[-1][0] if origin in _MAPPINGS else nestings[0]
    return item and AnyLength(item), origin[erased]
