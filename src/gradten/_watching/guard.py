"""Facts about Python objects, and one generated function that tests whether they still hold.

The function's text holds only templates and names from this package, never a user's text.
"""

from __future__ import annotations

import gc
import hashlib
import sys
import weakref
from collections import OrderedDict
from collections.abc import Callable, Collection, Sequence
from functools import cache, cached_property, lru_cache
from operator import is_
from types import CodeType
from typing import Any, NamedTuple

from gradten._core.storage import is_tensor
from gradten._watching.allowed import is_same_scalar, is_scalar

ABSENT = object()
"""The value of a variable or attribute that does not exist."""

ENTRY = "{o}.get({k}, ABSENT)"
ITEM = "{o}[{k}]"
ANCHOR = "{o}()"
"""The template that gives an object from a weak reference, where no other fact leads to it."""


class Scalars(tuple[object, ...]):
    """The items of a container that holds only scalars, which one fact compares all at once."""


class Fact(NamedTuple):
    """`template`, with `holder` for `{o}` and `key` for `{k}`, gave `value`.

    `name` is the variable or attribute through which the function reached the value.
    """

    template: str
    holder: object
    key: object
    value: object
    name: str


def items(container: Any) -> tuple[object, ...]:
    """What a container holds; for a dict, its keys and then its values. No user's method runs."""
    kind: Any = next(base for base in type(container).__mro__ if base.__module__ in _COMPILED)
    if issubclass(kind, dict):
        kind = OrderedDict if kind is OrderedDict else dict
        return (*kind.keys(container), *kind.values(container))
    return (*kind.__iter__(container),)


_COMPILED = ("builtins", "collections")


def _contents(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def _slot(holder: object, slot: Any) -> object:
    try:
        return slot.__get__(holder)
    except AttributeError:
        return ABSENT


def _digest(array: Any) -> bytes:
    text = f"{array.dtype.str}{array.shape}".encode()
    return text + hashlib.sha1(array.tobytes(), usedforsecurity=False).digest()


def _cached(function: Any) -> tuple[object, ...]:
    """The results that `functools.lru_cache` holds, in an order that a hit does not change."""
    info, held = function.cache_info(), gc.get_referents(function)[1:]
    # An unbounded cache lists its dict first, and a bounded one a key, a result and a class each.
    found = held[0].values() if info.maxsize is None else held[1 : 3 * info.currsize : 3]
    return tuple(sorted(found, key=id))


def is_module(value: object) -> bool:
    """Whether it is an `nn.Module`, which lies in a layer above this one."""
    return hasattr(type(value), "_library_class")


def holds_state(value: Any, within: tuple[int, ...] = ()) -> bool:
    """Whether a method of `Module`, such as `parameters`, could find something in this value."""
    if isinstance(value, tuple | list | dict) and id(value) not in within:
        return any(holds_state(item, (*within, id(value))) for item in items(value))
    return is_tensor(value) or is_module(value)


def _same_scalars(a: Sequence[object], b: Sequence[object]) -> bool:
    return len(a) == len(b) and (all(map(is_, a, b)) or all(map(is_same_scalar, a, b)))


_SCOPE: dict[str, Any] = {
    **{"ABSENT": ABSENT, "sys": sys, "gc": gc, "items": items, "contents": _contents},
    **{"slot": _slot, "digest": _digest, "cached": _cached, "holds_state": holds_state},
    **{"same": is_same_scalar, "same_scalars": _same_scalars},
}


@cache
def reader(template: str) -> Callable[[Any, Any], Any]:
    read: Callable[[Any, Any], Any] = eval(f"lambda o, k: {template.format(o='o', k='k')}", _SCOPE)
    return read


def changed(facts: Sequence[Fact], replaceable: Collection[int]) -> str | None:
    """The name in the first fact that has ceased to hold. For `replaceable`, see `Guard`."""
    now: dict[int, object] = {}
    for template, holder, key, value, name in facts:
        try:
            found = reader(template)(now.get(id(holder), holder), key)
        except Exception:
            return name
        if type(value) is Scalars:
            holds = _same_scalars(found, value)
        elif id(value) in replaceable:
            holds, now[id(value)] = True, found
        else:
            holds = found is value or (is_scalar(value) and is_same_scalar(found, value))
        if not holds:
            return name
    return None


class Guard:
    """Tests the `facts`, each of whose holders is a root or the value of an earlier fact.

    A guard keeps none of the objects alive, except for the `constants`. It must not be used once
    one has died: `on_death` is called then. An object whose id
    is in `replaceable`, such as a tuple, is described fully by the facts that follow.
    """

    def __init__(
        self,
        roots: Sequence[object],
        facts: Sequence[Fact],
        replaceable: Collection[int],
        constants: Collection[int],
        wanted: Sequence[object],
        on_death: Callable[[Any], object],
    ) -> None:
        self._scope = scope = dict(_SCOPE)
        self._names = ["an argument", *(fact.name for fact in facts)]
        variables: dict[int, str] = {}

        def constant(value: object) -> str:
            scope[name := f"c{len(scope)}"] = value
            return name

        def watched(value: object) -> str | None:
            """An expression that gives the object, if it can be held or referred to weakly."""
            if id(value) in constants:
                return constant(value)
            if id(value) not in replaceable and type(value).__weakrefoffset__:
                return f"{constant(weakref.ref(value, on_death))}()"
            return None

        # An anchor needs a variable only if a later fact mentions its object.
        later = [fact for fact in facts if fact.template != ANCHOR]
        holders = {id(each) for fact in later for each in (fact.holder, fact.value)}
        holders.update(map(id, wanted))
        for index, root in enumerate(roots):
            variables.setdefault(id(root), f"r{index}")
            watched(root)
        lines = [f"[{', '.join(f'r{index}' for index in range(len(roots)))}] = roots"]
        for number, (template, holder, key, value, _) in enumerate(facts, 1):
            # A holder that no fact has given is a weak reference, which the guard keeps.
            source = variables.get(id(holder)) or constant(holder)
            read = template.format(o=source, k=constant(key) if "{k}" in template else "")
            if type(value) is Scalars:
                test = f"not same_scalars({read}, {constant(value)})"
            elif type(value) is bool and " is " in template:
                test = f"not ({read})" if value else read
            elif value is None or value is ABSENT or type(value) is bool:
                test = f"{read} is not {constant(value) if value is ABSENT else value}"
            elif template.startswith("len("):
                test = f"{read} != {constant(value)}"
            elif is_scalar(value):
                test = f"(v := {read}) is not {(name := constant(value))} and not same(v, {name})"
            elif id(value) in variables:
                test = f"{read} is not {variables[id(value)]}"
            else:
                name = variables[id(value)] = f"o{number}"
                if template == ANCHOR:
                    watched(value)
                    if id(value) in holders:
                        lines.append(f"{name} = {read}")
                    continue
                if id(value) in replaceable:
                    lines.append(f"{name} = {read}")
                    continue
                if known := watched(value):
                    test = f"({name} := {read}) is not {known}"
                else:
                    test = f"id({name} := {read}) != {constant(id(value))}"
            lines.append(f"if {test}: return {number}")
        lines.append(f"return [{', '.join(variables[id(each)] for each in wanted)}]")
        self._source = "\n    ".join(["def guard(roots):", *lines])

    @cached_property
    def _function(self) -> Callable[[Sequence[object]], int | list[object]]:
        """Compiled at the first test, which many guards never see."""
        exec(_compiled(self._source), self._scope)
        function: Callable[[Sequence[object]], int | list[object]] = self._scope.pop("guard")
        return function

    def test(self, roots: Sequence[object]) -> str | list[object]:
        """The name of something that has changed, or else today's `wanted` objects."""
        try:
            outcome = self._function(roots)
        except Exception:
            # Another thread is changing an object, or an optimiser has a bad option.
            outcome = 0
        return self._names[outcome] if isinstance(outcome, int) else outcome


@lru_cache(64)
def _compiled(source: str) -> CodeType:
    return compile(source, "<gradten guard>", "exec")
