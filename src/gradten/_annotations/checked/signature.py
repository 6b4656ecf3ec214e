"""A function's signature, read once, and the verdicts on the calls that it has seen."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from gradten._annotations.checked import braces, layouts, verdicts
from gradten._annotations.checked.layouts import Found, Layout, Leaf, Undo
from gradten._annotations.checked.reading import resolved, through_beartype
from gradten._annotations.checked.reloading import Wrapped
from gradten._annotations.sizes import Config, Sizes, is_size, record, sizes_given, sizes_of
from gradten._core import namesakes
from gradten._core.storage import Meta, is_tensor
from gradten._tensor import Tensor

_Parameter = inspect.Parameter
_Verdict = TypeVar("_Verdict")
_MAX_VERDICTS = 1024


class _Slot(NamedTuple):
    """A parameter that holds tensors or binds sizes."""

    name: str
    position: int
    default: object
    annotation: object
    layout: Layout | None


class Signature:
    def __init__(self, function: Any, namespace: dict[str, object]) -> None:
        inner = inspect.unwrap(function)
        self.name = name_of(function)
        self.code = inner.__code__
        hints = resolved(inner, namespace)
        self._declared = inspect.signature(function)
        parameters = self._declared.parameters
        self._method = next(iter(parameters), None) == "self"
        self._named = frozenset(parameters)
        self._tensors: list[_Slot] = []
        self._sizes: list[_Slot] = []
        self._rest: _Slot | None = None
        self._rest_keywords: _Slot | None = None
        self._entries: dict[object, verdicts.Entry] = {}
        self._positions: list[int] | None = None
        self._usual: dict[object, tuple[verdicts.Entry, list[tuple[int, Meta]]]] = {}
        self._constructs = self._method and inner.__name__ == "__init__"
        others: dict[str, object] = {}
        for index, (name, parameter) in enumerate(parameters.items()):
            if name not in hints:
                continue
            layout, erased = layouts.read(hints[name])
            if not isinstance(layout, Leaf):
                others[name] = erased
            position = sys.maxsize if parameter.kind is _Parameter.KEYWORD_ONLY else index
            slot = _Slot(name, position, parameter.default, erased, layout)
            if layout and parameter.kind is _Parameter.VAR_POSITIONAL:
                self._rest = slot._replace(layout=layouts.many(layout))
            elif layout and parameter.kind is _Parameter.VAR_KEYWORD:
                self._rest_keywords = slot._replace(layout=layouts.many(layout))
            elif layout:
                self._tensors.append(slot)
            elif is_size(erased) or (isinstance(erased, type) and issubclass(erased, Config)):
                self._sizes.append(slot)
        self.result, erased = layouts.read(hints.get("return"))
        if "return" in hints and not isinstance(self.result, Leaf):
            others["return"] = erased
        if inspect.isgeneratorfunction(inner):
            self.result = None
        self.target = through_beartype(function, others)
        self.binds = bool(self._tensors or self._sizes or self._rest or self._rest_keywords)
        self.binds |= self.result is not None

        slots = [*self._tensors, self._rest, self._rest_keywords]
        parts = [self.result, *(slot.layout for slot in slots if slot)]
        self._has_braces = any(braces.sizes_in(leaf) for p in parts if p for leaf in p.leaves())

        plain = not self._has_braces and all(isinstance(s.layout, Leaf) for s in self._tensors)
        if plain and not (self._sizes or self._rest or self._rest_keywords or self._constructs):
            self._positions = [slot.position for slot in self._tensors]

    def enter(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[Any, verdicts.Entry, Undo | None]:
        """The positional arguments under their local names. `keywords` is changed in place."""
        if self._positions is None:
            return self._enter_slowly(arguments, keywords)
        # The usual call has single tensors, by position, of types that have been seen before.
        try:
            key: tuple[object, ...] = (sizes_of(arguments[0]),) if self._method else ()
            for position in self._positions:
                key += (arguments[position]._meta,)
            entry, changes = self._usual[key]
        except KeyError:
            values, entry, _ = self._enter_slowly(arguments, keywords)
            changed = [p for p in self._positions if values[p] is not arguments[p]]
            keep(self._usual, key, (entry, [(p, values[p]._meta) for p in changed]))
            return values, entry, None
        except (AttributeError, IndexError, TypeError):
            return self._enter_slowly(arguments, keywords)
        values = [*arguments]
        for position, meta in changes:
            values[position] = namesakes.renamed(meta, values[position])
        return values, entry, None

    def _enter_slowly(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[Any, verdicts.Entry, Undo]:
        start = self._rest.position if self._rest else len(arguments)
        extra = {key: value for key, value in keywords.items() if key not in self._named}
        groups: list[tuple[_Slot | None, Any]] = [
            (self._rest, arguments[start:]),
            (self._rest_keywords, extra),
        ]
        found: Found = []
        for slot, value in [(s, _value(s, arguments, keywords)) for s in self._tensors] + groups:
            if slot and slot.layout and value is not _Parameter.empty:
                slot.layout.collect(value, (slot.name,), found)
        entry = self._verdict(found, arguments, keywords)
        undo: Undo = []
        new = _handles(found, entry.metas)
        values = self._renamed(list(arguments[:start]), keywords, new, undo)
        rest, named = (
            slot.layout.rebuild(value, new, []) if slot and slot.layout else value
            for slot, value in groups
        )
        keywords.update(named)
        return [*values, *rest], entry, undo

    def _renamed(
        self, values: list[Any], keywords: dict[str, Any], new: Iterator[Tensor | None], undo: Undo
    ) -> list[Any]:
        for name, position, default, _, layout in self._tensors:
            assert layout
            if position < len(values):
                values[position] = layout.rebuild(values[position], new, undo)
            elif (value := keywords.get(name, default)) is not _Parameter.empty and (
                renamed := layout.rebuild(value, new, undo)
            ) is not value:
                keywords[name] = renamed
        return values

    def _verdict(
        self, found: Found, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> verdicts.Entry:
        sizes: Sizes = sizes_of(arguments[0]) if self._method and arguments else ()
        for slot in self._sizes:
            sizes += sizes_given(slot.name, slot.annotation, _value(slot, arguments, keywords))
        if self._constructs:
            record(arguments[0], sizes)
        given = braces.bound(self._declared, arguments, keywords) if self._has_braces else None
        filled = braces.filled(found, given)
        key = (sizes, filled, *[(leaf, x is None or x._meta) for leaf, _, x in found])
        entry = self._entries.get(key)
        if entry is None:
            entry = verdicts.enter(self.name, self.code, found, sizes, filled)
            keep(self._entries, key, entry)
        # A result's braces are filled in after the call, so no shortcut may outlast this call.
        return entry if given is None else replace(entry, usual={}, arguments=given)

    def leave(self, result: Any, entry: verdicts.Entry) -> Any:
        """The result, under the caller's names."""
        assert self.result
        if is_tensor(result) and (usual := entry.usual.get(result._meta)):
            return result if usual is result._meta else namesakes.renamed(usual, result)
        found: Found = []
        self.result.collect(result, ("result",), found)
        filled = braces.filled(found, entry.arguments)
        key = (filled, *[(leaf, x is None or x._meta) for leaf, _, x in found])
        metas = entry.exits.get(key)
        if metas is None:
            metas = keep(entry.exits, key, verdicts.leave(self.name, found, entry, filled))
        if is_tensor(result) and metas and metas[0]:
            keep(entry.usual, result._meta, metas[0])
        return self.result.rebuild(result, _handles(found, metas), [])


class Checked(Wrapped):
    """A function whose signature is read on the first call, when the names in it exist."""

    signature: Signature | None

    def forget(self) -> None:
        self.signature = None

    def read(self) -> Signature:
        self.signature = Signature(self.function, self.namespace)
        return self.signature


def name_of(function: Callable[..., object]) -> str:
    return ".".join(function.__qualname__.rpartition("<locals>.")[2].split(".")[-2:])


def keep(cache: dict[Any, _Verdict], key: object, verdict: _Verdict) -> _Verdict:
    if len(cache) >= _MAX_VERDICTS:
        cache.clear()
    cache[key] = verdict
    return verdict


def _value(slot: _Slot, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if slot.position < len(arguments):
        return arguments[slot.position]
    return keywords.get(slot.name, slot.default)


def _handles(found: Found, metas: list[Meta | None]) -> Iterator[Tensor | None]:
    return iter(
        [
            x if x is None or meta is None or meta is x._meta else namesakes.renamed(meta, x)
            for (_, _, x), meta in zip(found, metas, strict=True)
        ]
    )
