"""Collecting the Python state that one call can reach, while the call runs.

A line gets hold of an object only through an argument, a global, a closure's variable, an import,
an attribute or an item. So before a line runs, each attribute that it names is looked up in every
object that has been *reached* so far, and the values found are reached in turn. Thus all state is
read before the call can change it, and objects that the call makes itself are never reached.
"""

import importlib.util
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, is_dataclass
from functools import cache, partial
from types import (
    BuiltinFunctionType,
    CodeType,
    FrameType,
    FunctionType,
    MappingProxyType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from gradten._compile.guards import allowed
from gradten._compile.guards.allowed import is_library, is_scalar, module_of
from gradten._compile.guards.facts import ABSENT, ENTRY, ITEM, FactLog, reader
from gradten._compile.guards.mentions import NameMention, Use, Uses, lines_of, nested_code
from gradten._compile.guards.namespaces import ADVANCED, Namespaces
from gradten._core.boundary import SHORTCUT
from gradten._core.storage import Handle, is_tensor
from gradten._tensor import Tensor

MAX_BYTES = 1 << 20
"""The size in bytes of the largest NumPy array that a guard compares at each call."""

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


@dataclass
class _Code:
    """The reached functions that a code object belongs to, and what its lines have named so far."""

    functions: list[FunctionType] = field(default_factory=list)
    lines: set[int | None] = field(default_factory=set)
    variables: list[NameMention] = field(default_factory=list)
    lookups: dict[int | None, list[NameMention]] = field(default_factory=dict)


class ReachedState:
    """Fills a `FactLog` with all that a call of the first of the `roots` has been able to see.

    Each tensor that is reached is added to `tensors`, and is passed to `on_tensor`.
    """

    def __init__(
        self, roots: Sequence[object], on_tensor: Callable[[Tensor], object] = lambda x: None
    ) -> None:
        self.log = FactLog(roots)
        self.tensors: list[Tensor] = []
        self._on_tensor = on_tensor
        self._namespaces = Namespaces(self.log)
        self._visited: set[int] = set()
        self._string_constants: set[str] = set()
        self._opened: set[int] = set()
        self._codes: dict[int, _Code] = {}
        self._self_described: list[tuple[Any, str]] = []
        self._drain()

    def knows(self, code: CodeType) -> bool:
        """Whether `code` belongs to a function that was reached and is watched line by line."""
        return id(code) in self._codes

    def before_line(self, frame: FrameType) -> None:
        """Watch what the frame's present line can reach. The line is about to run."""
        code, line = frame.f_code, frame.f_lineno
        known = self._codes[id(code)]
        if line in known.lines:
            if line in known.lookups:
                self._look_up(frame, known.lookups[line])
            return
        if not known.lines:
            self._string_constants.update(each for each in code.co_consts if isinstance(each, str))
            for function in known.functions:
                self._watch_definition(function)
        known.lines.add(line)
        shadowed = any("len" in function.__globals__ for function in known.functions)
        for mention in lines_of(code).mentions.get(line, ()):
            if shadowed and Use("length") in mention.uses:
                mention = mention._replace(uses=())
            if mention.kind == "attribute":
                self._namespaces.watch_name(mention.name, mention.uses)
            elif mention.kind == "lookup":
                known.lookups.setdefault(line, []).append(mention)
            elif mention.kind == "pattern":
                self._namespaces.watch_everything()
            else:
                known.variables.append(mention)
                for function in known.functions:
                    self._watch_variable(function, mention)
        self._drain()
        self._look_up(frame, known.lookups.get(line, ()))

    def _look_up(self, frame: FrameType, lookups: Sequence[NameMention]) -> None:
        """Watch every attribute of the objects on which the line calls `getattr` or the like."""
        for _, name, uses in lookups:
            owner = frame.f_locals.get(name, frame.f_globals.get(name, ABSENT))
            for _, key in uses:
                is_plain = not any(key in vars(base) for base in type(owner).__mro__)
                is_plain &= allowed.is_transparent(type(owner)) and not isinstance(owner, type)
                owner = getattr(owner, "__dict__", {}).get(key, ABSENT) if is_plain else ABSENT
            if owner is ABSENT or type(owner) is super:
                self._namespaces.watch_everything()
            classes = (*type(owner).__mro__, *(owner.__mro__ if isinstance(owner, type) else ()))
            for each in (owner, *classes):
                if id(each) not in self._opened and (
                    namespace := self._namespaces.by_owner.get(id(each))
                ):
                    self._opened.add(id(each))
                    self._namespaces.watch_whole(namespace)
                    self._drain()
        self._drain()

    def before_search(self) -> None:
        """A method such as `parameters` is about to search the attributes of modules."""
        self._namespaces.before_search()
        self._drain()

    def reach(self, values: Sequence[object], name: str) -> None:
        """Watch objects that gradten's own code is about to use, and that no line has named."""
        for value in values:
            if value is not None:
                self.log.anchor(value, name)
        self._drain()

    def finish(self) -> None:
        """Add the facts that can be stated only once the call has returned."""
        for name in (
            self._string_constants.intersection(ADVANCED)
            if self._namespaces.watches_everything or self._opened
            else ()
        ):
            self._namespaces.watch_name(name, ())
        # A line may reach an optimiser's group by a variable, without naming `param_groups`.
        optimizers = [getattr(holder, "optimizer", holder) for holder, _ in self._self_described]
        groups = [group for each in optimizers for group in getattr(each, "param_groups", ())]
        if any(map(self.log.reaches, groups)):
            self._namespaces.names.setdefault("param_groups", set())
        names = frozenset(self._namespaces.names)
        for holder, name in self._self_described:
            with self.log.catch_errors():
                self.log.watch_items("(*{o}._for_trace({k}),)", holder, names.__contains__, name)
        self._drain()
        self._namespaces.finish(names)
        del self._on_tensor

    def _drain(self) -> None:
        """Watch each queued object, which may queue further ones."""
        with self.log.catch_errors():
            while self.log.queue and len(self.log.facts) < _MAX_FACTS:
                self._watch_value(*self.log.queue.pop())
        if self.log.queue:
            self.log.refuse("it reaches too much state to watch")
            self.log.queue.clear()

    def _watch_value(self, value: Any, uses: Uses, name: str) -> None:
        """Watch as much of `value` as a line with these `uses` can see."""
        if value is ABSENT or is_scalar(value):
            return
        # A value that is only overwritten needs no watching, unless it may be an argument that an
        # earlier call stored. Storing the same argument again changes nothing, so the stored value
        # counts as reached, and the trace then fits only that very argument.
        may_be_argument = isinstance(value, (Handle, *allowed.CONTAINERS)) or is_dataclass(value)
        if uses == (Use("store"),) and not may_be_argument:
            return
        kind, (use, key) = type(value), uses[0] if uses else (None, None)
        if use == "attribute" and kind is ModuleType and _defines(value, str(key)):
            attributes = self.log.note_part("{o}.__dict__", value, name)
            self.log.follow(ENTRY, attributes, key, f"{value.__name__}.{key}", uses[1:])
        elif use in ("item", "length") and kind in (dict, list, tuple):
            self.log.note("type({o})", value, None, name)
            if use == "item" and kind is dict:
                self.log.follow(ENTRY, value, key, f"{name}[{key!r}]", uses[1:])
            elif use == "item" and isinstance(key, int) and -len(value) <= key < len(value):
                self.log.follow(ITEM, value, key, f"{name}[{key}]", uses[1:])
            else:
                self.log.note("len({o})", value, None, name)
        elif any(value is each for each in allowed.REFLECTIVE):
            if use != "limited":
                self._namespaces.watch_everything()
        elif id(value) not in self._visited:
            self._visited.add(id(value))
            self._visit(value, name)
        namespace = self._namespaces.by_owner.get(id(value))
        if isinstance(value, SimpleNamespace) and namespace and not (uses or namespace.is_complete):
            # The `==` and `repr` of this class are compiled code that reads every attribute.
            self._namespaces.watch_whole(namespace)

    def _visit(self, value: Any, name: str) -> None:
        """Add the facts on the whole of `value`, or refuse it, according to its class."""
        kind, module = type(value), module_of(value)
        if issubclass(kind, Handle):
            self._visit_tensor(value, name)
        elif kind is BuiltinFunctionType and value.__self__ in (None, *_modules(value)):
            self._visit_compiled(value, name)
        elif allowed.is_constant(value):
            self.log.constants.add(id(value))
            if kind is FunctionType and hasattr(value, "__wrapped__"):
                self.log.anchor(value.__wrapped__, name)
        elif kind is FunctionType:
            self._visit_function(value, name)
        elif issubclass(kind, type):
            self._visit_class(value, name)
        elif kind is ModuleType:
            self._namespaces.add(value, name)
        elif kind in (BuiltinFunctionType, MethodWrapperType):
            self.log.note("type({o})", value, None, name)
            self.log.note("{o}.__name__", value, None, name)
            self.log.follow("{o}.__self__", value, None, name)
        elif kind is np.ndarray and not value.dtype.hasobject:
            if value.nbytes > MAX_BYTES:
                self.log.refuse(f"it reads {name}, a NumPy array of more than {MAX_BYTES:,} bytes")
            else:
                self.log.note("digest({o})", value, None, name)
        elif kind is ContextVar:
            self.log.constants.add(id(value))
            self.log.follow("{o}.get(ABSENT)", value, None, name)
        elif kind is MappingProxyType:
            self.log.note("type({o})", value, None, name)
            self.log.follow("gc.get_referents({o})[0]", value, None, name)
        elif kind is _CACHED:
            self.log.follow("{o}.__wrapped__", value, None, name)
            if not is_library(module_of(value.__wrapped__)):
                self.log.watch_items("cached({o})", value, None, name)
        elif is_library(module) and not allowed.is_operation(module):
            self.log.refuse(f"it uses {name}, a {kind.__name__}, which a replay cannot advance")
        elif module.startswith("gradten._") and not hasattr(kind, "_for_trace"):
            self.log.constants.add(id(value))
        elif kind in _FIELDS or allowed.is_transparent(kind):
            self._visit_instance(value, name)
        else:
            title = kind.__name__ if module == "builtins" else f"{module}.{kind.__name__}"
            self.log.refuse(f"it uses {name}, a {title}, whose state cannot be watched")

    def _visit_compiled(self, value: object, name: str) -> None:
        """Accept code that cannot be watched, if it is known to have no state and no effects."""
        self.log.constants.add(id(value))
        if not allowed.is_constant(value):
            self.log.refuse(f"it uses {name}, which may have effects or hidden state")

    def _visit_tensor(self, x: Tensor, name: str) -> None:
        self.tensors.append(x)
        self._on_tensor(x)
        self.log.constants.add(id(self.log.note("{o}._meta", x, None, name)))
        value = self.log.note("{o}._value", x, None, name)
        if not x._meta.requires_grad:
            return  # A tensor that gains a node gains another `Meta` too, which is watched.
        if not self.log.note("{o}.node is {o}.leaf", value, None, name):
            self.log.note("{o}.node is None", value, None, name)
        self.log.note("{o}.leaf is None", value, None, name)

    def _visit_function(self, function: FunctionType, name: str) -> None:
        module = module_of(function)
        if is_library(module) or hasattr(function, "__beartype_wrapper"):
            if is_library(module) and not allowed.is_operation(module):
                self._visit_compiled(function, name)
            # A wrapper, such as that of `@checked` or `@custom_op`, holds the user's functions.
            # The shortcut of an operation holds only caches, which change no result.
            cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
            held = [reader("contents({o})")(cell, None) for key, cell in cells if key != SHORTCUT]
            for each in (getattr(function, "__wrapped__", None), *held):
                if callable(each) and not isinstance(each, type):
                    self.log.anchor(each, name)
        elif module.partition(".")[0] == "numpy":
            self._visit_compiled(function, name)
        else:
            self._namespaces.add(function, name)
            for code in nested_code(function.__code__):
                known = self._codes.setdefault(id(code), _Code())
                known.functions.append(function)
                if known.lines:
                    self._watch_definition(function)
                for mention in known.variables:
                    self._watch_variable(function, mention)

    def _watch_definition(self, function: FunctionType) -> None:
        """Watch the code and the defaults of a function that has begun to run."""
        name = repr(function.__name__)
        # A notebook's %autoreload replaces the code.
        self.log.constants.add(id(self.log.note("{o}.__code__", function, None, name)))
        self.log.follow("{o}.__defaults__", function, None, f"a default of {name}")
        self.log.follow("{o}.__kwdefaults__", function, None, f"a default of {name}")

    def _watch_variable(self, function: Any, mention: NameMention) -> None:
        """Watch the closure variable, import or global that a line of `function` names."""
        kind, variable, uses = mention
        name = repr(variable)
        if kind == "cell":
            if variable in (cells := function.__code__.co_freevars):
                self.log.follow(
                    "contents({o}.__closure__[{k}])", function, cells.index(variable), name, uses
                )
        elif kind == "import":
            package, level = function.__globals__.get("__package__"), uses[0].key
            assert isinstance(level, int)
            full = importlib.util.resolve_name("." * level + variable, package)
            for each in (full, full.partition(".")[0]):
                self.log.follow("sys.modules.get({k})", function, each, f"the module {each}")
        else:
            scope = self.log.note_part("{o}.__globals__", function, name)
            value = self.log.note(ENTRY, scope, variable, name)
            if value is ABSENT and variable in (builtins := function.__builtins__):
                value = builtins[variable]
                if not is_scalar(value) and not allowed.is_constant(value):
                    self._visit_compiled(value, name)
                if not any(value is each for each in allowed.REFLECTIVE):
                    return
            self.log.queue.append((value, uses, name))

    def _visit_class(self, kind: type, name: str) -> None:
        module = module_of(kind)
        if is_library(module) and not hasattr(kind, "_library_class"):
            self.log.constants.add(id(kind))
            for setting in getattr(kind, "_class_settings", ()):
                self.log.follow(f"{{o}}.{setting}", kind, None, f".{setting}")
            if not allowed.is_operation(module):
                self._visit_compiled(kind, name)
        elif not allowed.is_written_in_python(kind) or module.partition(".")[0] == "numpy":
            self._visit_compiled(kind, name)
        else:
            if is_library(module):
                # In a layer class of gradten's, users replace only `forward`.
                if "forward" in vars(kind):
                    self.log.follow("{o}.forward", kind, None, ".forward")
            else:
                self._namespaces.add(kind, name)
            for each in (type(kind), *kind.__bases__):
                if not allowed.is_constant(each):
                    self.log.anchor(each, name)

    def _visit_instance(self, value: Any, name: str) -> None:
        kind = type(value)
        if kind in (tuple, MethodType, slice):
            self.log.replaceable.add(id(value))
        elif isinstance(value, int | float | str):
            self.log.constants.add(id(value))
        if kind is MethodType:
            # Calling a bound method, such as a schedule's `get_last_lr`, counts as naming it.
            self._namespaces.names.setdefault(getattr(value, "__name__", ""), set())
        self.log.follow("type({o})", value, None, name)
        for base in kind.__mro__:
            for attribute in _FIELDS.get(base, ()):
                self.log.follow(f"{{o}}.{attribute}", value, None, name)
        if isinstance(value, allowed.CONTAINERS):
            self.log.watch_items("items({o})", value, None, name)
        if hasattr(kind, "_for_trace"):
            self._visit_self_described(value, name)
        if kind not in allowed.CONTAINERS and kind not in _FIELDS:
            self._namespaces.add(value, name)

    def _visit_self_described(self, holder: Any, name: str) -> None:
        """Reach an object whose method `_for_trace` lists the state that a trace relies on.

        An optimiser's first step adds to that state, so the list is read when the call has
        returned. But a schedule changes dicts that a later line may read, so those are copied now.
        """
        self._self_described.append((holder, name))
        for item in holder._for_trace(lambda _: True):
            if type(item) is dict:
                self.log.copies.setdefault(id(item), item.copy())
            elif is_tensor(item):
                self._on_tensor(item)
            elif callable(item):
                self.log.anchor(item, name)


def _modules(function: Any) -> list[object]:
    """The `__self__` of a compiled function, if that is its module or its class."""
    owner = function.__self__
    return [owner] if isinstance(owner, ModuleType | type) else []


def _defines(module: ModuleType, name: str) -> bool:
    if module.__name__.partition(".")[0] in ("gradten", "numpy"):
        # These packages import a name only when it is first asked for.
        getattr(module, name, None)
    return name in vars(module)
