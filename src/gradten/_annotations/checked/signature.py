"""A function's signature, read once, and the verdicts on the calls that it has seen."""

import inspect
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from gradten._annotations.checked import braces, nestings, verdicts
from gradten._annotations.checked.braces import Filled
from gradten._annotations.checked.nestings import Found, Leaf, Nesting, Undo
from gradten._annotations.checked.outlines import NoOutline, Outline, outline_of, with_outline
from gradten._annotations.checked.reading import resolve_hints, through_beartype
from gradten._annotations.checked.reloading import Wrapped
from gradten._annotations.checked.verdicts import Verdict
from gradten._annotations.sizes import Config, Sizes, is_size, record, sizes_given, sizes_of
from gradten._core import handles
from gradten._core.storage import Meta
from gradten._tensor import Tensor

_Parameter = inspect.Parameter
_T = TypeVar("_T")
_MAX_VERDICTS = 1024


class _Input(NamedTuple):
    """A parameter that holds tensors or binds sizes."""

    name: str
    position: int
    default: object
    annotation: object
    nesting: Nesting | None


class Signature:
    """Checks the calls of one function. `target` is the function under beartype."""

    def __init__(self, function: Any, namespace: dict[str, object]) -> None:
        inner = inspect.unwrap(function)
        self.name = name_of(function)
        self.code = inner.__code__
        hints = resolve_hints(inner, namespace)
        self._declared = inspect.signature(function)
        parameters = self._declared.parameters
        self._method = next(iter(parameters), None) == "self"
        self._named = frozenset(parameters)
        self._tensors: list[_Input] = []
        self._sizes: list[_Input] = []
        self._rest: _Input | None = None
        self._rest_keywords: _Input | None = None
        self._verdicts: dict[object, Verdict] = {}
        self._positions: list[int] | None = None
        self._fast_verdicts: dict[object, tuple[Verdict, list[tuple[int, Outline]]]] = {}
        self._constructs = self._method and inner.__name__ == "__init__"
        others: dict[str, object] = {}
        for index, (name, parameter) in enumerate(parameters.items()):
            if name not in hints:
                continue
            nesting, erased = nestings.read(hints[name])
            if not isinstance(nesting, Leaf):
                others[name] = erased
            position = sys.maxsize if parameter.kind is _Parameter.KEYWORD_ONLY else index
            each = _Input(name, position, parameter.default, erased, nesting)
            if nesting and parameter.kind is _Parameter.VAR_POSITIONAL:
                self._rest = each._replace(nesting=nestings.AnyLength(nesting))
            elif nesting and parameter.kind is _Parameter.VAR_KEYWORD:
                self._rest_keywords = each._replace(nesting=nestings.AnyLength(nesting))
            elif nesting:
                self._tensors.append(each)
            elif is_size(erased) or (isinstance(erased, type) and issubclass(erased, Config)):
                self._sizes.append(each)
        self.result, erased = nestings.read(hints.get("return"))
        if "return" in hints and not isinstance(self.result, Leaf):
            others["return"] = erased
        if inspect.isgeneratorfunction(inner):
            self.result = None
        self.target = through_beartype(function, others)
        self.binds = bool(self._tensors or self._sizes or self._rest or self._rest_keywords)
        self.binds |= self.result is not None

        with_tensors = [*self._tensors, self._rest, self._rest_keywords]
        parts = [self.result, *(each.nesting for each in with_tensors if each)]
        self._has_braces = any(braces.sizes_in(leaf) for p in parts if p for leaf in p.leaves())

        has_more = self._sizes or self._rest or self._rest_keywords or self._constructs
        if not (self._has_braces or has_more):
            self._positions = [each.position for each in self._tensors]

    def enter(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[Any, Verdict, Undo | None]:
        """Check a call's arguments. Return the positional ones with the dim names of the body.

        `keywords` is changed in place. The `Undo` passes changes to copied lists and dicts back.
        """
        if self._positions is None:
            return self._enter_slowly(arguments, keywords)
        # The usual call passes tensors, or tuples of them, by position and with types seen before.
        try:
            key: tuple[object, ...] = (sizes_of(arguments[0]),) if self._method else ()
            for position in self._positions:
                value = arguments[position]
                key += (value._meta if type(value) is Tensor else outline_of(value),)
        except (IndexError, NoOutline):
            return self._enter_slowly(arguments, keywords)
        if (known := self._fast_verdicts.get(key)) is None:
            values, verdict, _ = self._enter_slowly(arguments, keywords)
            changed = [p for p in self._positions if values[p] is not arguments[p]]
            keep(self._fast_verdicts, key, (verdict, [(p, outline_of(values[p])) for p in changed]))
            return values, verdict, None
        values = [*arguments]
        for position, outline in known[1]:
            values[position] = with_outline(values[position], outline)
        return values, known[0], None

    def _enter_slowly(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[Any, Verdict, Undo]:
        start = self._rest.position if self._rest else len(arguments)
        extra = {key: value for key, value in keywords.items() if key not in self._named}
        groups: list[tuple[_Input | None, Any]] = [
            (self._rest, arguments[start:]),
            (self._rest_keywords, extra),
        ]
        found: Found = []
        for each, value in [(s, _value(s, arguments, keywords)) for s in self._tensors] + groups:
            if each and each.nesting and value is not _Parameter.empty:
                each.nesting.collect(value, (each.name,), found)
        verdict = self._verdict_for(found, arguments, keywords)
        undo: Undo = []
        new = _handles(found, verdict.metas)
        values = self._rename_arguments(list(arguments[:start]), keywords, new, undo)
        rest, named = (
            each.nesting.rebuild(value, new, []) if each and each.nesting else value
            for each, value in groups
        )
        keywords.update(named)
        return [*values, *rest], verdict, undo

    def _rename_arguments(
        self, values: list[Any], keywords: dict[str, Any], new: Iterator[Tensor | None], undo: Undo
    ) -> list[Any]:
        for name, position, default, _, nesting in self._tensors:
            assert nesting
            if position < len(values):
                values[position] = nesting.rebuild(values[position], new, undo)
            elif (value := keywords.get(name, default)) is not _Parameter.empty and (
                renamed := nesting.rebuild(value, new, undo)
            ) is not value:
                keywords[name] = renamed
        return values

    def _verdict_for(
        self, found: Found, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Verdict:
        sizes: Sizes = sizes_of(arguments[0]) if self._method and arguments else ()
        for each in self._sizes:
            sizes += sizes_given(each.name, each.annotation, _value(each, arguments, keywords))
        if self._constructs:
            record(arguments[0], sizes)
        given = braces.bind_call(self._declared, arguments, keywords) if self._has_braces else None
        filled = braces.fill_in(found, given)
        key = (sizes, filled, *[(leaf, x is None or x._meta) for leaf, _, x in found])
        verdict = self._verdicts.get(key)
        if verdict is None:
            verdict = verdicts.enter(self.name, self.code, found, sizes, filled)
            keep(self._verdicts, key, verdict)
        # A result's braces depend on this call's arguments, so `usual` is not shared with others.
        return verdict if given is None else replace(verdict, usual={}, arguments=given)

    def leave(self, result: Any, verdict: Verdict) -> Any:
        """Check a call's result, and return it with the caller's dim names."""
        try:
            outline = result._meta if type(result) is Tensor else outline_of(result)
        except NoOutline:
            return self._leave_slowly(result, verdict)
        if usual := verdict.usual.get(outline):
            return result if usual == outline else with_outline(result, usual)
        result = self._leave_slowly(result, verdict)
        keep(verdict.usual, outline, outline_of(result))
        return result

    def _leave_slowly(self, result: Any, verdict: Verdict) -> Any:
        assert self.result
        found, filled, key = self.find_in_result(result, verdict)
        metas = verdict.exits.get(key)
        if metas is None:
            metas = keep(verdict.exits, key, verdicts.leave(self.name, found, verdict, filled))
        return self.result.rebuild(result, _handles(found, metas), [])

    def find_in_result(self, result: Any, verdict: Verdict) -> tuple[Found, Filled, object]:
        """The tensors in a result, its sizes with braces, and a key for `verdict.exits`."""
        assert self.result
        found: Found = []
        self.result.collect(result, ("result",), found)
        filled = braces.fill_in(found, verdict.arguments)
        return found, filled, (filled, *[(leaf, x is None or x._meta) for leaf, _, x in found])


class CheckedFunction(Wrapped):
    """A function whose signature is read on the first call, when the names in it exist."""

    signature: Signature | None

    def forget(self) -> None:
        self.signature = None

    def read(self) -> Signature:
        self.signature = Signature(self.function, self.namespace)
        return self.signature


def name_of(function: Callable[..., object]) -> str:
    return ".".join(function.__qualname__.rpartition("<locals>.")[2].split(".")[-2:])


def keep(cache: dict[Any, _T], key: object, verdict: _T) -> _T:
    if len(cache) >= _MAX_VERDICTS:
        cache.clear()
    cache[key] = verdict
    return verdict


def _value(each: _Input, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if each.position < len(arguments):
        return arguments[each.position]
    return keywords.get(each.name, each.default)


def _handles(found: Found, metas: list[Meta | None]) -> Iterator[Tensor | None]:
    return iter(
        [
            x if x is None or meta is None or meta is x._meta else handles.handle_as(meta, x)
            for (_, _, x), meta in zip(found, metas, strict=True)
        ]
    )
