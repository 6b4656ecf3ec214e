"""Turning the live objects that a cell can reach into the checker's values.

None of the user's methods or properties is called, and no element of a tensor is read. That is why
classes are tested by `type`, since `isinstance` would ask an object for its `__class__`.
"""

from __future__ import annotations

import ast
import dis
import gc
import os
import sys
import typing
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, TypeVar

import numpy as np

from gradten._checker import calls, containers, escaping, functions, integers, modules, sequences
from gradten._checker.heap import MISSING
from gradten._checker.libraries import table
from gradten._checker.libraries.tensors import api
from gradten._checker.project import Project
from gradten._checker.run import Run
from gradten._checker.scopes import Scope
from gradten._checker.values import Items, Many, Opaque, Slice, Stored, Value
from gradten._frontends.notebook import live_code, live_tensors
from gradten._frontends.notebook.definitions import Definitions, Mentions

_T = TypeVar("_T")

MAX_ITEMS = 64
"""A longer list is known by its length, and by what its items have in common."""

_MAX_SCANNED = 20_000
_MAX_OBJECTS = 20_000
_MAX_DEPTH = 100
_MAX_TEXT = 1000
_MAX_REFERENTS = 2000
_CONTAINERS = (list, tuple, dict, set, deque)
_SCALARS = (bool, int, float, str, bytes, type(None))


class LiveProject(Project):
    """A module that has been imported is known by its live objects, and is not read again."""

    def imported(self, path: str) -> Any:
        loaded = (each for each in [*sys.modules.values()] if type(each) is ModuleType)
        is_loaded = any(vars(module).get("__file__") == path for module in loaded)
        return None if is_loaded else super().imported(path)


class Converter:
    """Gives each live object one value, so that two names for one list stay that.

    Only the variables that some reachable code mentions are converted. With `reloads`, the cell
    may replace what the user's modules hold, so those are unknown.
    """

    def __init__(self, run: Run, definitions: Definitions, reloads: bool) -> None:
        self.run, self.definitions, self._reloads = run, definitions, reloads
        self.code, self.tensors = live_code.CodeConverter(self), live_tensors.TensorConverter(self)
        self._values: dict[int, tuple[object, object]] = {}
        """The live object is held too, so that no other gets its id."""
        self._scopes: dict[int, Scope] = {}
        self._modules: list[dict[str, Any]] = []
        self._attributes = {"__all__"}
        self._pending: deque[Callable[[], None]] = deque()
        self._unfollowed: list[object] = []
        self._own: dict[str, bool] = {}
        self._public_names = _find_public_names()
        self._open: set[int] = set()
        """The objects whose conversion is under way. A list that holds itself is unknown."""

    def fill(self, scope: Scope, namespace: dict[str, Any], mentions: Mentions) -> None:
        """Give the cell's scope the live values of the variables that the cell can reach."""
        self._scopes[id(namespace)] = scope
        self.mention(namespace, mentions)
        exposed: list[object] = []
        assigned: list[tuple[Scope, str]] = []
        while self._pending or self._unfollowed:
            while self._pending:
                self._pending.popleft()()
            if self._unfollowed:
                exposed += self._search(self._unfollowed.pop(), assigned)
        for holder, name in [*assigned, *self.code.find_shared_variables()]:
            self.run.heap.set(holder, name, Opaque())
        held = [self._values[id(each)][1] for each in exposed if id(each) in self._values]
        escaping.escape(self.run, tuple(held))

    def mention(self, namespace: Mapping[str, Any], mentions: Mentions) -> None:
        """Note that some code may run, whose global variables are in `namespace`."""
        self.defer(partial(self._load, namespace, mentions.variables))
        # After `from module import *`, a variable may be a member of the module.
        if new := (mentions.attributes | mentions.variables) - self._attributes:
            self._attributes |= new
            self._pending += [partial(self._load, members, new) for members in self._modules]
        for name in mentions.imports & sys.modules.keys():
            self.convert(sys.modules[name])

    def defer(self, fill: Callable[[], None]) -> None:
        """Convert an object's parts later. A class is then filled after its bases."""
        self._pending.append(fill)

    def _load(self, namespace: Mapping[str, Any], names: Iterable[str]) -> None:
        scope = self._scopes[id(namespace)]
        for name in sorted(names):
            if name in namespace and name not in scope.fields:
                self.store(scope, name, namespace[name])

    def store(self, holder: Stored, name: str, live: object) -> None:
        self.run.heap.set(holder, name, value := self.convert(live))
        if isinstance(value, Value):
            value.name_after(holder, name)

    def scope_of(self, namespace: dict[str, Any]) -> Scope | None:
        """The scope for a function's globals, if the checker follows that function."""
        module = sys.modules.get(namespace.get("__name__", ""))
        is_module = type(module) is ModuleType and vars(module) is namespace
        if is_module and id(namespace) not in self._scopes:
            self.convert(module)
        return self._scopes.get(id(namespace))

    def is_own(self, module_name: str) -> bool:
        """Whether the checker follows the code of this module."""
        top = module_name.partition(".")[0]
        if top not in self._own:
            is_library = table.has_library(top) or table.is_harmless(top) or top == "IPython"
            self._own[top] = top == "__main__" or not (
                is_library or self._reloads or not self.run.project.find(top, [])
            )
        return self._own[top]

    def remember(self, live: object, value: _T) -> _T:
        """A value is entered before its parts are converted, since a part may lead back to it."""
        self._values[id(live)] = live, value
        return value

    def call(self, name: str, /, *arguments: object, **keywords: object) -> object:
        """Let the checker's model of a library's function make a value."""
        with self.run.quietly():
            return calls.call(self.run, table.library(self.run, name), arguments, keywords)

    def convert(self, live: Any) -> object:
        if type(live) in _SCALARS or live is ...:
            size = live.bit_length() if type(live) is int else 0
            size = len(live) if type(live) in (str, bytes) else size
            return (
                live if size <= _MAX_TEXT else Opaque(None if type(live) is bytes else type(live))
            )
        if id(live) in self._values:
            return self._values[id(live)][1]
        if (
            id(live) in self._open
            or len(self._open) > _MAX_DEPTH
            or len(self._values) > _MAX_OBJECTS
        ):
            return self.give_up(live)
        # A loop takes the objects that one node has made for the same.
        self.run.node = ast.Pass()
        self._open.add(id(live))
        value = self._convert_object(live)
        self._open.remove(id(live))
        return self.remember(live, self.give_up(live) if value is MISSING else value)

    def _convert_object(self, live: Any) -> object:
        kind, run = type(live), self.run
        if (value := self.tensors.convert(live)) is not MISSING:
            return value
        if name := self._public_names.get(id(live)):
            return table.library(run, name)
        if kind is tuple:
            return self.convert_items(live)
        if kind is list:
            return containers.List(run, self.convert_items(live))
        if kind is deque:
            items = containers.List(run, self.convert_items(live))
            return self.call("collections.deque", items, live.maxlen)
        if kind in (dict, OrderedDict, defaultdict):
            return self._convert_dict(live)
        if kind in (range, slice):
            parts = map(self.convert, (live.start, live.stop, live.step))
            return Slice(*parts) if kind is slice else self.call("builtins.range", *parts)
        if kind is partial:
            keywords = {key: self.convert(each) for key, each in live.keywords.items()}
            given = map(self.convert, (live.func, *live.args))
            return self.call("functools.partial", *given, **keywords)
        if kind is MethodType:
            return self._convert_method(live)
        if kind is ModuleType:
            return self._convert_module(live)
        if (name := _find_dotted_name(live)) and not self.is_own(name):
            return table.library(run, name)
        return self.code.convert(live)

    def convert_items(self, live: Sequence[object], limit: int = MAX_ITEMS) -> Items:
        if len(live) <= limit:
            return tuple([self.convert(item) for item in live])
        scanned = live if len(live) <= _MAX_SCANNED else ()
        samples = {_likeness(item): item for item in scanned}
        if not 0 < len(samples) <= MAX_ITEMS:
            return (Many(self.give_up(live), len(live)),)
        items = tuple(map(self._convert_sample, samples.values()))
        return sequences.summarise(self.run, items, len(live))

    def _convert_sample(self, live: Any) -> object:
        """A value for all the items that are like this one."""
        if type(live) is tuple and len(live) <= MAX_ITEMS:
            return tuple(map(self._convert_sample, live))
        if type(live) is int:
            return integers.some_int(self.run, None)
        return Opaque(type(live)) if type(live) in (bool, float, str) else self.convert(live)

    def _convert_dict(self, live: dict[object, object]) -> object:
        if len(live) > sequences.MAX_ITEMS or not all(map(_is_plain, live)):
            return MISSING
        pairs = containers.Dict(self.run, {key: self.convert(item) for key, item in live.items()})
        if isinstance(live, defaultdict):
            return self.call("collections.defaultdict", self.convert(live.default_factory), pairs)
        return pairs if type(live) is dict else self.call("collections.OrderedDict", pairs)

    def _convert_method(self, live: MethodType) -> object:
        receiver = self.convert(live.__self__)
        if isinstance(function := self.convert(live.__func__), functions.Function):
            return functions.Method(function, receiver)
        member = self.code.find_library_method(receiver, live.__func__)
        return member if member is MISSING else functions.Method(member, receiver)

    def _convert_module(self, live: ModuleType) -> object:
        members = vars(live)
        name, file = members.get("__name__", ""), members.get("__file__")
        if not self.is_own(name):
            return table.library(self.run, name)
        path = next(iter(members.get("__path__", ())), file)
        if not isinstance(path, str) or id(members) in self._scopes:
            return MISSING
        module = modules.Module(self.run, name, os.path.abspath(path), None)
        self.run.state(modules._loaded)[module.path] = module
        self._scopes[id(members)] = module.scope
        self._modules.append(members)
        self.defer(partial(self._load, members, self._attributes))
        return module

    def give_up(self, live: object) -> Opaque:
        """An unknown value. Its code may change whatever the live object holds."""
        value, home = Opaque(), live_code.find_home(type(live))
        value.is_harmless = home != "builtins" and table.is_harmless(home)
        # The run knows how a test of the value ends, so the other branch must not block the cell.
        value.hushes = True
        if not value.is_harmless:
            self._unfollowed.append(live)
        return value

    def _search(self, root: object, assigned: list[tuple[Scope, str]]) -> list[object]:
        """The objects that an unknown one holds. The variables that it may set join `assigned`."""
        found: list[Any] = [root]
        seen = {id(root)}
        for live in found:
            if type(live) is FunctionType:
                parts = [live.__closure__, live.__defaults__, vars(live)]
                if scope := self.scope_of(live.__globals__):
                    for step in _list_instructions(live.__code__):
                        if step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"):
                            assigned.append((scope, step.argval))
                        elif step.opname == "LOAD_GLOBAL":
                            parts.append(live.__globals__.get(step.argval))
            elif issubclass(type(live), type):
                parts = [*vars(type)["__dict__"].__get__(live).values()]
                parts = parts if self.is_own(live_code.find_home(live)) else []
            elif type(live) is ModuleType or live_tensors.is_tensor(live):
                continue
            else:
                is_long = type(live) in _CONTAINERS and len(live) > _MAX_REFERENTS
                parts = [] if is_long else gc.get_referents(live)
            for part in parts[: max(_MAX_REFERENTS - len(found), 0)]:
                if type(part) not in _SCALARS and id(part) not in seen:
                    seen.add(id(part))
                    found.append(part)
        return found


def _list_instructions(code: CodeType) -> list[dis.Instruction]:
    nested = [each for each in code.co_consts if isinstance(each, CodeType)]
    return [*dis.get_instructions(code), *(x for each in nested for x in _list_instructions(each))]


def _is_plain(key: Any) -> bool:
    return all(map(_is_plain, key)) if type(key) is tuple else type(key) in _SCALARS


def _likeness(live: Any) -> object:
    """Equal for the items of a long list that one value can stand for."""
    if type(live) is tuple and len(live) <= MAX_ITEMS:
        return tuple(map(_likeness, live))
    if type(live) is np.ndarray:
        return live.shape, live.dtype
    if live_tensors.is_tensor(live):
        return live_tensors.likeness(live)
    return type(live) if type(live) in (bool, int, float, str) else id(live)


def _find_public_names() -> dict[int, str]:
    """The names of gradten's members and of types, by id. These objects do not know their own."""
    public = [name for name in [*sys.modules] if api.is_module(name) and "rules" not in name]
    found = {
        id(member): f"{name}.{key}"
        for name in sorted(public, key=len, reverse=True)
        for key in api.members(name)
        if (member := vars(sys.modules[name]).get(key)) is not None
    }
    found |= {id(vars(typing).get(key)): f"typing.{key}" for key in typing.__all__ if key[0] < "a"}
    return found


def _find_dotted_name(live: Any) -> str | None:
    """The shortest name under which a module has this function or class."""
    if not issubclass(
        type(live), (type, FunctionType, BuiltinFunctionType, np.ufunc, type(np.sum))
    ):
        return None
    is_class = issubclass(type(live), type)
    home = live_code.find_home(live) if is_class else getattr(live, "__module__", None) or "numpy"
    name = vars(type)["__name__"].__get__(live) if is_class else live.__name__
    for each in (home.partition(".")[0].lstrip("_"), home):
        if getattr(sys.modules.get(each), "__dict__", {}).get(name) is live:
            return f"{each}.{name}"
    return None
