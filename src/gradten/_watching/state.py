"""The Python state that one call can reach, collected while the call runs.

A line gets hold of an object only through an argument, a global, a closure's variable, an import,
an attribute or an item. So before a line runs, each attribute that it names is looked up in every
object that was reached so far, and the values are reached in turn. Everything is thus read before
the call can change it, and objects that the call makes itself are never met.
"""

from __future__ import annotations

import importlib.util
import weakref
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, is_dataclass
from functools import cache, partial
from types import (
    BuiltinFunctionType,
    CodeType,
    FrameType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
)
from typing import TYPE_CHECKING, Any

import numpy as np

from gradten._annotations.sizes import is_size
from gradten._core.storage import Handle, is_tensor
from gradten._watching import allowed, guard
from gradten._watching.allowed import is_library, is_scalar, module_of
from gradten._watching.guard import ABSENT, ENTRY, ITEM, Fact, Guard, Scalars, is_module, reader
from gradten._watching.mentions import Mention, Use, lines_of, nested

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor

MAX_ITEMS = 4096
"""The most items of a container that is compared at each call."""

MAX_BYTES = 1 << 20
"""The size of the largest NumPy array that is compared at each call."""

_MAX_FACTS = 200_000
_CACHED = type(cache(abs))
_FIELDS: dict[type, tuple[str, ...]] = {
    MethodType: ("__self__", "__func__"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    partial: ("func", "args", "keywords"),
    slice: ("start", "stop", "step"),
    defaultdict: ("default_factory",),
}
_IMPLICIT = frozenset(
    {
        name
        for kind in (type, int, float, list, dict, set, property, np.ndarray)
        for name, member in vars(kind).items()
        if name.startswith("__") and callable(member)
    }.union(
        ("__getattr__", "__missing__", "__next__", "__enter__", "__exit__", "__del__"),
        ("__init_subclass__", "__subclasshook__", "__length_hint__", "__format__", "__fspath__"),
    )
)
"""The methods that Python runs without their being named, as for an operator or `len`."""

_READ_BY_MODULE = ("forward", "training")
_Uses = tuple[Use, ...]


@dataclass
class _Namespace:
    """The attributes of an instance, a class or a module, and a copy from when it was met."""

    owner: object
    attributes: Any
    before: dict[Any, object]
    slots: dict[str, MemberDescriptorType] = field(default_factory=dict)
    is_complete: bool = False
    """Whether every attribute is watched, and so is their number."""


@dataclass
class _Code:
    """The reached functions that a piece of code is part of, and what has run of the code."""

    functions: list[FunctionType] = field(default_factory=list)
    lines: set[int | None] = field(default_factory=set)
    variables: list[Mention] = field(default_factory=list)
    lookups: dict[int | None, list[Mention]] = field(default_factory=dict)


class State:
    """What a call of one of the `roots` on the others has been able to see so far.

    `obstacle` names the first thing that it could use and that cannot be watched.
    """

    def __init__(
        self, roots: Sequence[object], on_tensor: Callable[[Tensor], object] = lambda x: None
    ) -> None:
        self.tensors: list[Tensor] = []
        self.obstacle: str | None = None
        self._roots, self._on_tensor = roots, on_tensor
        self._facts: dict[tuple[str, int, object], Fact] = {}
        self._reached: dict[int, object] = {id(root): root for root in roots}
        self._visited: set[int] = set()
        self._replaceable: set[int] = set()
        self._constants: set[int] = set()
        self._todo: list[tuple[object, _Uses, str]] = [(root, (), "an argument") for root in roots]
        self._names: dict[str, set[_Uses]] = {}
        self._texts: set[str] = set()
        self._namespaces: dict[int, _Namespace] = {}
        self._opened: set[int] = set()
        self._codes: dict[int, _Code] = {}
        self._declaring: list[tuple[Any, str]] = []
        self._copies: dict[int, dict[Any, object]] = {}
        self._reflects = self._walks = False
        self._settle()

    def refuse(self, reason: str) -> None:
        self.obstacle = self.obstacle or reason

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn an error into an obstacle, since the function itself would not have raised it."""
        try:
            yield
        except Exception as error:
            self.refuse(f"its state cannot be read: {type(error).__name__}: {error}")

    def reaches(self, value: object) -> bool:
        return id(value) in self._reached

    def reached_among(self, kinds: Collection[type]) -> frozenset[int]:
        """The addresses of the reached objects of these classes."""
        return frozenset(key for key, value in self._reached.items() if type(value) in kinds)

    def knows(self, code: CodeType) -> bool:
        """Whether `code` belongs to a function that was reached and is watched line by line."""
        return id(code) in self._codes

    def running(self, frame: FrameType) -> None:
        """The present line of a frame, whose code is known, is about to run."""
        code, line = frame.f_code, frame.f_lineno
        known = self._codes[id(code)]
        if line in known.lines:
            if line in known.lookups:
                self._look_up(frame, known.lookups[line])
            return
        if not known.lines:
            self._texts.update(each for each in code.co_consts if isinstance(each, str))
            for function in known.functions:
                self._started(function)
        known.lines.add(line)
        shadowed = any("len" in function.__globals__ for function in known.functions)
        for mention in lines_of(code).mentions.get(line, ()):
            if shadowed and Use("length") in mention.uses:
                mention = mention._replace(uses=())
            if mention.kind == "attribute":
                self._name(mention.name, mention.uses)
            elif mention.kind == "lookup":
                known.lookups.setdefault(line, []).append(mention)
            elif mention.kind == "pattern":
                self._reflect()
            else:
                known.variables.append(mention)
                for function in known.functions:
                    self._variable(function, mention)
        self._settle()
        self._look_up(frame, known.lookups.get(line, ()))

    def _look_up(self, frame: FrameType, lookups: Sequence[Mention]) -> None:
        """The line may read any attribute of these objects, as by `getattr(self, name)`."""
        for _, name, uses in lookups:
            owner = frame.f_locals.get(name, frame.f_globals.get(name, ABSENT))
            for _, key in uses:
                is_plain = not any(key in vars(base) for base in type(owner).__mro__)
                is_plain &= allowed.is_transparent(type(owner)) and not isinstance(owner, type)
                owner = getattr(owner, "__dict__", {}).get(key, ABSENT) if is_plain else ABSENT
            if owner is ABSENT or type(owner) is super:
                self._reflect()
            classes = (*type(owner).__mro__, *(owner.__mro__ if isinstance(owner, type) else ()))
            for each in (owner, *classes):
                if id(each) not in self._opened and (namespace := self._namespaces.get(id(each))):
                    self._opened.add(id(each))
                    self._complete(namespace)
                    self._settle()
        self._settle()

    def walking(self) -> None:
        """A method such as `parameters` is about to search the attributes of modules."""
        if not self._walks:
            self._walks = True
            for namespace in self._namespaces.values():
                self._walk(namespace)
            self._settle()

    def finish(self) -> None:
        """Add the facts that can be stated only once the call has returned."""
        for name in self._texts.intersection(_ADVANCED) if self._reflects or self._opened else ():
            self._name(name, ())
        # A line may also hold a group of an optimiser under a name of its own.
        optimizers = [getattr(holder, "optimizer", holder) for holder, _ in self._declaring]
        if any(self.reaches(group) for each in optimizers for group in _groups_of(each)):
            self._names.setdefault("param_groups", set())
        names = frozenset(self._names)
        for holder, name in self._declaring:
            with self.reading():
                self._contents("(*{o}._for_trace({k}),)", holder, names.__contains__, name)
        self._settle()
        for each in self._namespaces.values():
            is_class = isinstance(each.owner, type)
            label = f"the attributes of {_title(each.owner)}"
            if each.is_complete and not is_class:
                self._note("len({o})", each.attributes, None, label, len(each.before))
            else:
                # An attribute that is set later may hide that of a class, or replace a default.
                absent = names.union(_IMPLICIT if is_class else _READ_BY_MODULE) - {*each.before}
                if new := absent.intersection(each.attributes):
                    label = f".{min(new)}"
                self._note("{k}.isdisjoint({o})", each.attributes, absent, label, True)
        del self._on_tensor

    def changed(self) -> str | None:
        """The name of something that is not as it was when it was first reached."""
        return guard.changed([*self._facts.values()], self._replaceable)

    def guard(self, wanted: Sequence[object], on_death: Callable[[Any], object]) -> Guard:
        facts = [*self._facts.values()]
        return Guard(self._roots, facts, self._replaceable, self._constants, wanted, on_death)

    def _note(self, template: str, holder: Any, key: Any, name: str, *given: object) -> Any:
        """Add a fact, and return its value. That is read now, unless it is `given`."""
        fact = self._facts.get((template, id(holder), key))
        if fact is None:
            source = self._copies.get(id(holder), holder) if template is ENTRY else holder
            value = given[0] if given else reader(template)(source, key)
            fact = self._facts[template, id(holder), key] = Fact(template, holder, key, value, name)
            if not is_scalar(value):
                self._reached[id(value)] = value
        return fact.value

    def _follow(self, template: str, holder: Any, key: Any, name: str, uses: _Uses = ()) -> None:
        self._todo.append((self._note(template, holder, key, name), uses, name))

    def _part(self, template: str, holder: object, name: str, key: object = None) -> Any:
        """A value that matters only for what it holds, such as an instance's `__dict__`."""
        value = self._note(template, holder, key, name)
        self._replaceable.add(id(value))
        return value

    def _anchor(self, value: object, name: str) -> None:
        """Reach an object that only gradten's own code leads to."""
        if id(value) not in self._reached:
            if not type(value).__weakrefoffset__:
                self.refuse(f"it uses {name}, whose changes cannot be watched")
                return
            self._note(guard.ANCHOR, weakref.ref(value), None, name)
        self._todo.append((value, (), name))

    def _settle(self) -> None:
        with self.reading():
            while self._todo and len(self._facts) < _MAX_FACTS:
                self._use(*self._todo.pop())
        if self._todo:
            self.refuse("it reaches too much state to watch")
            self._todo.clear()

    def _use(self, value: Any, uses: _Uses, name: str) -> None:
        """Watch as much of `value` as the line can see."""
        if value is ABSENT or is_scalar(value):
            return
        # A line that stores an argument changes nothing while it gets the same argument again. So
        # what is stored counts as reached, and the trace then serves only that very argument.
        may_be_argument = isinstance(value, (Handle, *allowed.CONTAINERS)) or is_dataclass(value)
        if uses == (Use("store"),) and not may_be_argument:
            return
        kind, (use, key) = type(value), uses[0] if uses else (None, None)
        if use == "attribute" and kind is ModuleType and _defines(value, str(key)):
            attributes = self._part("{o}.__dict__", value, name)
            self._follow(ENTRY, attributes, key, f"{value.__name__}.{key}", uses[1:])
        elif use in ("item", "length") and kind in (dict, list, tuple):
            self._note("type({o})", value, None, name)
            if use == "item" and kind is dict:
                self._follow(ENTRY, value, key, f"{name}[{key!r}]", uses[1:])
            elif use == "item" and isinstance(key, int) and -len(value) <= key < len(value):
                self._follow(ITEM, value, key, f"{name}[{key}]", uses[1:])
            else:
                self._note("len({o})", value, None, name)
        elif any(value is each for each in allowed.REFLECTIVE):
            if use != "limited":
                self._reflect()
        elif id(value) not in self._visited:
            self._visited.add(id(value))
            self._visit(value, name)
        namespace = self._namespaces.get(id(value)) if isinstance(value, SimpleNamespace) else None
        if namespace and not uses and not namespace.is_complete:
            # Its `==` and `repr` are compiled, and read every attribute without naming it.
            self._complete(namespace)

    def _visit(self, value: Any, name: str) -> None:
        kind, module = type(value), module_of(value)
        if issubclass(kind, Handle):
            self._tensor(value, name)
        elif kind is BuiltinFunctionType and value.__self__ in (None, *_modules(value)):
            self._compiled(value, name)
        elif allowed.is_constant(value):
            self._constants.add(id(value))
            if kind is FunctionType and hasattr(value, "__wrapped__"):
                self._anchor(value.__wrapped__, name)
        elif kind is FunctionType:
            self._function(value, name)
        elif issubclass(kind, type):
            self._class(value, name)
        elif kind is ModuleType:
            self._namespace(value, name)
        elif kind in (BuiltinFunctionType, MethodWrapperType):
            self._note("type({o})", value, None, name)
            self._note("{o}.__name__", value, None, name)
            self._follow("{o}.__self__", value, None, name)
        elif kind is np.ndarray and not value.dtype.hasobject:
            if value.nbytes > MAX_BYTES:
                self.refuse(f"it reads {name}, a NumPy array of more than {MAX_BYTES:,} bytes")
            else:
                self._note("digest({o})", value, None, name)
        elif kind is ContextVar:
            self._constants.add(id(value))
            self._follow("{o}.get(ABSENT)", value, None, name)
        elif kind is MappingProxyType:
            self._note("type({o})", value, None, name)
            self._follow("gc.get_referents({o})[0]", value, None, name)
        elif kind is _CACHED:
            self._follow("{o}.__wrapped__", value, None, name)
            if not is_library(module_of(value.__wrapped__)):
                self._contents("cached({o})", value, None, name)
        elif is_library(module) and not allowed.is_operation(module):
            self.refuse(f"it uses {name}, a {kind.__name__}, which a replay cannot advance")
        elif module.startswith("gradten._") and not hasattr(kind, "_for_trace"):
            self._constants.add(id(value))
        elif kind in _FIELDS or allowed.is_transparent(kind):
            self._instance(value, name)
        else:
            title = kind.__name__ if module == "builtins" else f"{module}.{kind.__name__}"
            self.refuse(f"it uses {name}, a {title}, whose state cannot be watched")

    def _compiled(self, value: object, name: str) -> None:
        self._constants.add(id(value))
        if not allowed.is_constant(value):
            self.refuse(f"it uses {name}, which may have effects or hidden state")

    def _tensor(self, x: Tensor, name: str) -> None:
        self.tensors.append(x)
        self._on_tensor(x)
        self._constants.add(id(self._note("{o}._meta", x, None, name)))
        value = self._note("{o}._value", x, None, name)
        if not x._meta.requires_grad:
            return  # A tensor that gets a place in the graph gets another type too.
        if not self._note("{o}.node is {o}.leaf", value, None, name):
            self._note("{o}.node is None", value, None, name)
        self._note("{o}.leaf is None", value, None, name)

    def _function(self, function: FunctionType, name: str) -> None:
        module = module_of(function)
        if is_library(module) or hasattr(function, "__beartype_wrapper"):
            if is_library(module) and not allowed.is_operation(module):
                self._compiled(function, name)
            # A wrapper, such as that of `@checked` or `@custom_op`, holds the user's functions.
            held = [reader("contents({o})")(cell, None) for cell in function.__closure__ or ()]
            for each in (getattr(function, "__wrapped__", None), *held):
                if callable(each) and not isinstance(each, type):
                    self._anchor(each, name)
        elif module.partition(".")[0] == "numpy":
            self._compiled(function, name)
        else:
            self._namespace(function, name)
            for code in nested(function.__code__):
                known = self._codes.setdefault(id(code), _Code())
                known.functions.append(function)
                if known.lines:
                    self._started(function)
                for mention in known.variables:
                    self._variable(function, mention)

    def _started(self, function: FunctionType) -> None:
        name = repr(function.__name__)
        # A notebook's %autoreload replaces the code.
        self._constants.add(id(self._note("{o}.__code__", function, None, name)))
        self._follow("{o}.__defaults__", function, None, f"a default of {name}")
        self._follow("{o}.__kwdefaults__", function, None, f"a default of {name}")

    def _variable(self, function: Any, mention: Mention) -> None:
        kind, word, uses = mention
        name = repr(word)
        if kind == "cell":
            if word in (cells := function.__code__.co_freevars):
                self._follow(
                    "contents({o}.__closure__[{k}])", function, cells.index(word), name, uses
                )
        elif kind == "import":
            package, level = function.__globals__.get("__package__"), uses[0].key
            assert isinstance(level, int)
            full = importlib.util.resolve_name("." * level + word, package)
            for each in (full, full.partition(".")[0]):
                self._follow("sys.modules.get({k})", function, each, f"the module {each}")
        else:
            scope = self._part("{o}.__globals__", function, name)
            value = self._note(ENTRY, scope, word, name)
            if value is ABSENT and word in (builtins := function.__builtins__):
                value = builtins[word]
                if not is_scalar(value) and not allowed.is_constant(value):
                    self._compiled(value, name)
                if not any(value is each for each in allowed.REFLECTIVE):
                    return
            self._todo.append((value, uses, name))

    def _class(self, kind: type, name: str) -> None:
        module = module_of(kind)
        if is_library(module) and not hasattr(kind, "_library_class"):
            self._constants.add(id(kind))
            if not allowed.is_operation(module):
                self._compiled(kind, name)
        elif not allowed.is_written_in_python(kind) or module.partition(".")[0] == "numpy":
            self._compiled(kind, name)
        else:
            if is_library(module):
                # Of a layer's class, users replace only this method.
                if "forward" in vars(kind):
                    self._follow("{o}.forward", kind, None, ".forward")
            else:
                self._namespace(kind, name)
            for each in (type(kind), *kind.__bases__):
                if not allowed.is_constant(each):
                    self._anchor(each, name)

    def _instance(self, value: Any, name: str) -> None:
        kind = type(value)
        if kind in (tuple, MethodType, slice):
            self._replaceable.add(id(value))
        elif isinstance(value, int | float | str):
            self._constants.add(id(value))
        if kind is MethodType:
            # Calling a bound method, such as a schedule's `get_last_lr`, is as good as naming it.
            self._names.setdefault(getattr(value, "__name__", ""), set())
        self._follow("type({o})", value, None, name)
        for base in kind.__mro__:
            for attribute in _FIELDS.get(base, ()):
                self._follow(f"{{o}}.{attribute}", value, None, name)
        if isinstance(value, allowed.CONTAINERS):
            self._contents("items({o})", value, None, name)
        if hasattr(kind, "_for_trace"):
            self._declare(value, name)
        if kind not in allowed.CONTAINERS and kind not in _FIELDS:
            self._namespace(value, name)

    def _contents(self, template: str, holder: Any, key: object, name: str) -> None:
        """Watch the tuple that `template` gives, item by item."""
        source = self._copies.get(id(holder), holder) if key is None else holder
        items = reader(template)(source, key)
        if len(items) > MAX_ITEMS * (1 + isinstance(holder, dict)) and key is None:
            self.refuse(f"it reads {name}, a container of more than {MAX_ITEMS:,} items")
        elif all(map(is_scalar, items)):
            self._note(template, holder, key, name, Scalars(items))
        elif type(holder) in (tuple, list):
            self._note("len({o})", holder, None, name)
            for index in range(len(items)):
                self._follow(ITEM, holder, index, name)
        else:
            self._replaceable.add(id(self._note(template, holder, key, name, items)))
            if key is not None:
                # Of a tensor that only an optimiser uses, the type and the value say all.
                self._replaceable |= {id(x) for x in items if is_tensor(x) and not self.reaches(x)}
            self._note("len({o})", items, None, name)
            for index in range(len(items)):
                self._follow(ITEM, items, index, name)

    def _declare(self, holder: Any, name: str) -> None:
        """Reach an object that says in `_for_trace` which part of its state a trace relies on.

        An optimiser's first step adds to that part, so it is read when the call has returned. But
        a schedule changes dicts that a later line may read, so those are copied now.
        """
        self._declaring.append((holder, name))
        for item in holder._for_trace(lambda _: True):
            if type(item) is dict:
                self._copies.setdefault(id(item), item.copy())
            elif is_tensor(item):
                self._on_tensor(item)
            elif callable(item):
                self._anchor(item, name)

    def _namespace(self, owner: Any, name: str) -> None:
        kind = type(owner)
        attributes = self._part("{o}.__dict__", owner, name) if kind.__dictoffset__ else {}
        before = self._copies.setdefault(id(attributes), dict(attributes))
        namespace = _Namespace(owner, attributes, before)
        self._namespaces[id(owner)] = namespace
        wanted: Collection[str] = _READ_BY_MODULE if is_module(owner) else ()
        if isinstance(owner, type):
            wanted = _IMPLICIT.union(_READ_BY_MODULE if hasattr(owner, "_library_class") else ())
        elif kind is ModuleType:
            wanted = {"__getattr__"}
        for base in filter(allowed.is_written_in_python, kind.__mro__):
            for key, member in vars(base).items():
                if type(member) is MemberDescriptorType:
                    namespace.slots.setdefault(key, member)
            # `@checked` reads the attributes that are declared as sizes.
            declared = vars(base).get("__annotations__", {})
            wanted = {*wanted, *(key for key in declared if is_size(declared[key]))}
        for key in (*before, *namespace.slots):
            for uses in [()] if key in wanted else self._names.get(key, ()):
                self._attribute(namespace, key, uses)
        if self._reflects or _is_read_by_library(kind):
            self._complete(namespace)
        if self._walks:
            self._walk(namespace)

    def _attribute(self, namespace: _Namespace, key: str, uses: _Uses) -> None:
        # A number is never called, so `optimizer.step()` does not read a count `self.step`.
        if uses == (Use("call"),) and is_scalar(namespace.before.get(key, ABSENT)):
            return
        if key in namespace.slots:
            self._follow("slot({o}, {k})", namespace.owner, namespace.slots[key], f".{key}", uses)
        if key in namespace.before:
            self._follow(ENTRY, namespace.attributes, key, f".{key}", uses)

    def _name(self, name: str, uses: _Uses) -> None:
        if name in allowed.INTERNALS:
            self.refuse(f"it uses .{name}, which may have effects or hidden state")
        if name in allowed.REFLECTIVE_NAMES and uses != (Use("limited"),):
            self._reflect()
        if uses not in self._names.setdefault(name, set()):
            self._names[name].add(uses)
            for namespace in self._namespaces.values():
                self._attribute(namespace, name, uses)

    def _reflect(self) -> None:
        """The call can read attributes that no line names, so all of them are watched."""
        if not self._reflects:
            self._reflects = True
            for namespace in self._namespaces.values():
                self._complete(namespace)

    def _complete(self, namespace: _Namespace) -> None:
        owner = namespace.owner
        if type(owner) is ModuleType:
            if not (allowed.is_pure_module(owner.__name__) or is_library(owner.__name__)):
                self.refuse(f"it may read any variable of the module {owner.__name__}")
            return
        keys = [*namespace.before, *namespace.slots]
        if isinstance(owner, type):
            # Python and gradten keep their own records of a class under such names.
            keys = [key for key in keys if not key.startswith(_CLASS_RECORDS)]
            self._note("len({o}) - ('__slotnames__' in {o})", namespace.attributes, None, "a class")
        elif hasattr(type(owner), "_for_trace"):
            keys = [key for key in keys if not key.startswith("_") and key not in _ADVANCED]
        else:
            namespace.is_complete = True
        for key in keys:
            self._attribute(namespace, key, ())

    def _walk(self, namespace: _Namespace) -> None:
        if not is_module(namespace.owner):
            return
        label = f"the attributes of {_title(namespace.owner)}"
        self._note("len({o})", namespace.attributes, None, label, len(namespace.before))
        for key in namespace.slots:
            self._attribute(namespace, key, ())
        for key, value in () if namespace.is_complete else namespace.before.items():
            if guard.holds_state(value):
                self._attribute(namespace, key, ())
            elif is_scalar(value):
                self._note("type({o}[{k}])", namespace.attributes, key, f".{key}", type(value))
            else:
                self._note("holds_state({o}[{k}])", namespace.attributes, key, f".{key}", False)


_CLASS_RECORDS = ("__", "_abc_", "_unread_scope", "_finished_class")
_ADVANCED = ("param_groups", "state", "last_epoch")
"""What a replay advances in an optimiser or a schedule. It is watched only if the code names it."""


def _groups_of(optimizer: object) -> Sequence[object]:
    groups: Sequence[object] = getattr(optimizer, "param_groups", ())
    return groups


def _modules(function: Any) -> list[object]:
    """The `__self__` of a compiled function, if that is its module or its class."""
    owner = function.__self__
    return [owner] if isinstance(owner, ModuleType | type) else []


def _defines(module: ModuleType, name: str) -> bool:
    if module.__name__.partition(".")[0] in ("gradten", "numpy"):
        # These packages import much only when it is first asked for.
        getattr(module, name, None)
    return name in vars(module)


def _is_read_by_library(kind: type) -> bool:
    """Whether gradten's code, which is not watched, reads the attributes of such an instance."""
    if hasattr(kind, "_for_trace"):
        return False
    if hasattr(kind, "_library_class"):
        return kind._library_class is not object
    return any(module_of(base).startswith("gradten.optim") for base in kind.__mro__)


def _title(owner: Any) -> str:
    named = isinstance(owner, type | ModuleType | FunctionType)
    return str(owner.__name__ if named else type(owner).__name__)
