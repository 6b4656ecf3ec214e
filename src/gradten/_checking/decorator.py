"""The wrapper that `@checked` puts around a function.

Tensors go through our own matcher, whose verdicts are cached by type. beartype checks the rest.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast, get_type_hints

from gradten._checking import layouts, verdicts
from gradten._checking.layouts import Found, Layout, Leaf, Undo
from gradten._ops.casts import running
from gradten._ops.dispatch import handle
from gradten._public import trim
from gradten._sizes import Config, Sizes, is_size, record, sizes_given, sizes_of
from gradten._storage import Meta
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, TensorError

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Parameter = inspect.Parameter
_MAX_VERDICTS = 1024


def checked(function: _Function) -> _Function:
    """Verify a function's arguments and result on each call, with dims agreeing across them.

    In the body, dims carry the signature's words as their names.

    >>> @gt.checked
    ... def pool(x: gt.Float[gt.Tensor, "batch seq"]) -> gt.Float[gt.Tensor, "batch"]:
    ...     return x.mean("seq")
    >>> pool(gt.zeros(sample=2, time=3)).names
    ('sample',)
    """
    return wrap_checked(function, sys._getframe(1).f_locals)


def wrap_checked(function: _Function, namespace: Mapping[str, object]) -> _Function:
    """`namespace` resolves the annotations that are strings."""
    if isinstance(function, staticmethod | classmethod):
        return cast(_Function, type(function)(wrap_checked(function.__func__, namespace)))
    if not inspect.isfunction(function):
        raise ArgumentError(
            f"expected a function, got {type(function).__name__}",
            remedy="put @gt.checked directly above the def",
        ).during("checked")
    if getattr(function, "_gradten_checked", None) is function:
        return function
    quoted = any(isinstance(hint, str) for hint in function.__annotations__.values())
    local = dict(namespace) if quoted and namespace is not function.__globals__ else {}
    signature: _Signature | None = None

    def call(*arguments: Any, **keywords: Any) -> Any:
        nonlocal signature
        undo: Undo = []
        try:
            # Read on the first call, when the names that annotations mention exist.
            signature = signature or _Signature(function, local)
            values, entry = signature.enter(arguments, keywords, undo)
            token = running.set((signature.code, entry.bindings))
            try:
                result = signature.target(*values, **keywords)
            finally:
                running.reset(token)
                while undo:
                    undo.pop()()
            return signature.leave(result, entry) if signature.result else result
        except TensorError as error:
            trim(error.during(_name(function)))
            raise

    wrapper: Any = wraps(function)(call)
    wrapper._gradten_checked = wrapper
    return cast(_Function, wrapper)


def recording_sizes(constructor: _Function) -> _Function:
    """Make `__init__` note its `Size` and `Config` arguments as the object's variables."""
    signature = inspect.signature(constructor)

    @wraps(constructor)
    def call(self: object, /, *arguments: Any, **keywords: Any) -> None:
        try:
            bound = signature.bind(self, *arguments, **keywords)
        except TypeError:
            pass  # The call below says what is wrong.
        else:
            bound.apply_defaults()
            for name, value in bound.arguments.items():
                record(self, sizes_given(name, signature.parameters[name].annotation, value))
        constructor(self, *arguments, **keywords)

    return cast(_Function, call)


class _Slot(NamedTuple):
    """A parameter that holds tensors or binds sizes."""

    name: str
    position: int
    default: object
    annotation: object
    layout: Layout | None


class _Signature:
    def __init__(self, function: Any, namespace: dict[str, object]) -> None:
        inner = inspect.unwrap(function)
        self.name = _name(function)
        self.code = inner.__code__
        hints = _resolved(inner, namespace)
        parameters = inspect.signature(function).parameters
        self._method = next(iter(parameters), None) == "self"
        self._named = frozenset(parameters)
        self._tensors: list[_Slot] = []
        self._sizes: list[_Slot] = []
        self._rest: _Slot | None = None
        self._rest_keywords: _Slot | None = None
        self._entries: dict[object, verdicts.Entry] = {}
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
        if inspect.iscoroutinefunction(inner) or inspect.isgeneratorfunction(inner):
            self.result = None
        self.target = _through_beartype(function, others)

    def enter(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any], undo: Undo
    ) -> tuple[Any, verdicts.Entry]:
        """The positional arguments under their local names. `keywords` is changed in place."""
        found: Found = []
        given = len(arguments)
        slots = self._tensors
        if self._rest or self._rest_keywords:
            return self._enter_variadic(arguments, keywords, undo)
        for name, position, default, _, layout in slots:
            value = arguments[position] if position < given else keywords.get(name, default)
            if layout and value is not _Parameter.empty:
                layout.collect(value, (name,), found)
        entry = self._verdict(found, arguments, keywords)
        if not entry.renames:
            return arguments, entry
        return self._renamed(list(arguments), keywords, _handles(found, entry.metas), undo), entry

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

    def _enter_variadic(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any], undo: Undo
    ) -> tuple[Any, verdicts.Entry]:
        start = self._rest.position if self._rest else len(arguments)
        rest = arguments[start:]
        extra = {key: value for key, value in keywords.items() if key not in self._named}
        groups: list[tuple[_Slot | None, Any]] = [(self._rest, rest), (self._rest_keywords, extra)]
        found: Found = []
        for slot, value in [(s, _value(s, arguments, keywords)) for s in self._tensors] + groups:
            if slot and slot.layout and value is not _Parameter.empty:
                slot.layout.collect(value, (slot.name,), found)
        entry = self._verdict(found, arguments, keywords)
        new = _handles(found, entry.metas)
        values = self._renamed(list(arguments[:start]), keywords, new, undo)
        rest, extra = (
            slot.layout.rebuild(value, new, []) if slot and slot.layout else value
            for slot, value in groups
        )
        keywords.update(extra)
        return [*values, *rest], entry

    def _verdict(
        self, found: Found, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> verdicts.Entry:
        sizes: Sizes = sizes_of(arguments[0]) if self._method and arguments else ()
        for slot in self._sizes:
            sizes += sizes_given(slot.name, slot.annotation, _value(slot, arguments, keywords))
        if self._method and self.code.co_name == "__init__":
            record(arguments[0], sizes)
        key = (sizes, *[(leaf, x is None or x._meta) for leaf, _, x in found])
        entry = self._entries.get(key)
        if entry is None:
            if len(self._entries) >= _MAX_VERDICTS:
                self._entries.clear()
            entry = self._entries[key] = verdicts.enter(self.name, found, sizes)
        return entry

    def leave(self, result: Any, entry: verdicts.Entry) -> Any:
        """The result, under the caller's names."""
        assert self.result
        found: Found = []
        self.result.collect(result, ("result",), found)
        key = tuple([(leaf, x is None or x._meta) for leaf, _, x in found])
        metas = entry.exits.get(key)
        if metas is None:
            if len(entry.exits) >= _MAX_VERDICTS:
                entry.exits.clear()
            metas = entry.exits[key] = verdicts.leave(self.name, found, entry)
        return self.result.rebuild(result, _handles(found, metas), [])


def _name(function: Callable[..., object]) -> str:
    return ".".join(function.__qualname__.rpartition("<locals>.")[2].split(".")[-2:])


def _value(slot: _Slot, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if slot.position < len(arguments):
        return arguments[slot.position]
    return keywords.get(slot.name, slot.default)


def _handles(found: Found, metas: list[Meta | None]) -> Iterator[Tensor | None]:
    return iter(
        [
            x if x is None or meta is None or meta is x._meta else handle(meta, x._value)
            for (_, _, x), meta in zip(found, metas, strict=True)
        ]
    )


def _resolved(function: Any, namespace: dict[str, object]) -> dict[str, Any]:
    """The annotations as objects. One that names a type imported only for checkers is skipped."""
    hints: dict[str, Any] = {}
    local = {
        parameter.__name__: parameter for parameter in getattr(function, "__type_params__", ())
    }
    for name, annotation in function.__annotations__.items():
        holder = type("Holder", (), {"__annotations__": {name: annotation}})
        try:
            hints |= get_type_hints(
                holder, function.__globals__, namespace | local, include_extras=True
            )
        except NameError as error:
            if "Tensor" in str(annotation):
                raise ArgumentError(
                    f"the annotation of {name} cannot be read: {error}",
                    remedy="import what it names outside `if TYPE_CHECKING:`",
                ) from None
    return hints


def _through_beartype(function: Any, hints: dict[str, object]) -> Callable[..., Any]:
    """`function`, with beartype checking `hints` in place of its annotations."""
    hints = {name: hint for name, hint in hints.items() if not _says_nothing(name, hint)}
    if not hints:
        return cast("Callable[..., Any]", function)
    from beartype import BeartypeConf, beartype

    inner = inspect.unwrap(function)
    twin = type(inner)(
        inner.__code__, inner.__globals__, None, inner.__defaults__, inner.__closure__
    )
    twin.__kwdefaults__, twin.__qualname__ = inner.__kwdefaults__, inner.__qualname__
    twin.__annotations__ = hints
    if inner is not function:
        # Another decorator stands between. beartype reads the parameters from `__wrapped__`.
        twin = wraps(twin)(lambda *arguments, **keywords: function(*arguments, **keywords))
    checker: Callable[..., Any] = beartype(conf=BeartypeConf(is_pep484_tower=True))(twin)
    return checker


def _says_nothing(name: str, hint: object) -> bool:
    """beartype can check `Self` only when it decorates the class."""
    return hint in (Any, object) or "typing.Self" in repr(hint)
