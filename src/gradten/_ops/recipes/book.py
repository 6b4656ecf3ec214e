"""Keeping each operation's recipes, and finding the one that fits a call."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cache
from inspect import CO_VARARGS, CO_VARKEYWORDS
from typing import Any

from gradten._core.autograd import recording
from gradten._core.plan_cache import on_eviction
from gradten._core.storage import Handle
from gradten._ops import recipes
from gradten._ops.recipes.forward import record
from gradten._ops.recipes.recorder import Unrecordable
from gradten._spec.dtypes import DTypeBase
from gradten._spec.kinds import CPU

Recipe = Callable[..., Any]
"""Takes the value of each parameter, and gives the result, or `None` to let the operation run."""

MOST_KEYS = 1024
"""An operation that has met more sets of arguments forgets them all."""

MOST_BYTES = 16 << 20
"""All recipes are dropped when they, with their constants, would pass this size."""

_EXACT = frozenset({int, bool, str, type(None)})
"""The types whose values behave alike wherever they are equal."""

_UNKNOWN = object()

_FINDER = """
def make(find, note):
    def run({values}):
        key = ({keys} is_recording())
        recipe = find(key)
        return note(key, ({values})) if recipe is None else recipe({values})

    return run
"""
_KEY = "{0}._meta if (t := type({0})) is Tensor else {0} if t in EXACT else key_of({0}), t,"

_books: list[_Book] = []


def _key_of(value: Any) -> Hashable:
    """What a recipe may rely on about an argument. An unknown kind of argument gets no recipe."""
    kind = type(value)
    if kind is float:
        return value or str(value)  # The two zeros are equal, but have different signs.
    if isinstance(value, tuple | list):
        parts: list[object] = []
        for item in value:
            each = type(item)
            parts += item if each in _EXACT else _key_of(item), each
        return tuple(parts)
    if kind is Handle._concrete:
        meta: Hashable = value._meta
        return meta
    if kind is dict:
        return _key_of([*value.items()]) if value else None
    return value if kind is CPU or kind is type(DTypeBase) else _UNKNOWN


def _has_unknown(key: object) -> bool:
    return any(map(_has_unknown, key)) if type(key) is tuple else key is _UNKNOWN


def _decline(*_: object) -> None:
    """The recipe for the arguments on which recording has failed."""


class _Book:
    """The recipes of one function."""

    bytes_held = 0
    """The estimated size of the recipes of all functions."""

    def __init__(self, function: Any) -> None:
        self.recipes: dict[Hashable, Recipe] = {}
        self.calls: dict[Hashable, int] = {}
        self._function, code = function, function.__code__
        self._positional = code.co_argcount
        self._keywords = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
        self._has_star = bool(code.co_flags & CO_VARARGS)
        self._has_rest = bool(code.co_flags & CO_VARKEYWORDS)
        self.parameters = code.co_argcount + len(self._keywords) + self._has_star + self._has_rest

    def _call(self, *values: Any) -> object:
        """Call the function, with the value of each parameter in the order of its signature."""
        arguments, others = values[: self._positional], list(values[self._positional :])
        star = others.pop(0) if self._has_star else ()
        rest = others.pop() if self._has_rest else {}
        keywords = dict(zip(self._keywords, others, strict=True))
        return self._function(*arguments, *star, **keywords, **rest)

    def note(self, key: Hashable, values: tuple[object, ...]) -> Any:
        """Count a call that has no recipe, and record one if the call has become frequent."""
        if len(self.calls) >= MOST_KEYS:
            self.clear()
        self.calls[key] = calls = self.calls.get(key, 0) + 1
        if calls < recipes.REPEATS:
            return None
        recipe: Recipe = _decline
        if not _has_unknown(key):
            try:
                recipe, size = record(self._function.__name__, self._call, values)
            except (Unrecordable, Exception):
                size = 0  # If the arguments are bad, the operation itself goes on to say so.
            if _Book.bytes_held + size > MOST_BYTES:
                forget_recipes()
            _Book.bytes_held += size
        self.recipes[key], self.calls[key] = recipe, calls
        return recipe(*values)

    def clear(self) -> None:
        self.recipes.clear()
        self.calls.clear()


def forget_recipes() -> None:
    for book in _books:
        book.clear()
    _Book.bytes_held = 0


# A recipe holds kernels, which must not outlive the bounds on the caches of plans.
on_eviction.append(forget_recipes)


def finder(function: Callable[..., object]) -> Recipe:
    """A function that runs the recipe of `function` which fits its arguments, if there is one."""
    book = _Book(function)
    _books.append(book)
    run: Recipe = _finder_maker(book.parameters)(book.recipes.get, book.note)
    return run


@cache
def _finder_maker(parameters: int) -> Any:
    """The source is generated, since a loop over the arguments would cost more than a kernel."""
    names = [f"p{index}" for index in range(parameters)]
    values, keys = "".join(f"{name}, " for name in names), " ".join(map(_KEY.format, names))
    scope: dict[str, Any] = {"__name__": __name__, "Tensor": Handle._concrete, "EXACT": _EXACT}
    scope |= {"key_of": _key_of, "is_recording": recording.get}
    exec(compile(_FINDER.format(values=values, keys=keys), "<gradten>", "exec"), scope)
    return scope["make"]
