"""The Python state that a function can reach, so that a trace is replayed only while it holds.

The search starts at the function and its arguments. It follows closures, containers, modules, and
the globals and attributes that the code met on the way mentions.
"""

from __future__ import annotations

import builtins
import gc
import hashlib
import io
import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextvars import ContextVar
from enum import Enum
from functools import cached_property, partial
from operator import eq, is_
from types import (
    BuiltinMethodType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gradten._compile.mentions import Mention, is_library, mentions
from gradten._compile.structure import Parts, form, is_module, is_scalar
from gradten._storage import is_tensor

if TYPE_CHECKING:
    from gradten._aliases import Tensor

_MAX_ITEMS = 4096
"""Of a longer container, only the length is watched."""

_MAX_FACTS = 200_000
_REFLECTION = (".__dict__", "'vars'", "'asdict'", ".asdict", "'astuple'", ".astuple")
_LOOKUPS = ("'getattr'", "'setattr'", "'attrgetter'", ".attrgetter", ".__getattribute__")
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
# A dataclass's name all its fields, and a traced function hardly depends on them.
_UNCALLED = ("__repr__", "__str__", "__eq__", "__hash__", "__init_subclass__", "__annotate_func__")
_ABSENT = object()

_Reader = Callable[[Any, Any], object]


class _Fact(NamedTuple):
    """`read(holder, key)` gave `value`. It was reached through a variable or attribute `name`."""

    read: _Reader
    holder: object
    key: object
    value: object
    name: str


class State:
    """What the function could see at one moment."""

    def __init__(self, roots: Iterable[object]) -> None:
        self.tensors: list[Tensor] = []
        self.obstacle: str | None = None
        self._facts: dict[tuple[_Reader, int, object], _Fact] = {}
        self._seen: dict[int, object] = {}
        self._mentions = {"forward", "training", "__call__", "__getitem__", "__getattr__"}
        self._read = set(self._mentions)
        self._texts: set[str] = set()
        self._lines: dict[str, set[Mention]] = {}
        self._todo: list[tuple[object, str]] = [(root, "an argument") for root in roots]
        self._objects: list[tuple[Any, str]] = []
        known, searched = (0, 0, 0), 0
        while len(self._facts) < _MAX_FACTS:
            if self._todo:
                self._visit(*self._todo.pop())
            elif searched < len(self._objects):
                self._attributes(*self._objects[searched])
                searched += 1
            elif known != (met := (len(self._lines), len(self._read), len(self._texts))):
                # Each function that was met has brought more names to look for in the objects.
                known, searched = met, 0
            else:
                break
        else:
            self.obstacle = "it reaches too much state to watch"
        if "default_rng" in self._mentions or "'default_rng'" in self._lines:
            self.obstacle = "it makes a generator of NumPy"

    def reaches(self, value: object) -> bool:
        return id(value) in self._seen

    def _note(self, read: _Reader, holder: object, key: object, name: str) -> None:
        if (read, id(holder), key) not in self._facts:
            value = read(holder, key)
            self._facts[read, id(holder), key] = _Fact(read, holder, key, value, name)
            if read in _FOLLOWED:
                self._todo.append((value, name))

    def _visit(self, value: Any, name: str) -> None:
        if isinstance(value, str) and value.isidentifier():
            self._texts.add(value)
        plain = is_scalar(value) and not isinstance(value, Enum)
        if plain or value is _ABSENT or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if is_tensor(value):
            self.tensors.append(value)
            for holder, keys in (value, ("_meta", "_value")), (value._value, ("node", "leaf")):
                for key in keys:
                    self._note(getattr, holder, key, name)
        elif isinstance(value, FunctionType):
            self._function(value, name)
        elif isinstance(value, MethodType | BuiltinMethodType):
            self._todo += [(getattr(value, key, None), name) for key in ("__self__", "__func__")]
        elif isinstance(value, staticmethod | classmethod):
            self._todo.append((value.__func__, name))
        elif isinstance(value, property):
            self._todo.append((value.fget, name))
        elif isinstance(value, cached_property):
            self._todo.append((value.func, name))
        elif isinstance(value, partial):
            self._todo += [(part, name) for part in (value.func, value.args, value.keywords)]
        elif isinstance(value, np.ndarray):
            self._note(_digest, value, None, name)
        elif isinstance(value, random.Random | np.random.Generator | np.random.RandomState):
            self._note(_position, value, None, name)
        elif isinstance(value, tuple | list | dict | set | frozenset | deque):
            self._container(value, name)
            if not is_library(type(value).__module__):
                self._objects.append((value, name))
        elif isinstance(value, MappingProxyType):
            self._todo += [(mapping, name) for mapping in gc.get_referents(value)]
        elif isinstance(value, ContextVar):
            self._note(_setting, value, None, name)
        else:
            self._objects.append((value, name))

    def _function(self, function: FunctionType, name: str) -> None:
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        if is_library(function.__globals__.get("__name__")) or hasattr(
            function, "__beartype_wrapper"
        ):
            self._todo.append((getattr(function, "__wrapped__", None), name))
            inner = (_contents(cell, None) for _, cell in cells)
            self._todo += [(each, name) for each in inner if isinstance(each, FunctionType)]
            return
        scope, found = function.__globals__, mentions(function.__code__)
        reflects = any(each.name == "globals" for each in found)
        for mention in found:
            word, kind = mention.name, mention.kind
            is_variable = kind in ("global", "cell", "import")
            label = repr(word) if is_variable else f".{word}"
            self._lines.setdefault(label, set()).add(mention)
            if not is_variable:
                self._mentions.add(word)
            if kind == "attribute":
                self._read.add(word)
            if kind == "text":
                self._todo.append((word, label))
            if kind == "import":
                self._todo += [(module, label) for module in _imported(word, scope)]
            # One that is not there yet may be set by the call.
            is_global = kind == "global" and (word in scope or not hasattr(builtins, word))
            if is_global or (reflects and word in scope):
                self._note(dict.get, scope, word, label)
        for variable, cell in cells:
            # `super()` brings the class, whose constructor is not called for that.
            if variable != "__class__":
                self._note(_contents, cell, None, repr(variable))
        # A notebook's %autoreload replaces the code.
        self._note(getattr, function, "__code__", repr(function.__name__))
        self._todo += [(function.__defaults__, name), (function.__kwdefaults__, name)]
        self._objects.append((function, name))

    def _container(self, items: Any, name: str) -> None:
        if not isinstance(items, tuple | frozenset):
            self._note(_length, items, None, name)
        if len(items) > _MAX_ITEMS:
            return
        if isinstance(items, dict):
            self._note(_listed, items, None, name)
            for key in items:
                if not is_scalar(key):
                    self._todo.append((key, name))
                self._note(dict.get, items, key, f".{key}" if isinstance(key, str) else name)
        else:
            if not isinstance(items, tuple | frozenset):
                self._note(_listed, items, None, name)
            self._todo += [(item, name) for item in items]

    def _attributes(self, holder: Any, name: str) -> None:
        kind: Any = holder if isinstance(holder, type) else type(holder)
        if isinstance(holder, Iterator) and not isinstance(holder, io.IOBase):
            self.obstacle = f"it takes items from the iterator {name}"
            return
        if kind is not holder and hasattr(kind, "_for_trace"):
            self._note(_declared, holder, self._mentions.__contains__, name)
            self._todo += [(item, name) for item in holder._for_trace(self._mentions.__contains__)]
            if is_library(kind.__module__):
                return
        if kind.__module__.startswith("gradten._"):
            return
        if isinstance(holder, ModuleType) and is_library(holder.__name__):
            names = ("_inst", "mtrand", "_rand", *self._mentions & {"random"})
            if holder.__name__.startswith(("random", "numpy")):
                self._todo += [(vars(holder).get(key), name) for key in names]
            return
        for base in kind.__mro__:
            if is_library(base.__module__):
                continue
            self._note(_members, base, None, f"the attributes of {base.__name__}")
            for key, member in vars(base).items():
                if self._is_named(key, member) or _is_implied(key, member, kind is holder):
                    self._note(_member, base, key, f".{key}")
                    if isinstance(member, MemberDescriptorType) and kind is not holder:
                        self._note(_slot, holder, key, f".{key}")
        own = getattr(holder, "__dict__", None)
        if not isinstance(own, dict):
            return
        self._todo.append((own.get("__wrapped__"), name))
        if kind.__module__ == "functools" and hasattr(kind, "cache_info"):
            self._note(_misses, holder, None, name)
        module = is_module(holder)
        base = kind._library_class if module else kind
        everything = base.__module__.startswith("gradten.")
        everything |= any(each.__module__ == "collections" for each in kind.__mro__)
        everything |= any(map(self._lines.get, _REFLECTION))
        everything &= not isinstance(holder, ModuleType | FunctionType)
        # An attribute that is set later may hide the class's, or replace a default.
        self._note(_length, own, None, f"the attributes of {kind.__name__}")
        for key, item in own.items():
            if everything or self._is_named(key, item) or (module and _is_state(item)):
                self._note(dict.get, own, key, f".{key}")

    def _is_named(self, attribute: str, value: object) -> bool:
        """Whether the code spells it out, or could put it together for `getattr`.

        A number is never called, so `optimizer.step()` does not name a count `self.step`.
        """
        if attribute in (self._read if is_scalar(value) else self._mentions):
            return True
        texts = tuple(self._texts) if any(map(self._lines.get, _LOOKUPS)) else ()
        return str(attribute).startswith(texts) or str(attribute).endswith(texts)

    def change_since(self, before: State) -> str | None:
        """The name of something that has changed. Counters and logs are dropped from the watch."""
        changed = set()
        for key, fact in self._facts.items():
            old = before._facts.get(key)
            if old and fact.read is not _declared and not _is_same(fact, old.value):
                changed.add(fact.name)
                if not self._is_tally(fact):
                    return fact.name
        self._facts = {key: fact for key, fact in self._facts.items() if fact.name not in changed}
        return None

    def _is_tally(self, fact: _Fact) -> bool:
        """Whether it is a number or a list of such, which one line adds to and no other reads."""
        lines = self._lines.get(fact.name, set())
        values = fact.value if isinstance(fact.value, _Items) else [fact.value]
        parts = Parts([], [])
        form(list(values), parts)
        return [each.tallies for each in lines] == [True] and not parts.tensors + parts.objects

    def guard(self) -> Guard:
        # A cache that the trace did not fill may grow afterwards.
        return Guard([fact for fact in self._facts.values() if fact.read is not _misses])


class Guard:
    """Tells whether a `State` still holds, at about the cost of a dict lookup for each fact."""

    def __init__(self, facts: Collection[_Fact]) -> None:
        self._facts = list(facts)
        self._groups = []
        for read in dict.fromkeys(fact.read for fact in facts):
            _, holders, keys, values, _ = zip(*[f for f in facts if f.read is read], strict=True)
            self._groups.append((read, holders, keys, values, _COMPARED.get(read, is_)))

    def broken(self) -> str | None:
        """The name of something that is no longer as it was."""
        for read, holders, keys, values, same in self._groups:
            if not all(map(same, map(read, holders, keys), values)):
                for fact in self._facts:
                    if fact.read is read and not _is_same(fact, read(fact.holder, fact.key)):
                        return fact.name
        return None


def _is_implied(name: str, member: object, of_class: bool) -> bool:
    """Whether it is a method that runs without being named, as for an operator or `len`."""
    special = name.startswith("__") and name.endswith("__") and name not in _UNCALLED
    is_method = isinstance(member, FunctionType | staticmethod | classmethod)
    return special and is_method and (of_class or name not in _CONSTRUCTORS)


def _imported(name: str, scope: dict[str, Any]) -> list[object]:
    """The modules that an `import` in a function may mean, be it relative or not."""
    parts = (scope.get("__package__") or "").split(".")
    relative = (".".join([*parts[: n + 1], name]).strip(".") for n in range(len(parts)))
    return [sys.modules.get(each) for each in (name, name.partition(".")[0], *relative)]


def _is_state(item: object) -> bool:
    """Whether a method of `Module`, such as `parameters`, could look at this attribute."""
    if isinstance(item, dict):
        item = list(item.values())
    if isinstance(item, tuple | list):
        return len(item) <= _MAX_ITEMS and any(map(_is_state, item))
    return is_tensor(item) or is_module(item)


class _Items(list[object]):
    """What a container or a library object holds."""


def _is_same(fact: _Fact, other: object) -> bool:
    a, b = fact.value, other
    if isinstance(a, _Items) and isinstance(b, _Items):
        return len(a) == len(b) and all(map(_is_equal, a, b))
    return _is_equal(a, b)


def _is_equal(a: Any, b: Any) -> bool:
    """Whether they are one object, or numbers, or containers of nothing else, that are equal."""
    if a is b:
        return True
    if type(a) is not type(b) or not (is_scalar(a) or type(a) in (tuple, list, dict)):
        return False
    parts = Parts([], [])
    return bool(form(a, parts) == form(b, parts)) and not parts.tensors + parts.objects


def _same_items(a: _Items, b: _Items) -> bool:
    return len(a) == len(b) and all(map(is_, a, b))


def _length(items: Any, _: None) -> int:
    return len(items)


def _listed(items: Any, _: None) -> _Items:
    return _Items(items)


def _declared(holder: Any, mentioned: Callable[[str], bool]) -> _Items:
    return _Items(holder._for_trace(mentioned))


def _contents(cell: Any, _: None) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _member(kind: type, name: str) -> object:
    return vars(kind).get(name, _ABSENT)


def _members(kind: type, _: None) -> int:
    """Their number, without the one that copying an instance leaves."""
    return len(kind.__dict__) - ("__slotnames__" in kind.__dict__)


def _misses(cached: Any, _: None) -> object:
    return cached.cache_info().misses


def _slot(holder: object, name: str) -> object:
    return getattr(holder, name, _ABSENT)


def _setting(variable: ContextVar[object], _: None) -> object:
    return variable.get(_ABSENT)


def _digest(array: Any, _: None) -> bytes:
    return hashlib.sha1(array.tobytes(), usedforsecurity=False).digest()


def _position(source: Any, _: None) -> object:
    """Where a generator of Python or NumPy stands in its stream."""
    if isinstance(source, random.SystemRandom):
        return object()
    if isinstance(source, random.Random):
        return hash(source.getstate())
    modern = isinstance(source, np.random.Generator)
    return hash(pickle.dumps(source.bit_generator.state if modern else source.get_state()))


_FOLLOWED: Collection[_Reader] = (dict.get, _contents, _member, _slot, _setting)
_COMPARED: dict[_Reader, Callable[[Any, Any], bool]] = {
    _listed: _same_items,
    _declared: _same_items,
    _length: eq,
    _members: eq,
    _digest: eq,
    _position: eq,
}
