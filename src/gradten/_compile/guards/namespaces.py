"""Watching the attributes of reached objects: each that a line names, or all if need be."""

from collections.abc import Collection
from dataclasses import dataclass, field
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from gradten._annotations.sizes import is_size
from gradten._compile.guards import allowed
from gradten._compile.guards.allowed import is_library, is_scalar
from gradten._compile.guards.facts import ABSENT, ENTRY, FactLog, holds_state, is_module
from gradten._compile.guards.mentions import Use, Uses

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
"""The methods that Python calls although no line names them, as for an operator or `len`."""

_READ_BY_MODULE = ("forward", "training", "_empty_buffers", "_registered_hooks")
_CLASS_RECORDS = ("__", "_abc_", "_unread_scope", "_finished_class")
ADVANCED = ("param_groups", "state", "last_epoch")
"""What a replay itself advances in an optimiser or a schedule. It is watched only if named."""


@dataclass
class _Namespace:
    """The attributes of an instance, a class or a module. `before` is their first state."""

    owner: object
    attributes: Any
    before: dict[Any, object]
    slots: dict[str, MemberDescriptorType] = field(default_factory=dict)
    is_complete: bool = False
    """Whether every attribute is watched, and their number too."""


class Namespaces:
    """The namespace of each reached object, and the attribute `names` that lines have named."""

    def __init__(self, log: FactLog) -> None:
        self._log = log
        self.by_owner: dict[int, _Namespace] = {}
        self.names: dict[str, set[Uses]] = {}
        self.watches_everything = self._is_searched = False

    def add(self, owner: Any, name: str) -> None:
        """Start to watch the attributes of `owner` that lines name, now or later."""
        kind = type(owner)
        attributes = self._log.note_part("{o}.__dict__", owner, name) if kind.__dictoffset__ else {}
        before = self._log.copies.setdefault(id(attributes), dict(attributes))
        namespace = _Namespace(owner, attributes, before)
        self.by_owner[id(owner)] = namespace
        wanted: Collection[str] = _READ_BY_MODULE if is_module(owner) else ()
        if isinstance(owner, type):
            wanted = _IMPLICIT.union(_READ_BY_MODULE if hasattr(owner, "_library_class") else ())
        elif kind is ModuleType:
            wanted = {"__getattr__"}
        # A class may list the attributes that gradten's own code reads of it or of its instances.
        listing = owner if isinstance(owner, type) else kind
        wanted = {*wanted, *getattr(listing, "_read_by_library", ())}
        for base in filter(allowed.is_written_in_python, kind.__mro__):
            for key, member in vars(base).items():
                if type(member) is MemberDescriptorType:
                    namespace.slots.setdefault(key, member)
            # `@checked` reads the attributes that are declared as sizes.
            declared = vars(base).get("__annotations__", {})
            wanted = {*wanted, *(key for key in declared if is_size(declared[key]))}
        for key in (*before, *namespace.slots):
            for uses in [()] if key in wanted else self.names.get(key, ()):
                self._watch_attribute(namespace, key, uses)
        # The library calls the methods of a user's distribution or transform by their names.
        is_called = isinstance(owner, type) and allowed.derives_from(owner, "gradten.distributions")
        if self.watches_everything or is_called or _is_read_by_library(kind):
            self.watch_whole(namespace)
        if self._is_searched:
            self._watch_submodules(namespace)

    def _watch_attribute(self, namespace: _Namespace, key: str, uses: Uses) -> None:
        # A number is never called, so `optimizer.step()` does not read another object's `.step`.
        if uses == (Use("call"),) and is_scalar(namespace.before.get(key, ABSENT)):
            return
        if key in namespace.slots:
            self._log.follow(
                "slot({o}, {k})", namespace.owner, namespace.slots[key], f".{key}", uses
            )
        if key in namespace.before:
            self._log.follow(ENTRY, namespace.attributes, key, f".{key}", uses)

    def watch_name(self, name: str, uses: Uses) -> None:
        """Watch the attribute `name` in every namespace, since a line names it."""
        if name in allowed.INTERNALS:
            self._log.refuse(f"it uses .{name}, which may have effects or hidden state")
        if name in allowed.REFLECTIVE_NAMES and uses != (Use("limited"),):
            self.watch_everything()
        if uses not in self.names.setdefault(name, set()):
            self.names[name].add(uses)
            for namespace in self.by_owner.values():
                self._watch_attribute(namespace, name, uses)

    def watch_everything(self) -> None:
        """Watch all attributes everywhere, since the call can read ones that no line names."""
        if not self.watches_everything:
            self.watches_everything = True
            for namespace in self.by_owner.values():
                self.watch_whole(namespace)

    def watch_whole(self, namespace: _Namespace) -> None:
        """Watch every attribute of one namespace."""
        owner = namespace.owner
        if type(owner) is ModuleType:
            if not (allowed.is_pure_module(owner.__name__) or is_library(owner.__name__)):
                self._log.refuse(f"it may read any variable of the module {owner.__name__}")
            return
        keys = [*namespace.before, *namespace.slots]
        if isinstance(owner, type):
            # Python and gradten keep their own records of a class under such names.
            keys = [key for key in keys if not key.startswith(_CLASS_RECORDS)]
            self._log.note(
                "len({o}) - ('__slotnames__' in {o})", namespace.attributes, None, "a class"
            )
        elif hasattr(type(owner), "_for_trace"):
            keys = [key for key in keys if not key.startswith("_") and key not in ADVANCED]
        else:
            namespace.is_complete = True
        for key in keys:
            self._watch_attribute(namespace, key, ())

    def before_search(self) -> None:
        """Watch what a method such as `parameters` sees when it searches modules' attributes."""
        if not self._is_searched:
            self._is_searched = True
            for namespace in self.by_owner.values():
                self._watch_submodules(namespace)

    def _watch_submodules(self, namespace: _Namespace) -> None:
        """Watch a module's tensors and submodules, and that no other attribute becomes one."""
        if not is_module(namespace.owner):
            return
        label = f"the attributes of {_title(namespace.owner)}"
        self._log.note("len({o})", namespace.attributes, None, label, len(namespace.before))
        for key in namespace.slots:
            self._watch_attribute(namespace, key, ())
        for key, value in () if namespace.is_complete else namespace.before.items():
            if holds_state(value):
                self._watch_attribute(namespace, key, ())
            elif is_scalar(value):
                self._log.note("type({o}[{k}])", namespace.attributes, key, f".{key}", type(value))
            else:
                self._log.note("holds_state({o}[{k}])", namespace.attributes, key, f".{key}", False)

    def finish(self, names: frozenset[str]) -> None:
        """Add the facts that no attribute which the call could have read has appeared."""
        for each in self.by_owner.values():
            is_class = isinstance(each.owner, type)
            label = f"the attributes of {_title(each.owner)}"
            if each.is_complete and not is_class:
                self._log.note("len({o})", each.attributes, None, label, len(each.before))
            else:
                # These names must stay absent. An attribute that is set later could hide that of a
                # class, or replace the default of a `getattr`.
                absent = names.union(_IMPLICIT if is_class else _READ_BY_MODULE) - {*each.before}
                if new := absent.intersection(each.attributes):
                    label = f".{min(new)}"
                self._log.note("{k}.isdisjoint({o})", each.attributes, absent, label, True)


def _is_read_by_library(kind: type) -> bool:
    """Whether gradten's code, which is not watched, reads the attributes of such an instance."""
    if hasattr(kind, "_for_trace"):
        return False
    if allowed.derives_from(kind, "gradten.distributions"):
        return True
    if hasattr(kind, "_library_class"):
        return kind._library_class is not object
    return allowed.derives_from(kind, "gradten.optim")


def _title(owner: Any) -> str:
    named = isinstance(owner, type | ModuleType | FunctionType)
    return str(owner.__name__ if named else type(owner).__name__)
