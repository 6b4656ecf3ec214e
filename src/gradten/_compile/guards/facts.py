"""Facts: the reads of Python state that a call has made, each with the value that it gave."""

import gc
import hashlib
import sys
import weakref
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from operator import is_
from typing import Any, NamedTuple

from gradten._compile.guards.allowed import is_same_scalar, is_scalar
from gradten._compile.guards.mentions import Uses
from gradten._core.storage import is_tensor

MAX_ITEMS = 4096
"""The most items of a container that a guard compares at each call."""

ABSENT = object()
"""The value of a variable or attribute that does not exist."""

ENTRY = "{o}.get({k}, ABSENT)"
ITEM = "{o}[{k}]"
ANCHOR = "{o}()"
"""The template that gives an object from a weak reference, if no other fact leads to it."""


class Scalars(tuple[object, ...]):
    """The items of a container that holds only scalars, which one fact compares all at once."""


class Fact(NamedTuple):
    """The Python expression `template`, with `holder` as `{o}` and `key` as `{k}`, gave `value`.

    `name` is the variable or attribute through which the function reached the value, for warnings.
    """

    template: str
    holder: object
    key: object
    value: object
    name: str


def items(container: Any) -> tuple[object, ...]:
    """What a container holds; for a dict, its keys and then its values. No user's method runs."""
    kind: Any = next(base for base in type(container).__mro__ if base.__module__ in _BUILT_IN)
    if issubclass(kind, dict):
        kind = OrderedDict if kind is OrderedDict else dict
        return (*kind.keys(container), *kind.values(container))
    return (*kind.__iter__(container),)


_BUILT_IN = ("builtins", "collections")


def contents(cell: Any) -> object:
    """The value of a closure's variable."""
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def slot(holder: object, member: Any) -> object:
    try:
        return member.__get__(holder)
    except AttributeError:
        return ABSENT


def digest(array: Any) -> bytes:
    text = f"{array.dtype.str}{array.shape}".encode()
    return text + hashlib.sha1(array.tobytes(), usedforsecurity=False).digest()


def cached(function: Any) -> tuple[object, ...]:
    """The results that `functools.lru_cache` holds, in an order that a hit does not change."""
    info, held = function.cache_info(), gc.get_referents(function)[1:]
    # An unbounded cache lists its dict first, and a bounded one a key, a result and a class each.
    found = held[0].values() if info.maxsize is None else held[1 : 3 * info.currsize : 3]
    return tuple(sorted(found, key=id))


def is_module(value: object) -> bool:
    """Whether `value` is an `nn.Module`. That class is in a higher layer, and is not imported."""
    return hasattr(type(value), "_library_class")


def holds_state(value: Any, within: tuple[int, ...] = ()) -> bool:
    """Whether a method of `Module`, such as `parameters`, could find something in this value."""
    if isinstance(value, tuple | list | dict) and id(value) not in within:
        return any(holds_state(item, (*within, id(value))) for item in items(value))
    return is_tensor(value) or is_module(value)


def same_scalars(a: Sequence[object], b: Sequence[object]) -> bool:
    return len(a) == len(b) and (all(map(is_, a, b)) or all(map(is_same_scalar, a, b)))


SCOPE: dict[str, Any] = {
    **{"ABSENT": ABSENT, "sys": sys, "gc": gc, "same": is_same_scalar},
    **{f.__name__: f for f in (items, contents, slot, digest, cached, holds_state, same_scalars)},
}
"""The names that templates and guards may use."""


@cache
def reader(template: str) -> Callable[[Any, Any], Any]:
    """A function of a holder and a key that evaluates `template`."""
    read: Callable[[Any, Any], Any] = eval(f"lambda o, k: {template.format(o='o', k='k')}", SCOPE)
    return read


class FactLog:
    """The facts about one call, in order. Each holder is a root or an earlier fact's value.

    `roots` are the function and those of its arguments that are no tensors or plain data.
    `obstacle` names the first thing that the call uses and that cannot be watched.
    """

    def __init__(self, roots: Sequence[object]) -> None:
        self.roots = roots
        self.obstacle: str | None = None
        self.facts: dict[tuple[str, int, object], Fact] = {}
        self.reached: dict[int, object] = {id(root): root for root in roots}
        # The objects that may be replaced by equal ones, such as tuples: later facts describe them.
        self.replaceable: set[int] = set()
        # The objects that never change, and that a guard may keep alive.
        self.constants: set[int] = set()
        # The reached objects that are yet to be watched, with their uses and names.
        self.queue: list[tuple[object, Uses, str]] = [(root, (), "an argument") for root in roots]
        # Copies of dicts from when they were met, since a later line may name a changed entry.
        self.copies: dict[int, dict[Any, object]] = {}

    def refuse(self, reason: str) -> None:
        self.obstacle = self.obstacle or reason

    @contextmanager
    def catch_errors(self) -> Iterator[None]:
        """Turn an error into an obstacle, since the function itself would not have raised it."""
        try:
            yield
        except Exception as error:
            self.refuse(f"its state cannot be read: {type(error).__name__}: {error}")

    def reaches(self, value: object) -> bool:
        return id(value) in self.reached

    def reached_among(self, kinds: Collection[type]) -> frozenset[int]:
        """The addresses of the reached objects of these classes."""
        return frozenset(key for key, value in self.reached.items() if type(value) in kinds)

    def note(self, template: str, holder: Any, key: Any, name: str, *given: object) -> Any:
        """Add a fact, and return its value. The value is read now, unless it is `given`."""
        fact = self.facts.get((template, id(holder), key))
        if fact is None:
            source = self.copies.get(id(holder), holder) if template is ENTRY else holder
            value = given[0] if given else reader(template)(source, key)
            fact = self.facts[template, id(holder), key] = Fact(template, holder, key, value, name)
            if not is_scalar(value):
                self.reached[id(value)] = value
        return fact.value

    def follow(self, template: str, holder: Any, key: Any, name: str, uses: Uses = ()) -> None:
        """Add a fact, and queue its value to be watched as far as `uses` need."""
        self.queue.append((self.note(template, holder, key, name), uses, name))

    def note_part(self, template: str, holder: object, name: str) -> Any:
        """Add a fact whose value matters only for its contents, such as a `__dict__`."""
        value = self.note(template, holder, None, name)
        self.replaceable.add(id(value))
        return value

    def anchor(self, value: object, name: str) -> None:
        """Reach an object that no fact leads to, because only gradten's own code refers to it."""
        if id(value) not in self.reached:
            if not type(value).__weakrefoffset__:
                self.refuse(f"it uses {name}, whose changes cannot be watched")
                return
            self.note(ANCHOR, weakref.ref(value), None, name)
        self.queue.append((value, (), name))

    def watch_items(self, template: str, holder: Any, key: object, name: str) -> None:
        """Watch the tuple that `template` gives, item by item."""
        source = self.copies.get(id(holder), holder) if key is None else holder
        found = reader(template)(source, key)
        if len(found) > MAX_ITEMS * (1 + isinstance(holder, dict)) and key is None:
            self.refuse(f"it reads {name}, a container of more than {MAX_ITEMS:,} items")
        elif all(map(is_scalar, found)):
            self.note(template, holder, key, name, Scalars(found))
        elif type(holder) in (tuple, list):
            self.note("len({o})", holder, None, name)
            for index in range(len(found)):
                self.follow(ITEM, holder, index, name)
        else:
            self.replaceable.add(id(self.note(template, holder, key, name, found)))
            if key is not None:
                # A tensor that only an optimiser uses is fully described by its `Meta` and `Value`.
                self.replaceable |= {id(x) for x in found if is_tensor(x) and not self.reaches(x)}
            self.note("len({o})", found, None, name)
            for index in range(len(found)):
                self.follow(ITEM, found, index, name)

    def first_change(self) -> str | None:
        """The name in the first fact that no longer holds, if there is one."""
        now: dict[int, object] = {}
        for template, holder, key, value, name in self.facts.values():
            try:
                found = reader(template)(now.get(id(holder), holder), key)
            except Exception:
                return name
            if type(value) is Scalars:
                holds = same_scalars(found, value)
            elif id(value) in self.replaceable:
                holds, now[id(value)] = True, found
            else:
                holds = found is value or (is_scalar(value) and is_same_scalar(found, value))
            if not holds:
                return name
        return None
