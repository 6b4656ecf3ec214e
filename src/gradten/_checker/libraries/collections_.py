"""`OrderedDict`, `defaultdict`, `Counter` and `deque`. Named tuples are in `records.py`."""

from __future__ import annotations

import collections
import copy
from typing import TypeVar

from gradten._checker import calls, containers, functions, integers, joining, operators, sequences
from gradten._checker.containers import Dict, List
from gradten._checker.expressions import items_of
from gradten._checker.heap import ALIVE, MISSING
from gradten._checker.libraries import builtin_functions, builtin_methods, plain
from gradten._checker.libraries.table import model
from gradten._checker.run import Run
from gradten._checker.values import Items, Opaque, Slice, Stored, options_of
from gradten._spec.sizes import Size

_Container = TypeVar("_Container", Dict, List)


def copy_container(run: Run, own: _Container) -> _Container:
    """A new container of the same class, with the same contents."""
    made = copy.copy(own)
    Stored.__init__(made, (own.origin, run.node))
    run.heap.set(made, ALIVE, True)
    for key in [key for key in own.fields if key != containers.OTHERS]:
        run.heap.set(made, key, run.heap.get(own, key))
    return made


class OrderedDict(Dict):
    type_names = ("collections.OrderedDict", *Dict.type_names)

    def operate(self, run: Run, operator: str, other: object, reflected: bool) -> object:
        if operator != "or" or not isinstance(other, Dict) or reflected:
            return NotImplemented
        return copy_container(run, self).update(run, operator, other)


class DefaultDict(Dict):
    type_names = ("collections.defaultdict", *Dict.type_names)
    factory: object = None

    def subscript(self, run: Run, key: object) -> object:
        found = options_of(self.lookup(run, key))
        present = [each for each in found if each is not MISSING]
        if self.factory is None or len(present) == len(found):
            return super().subscript(run, key)
        made = calls.call(run, self.factory)
        is_unknown = any(isinstance(each, Opaque) and each.kind is None for each in present)
        if is_unknown or (
            isinstance(made, Stored) and made.is_shared and not containers.is_key(key)
        ):
            # It is not known which of the dict's lists a later change would go to.
            return calls.call_unknown(run, (self,), {}, "its key is not known")
        self.put(run, key, value := joining.join_all(run, [*present, made]))
        return value

    def operate(self, run: Run, operator: str, other: object, reflected: bool) -> object:
        return Opaque()


class Counter(Dict):
    type_names = ("collections.Counter", *Dict.type_names)

    def subscript(self, run: Run, key: object) -> object:
        found = options_of(self.lookup(run, key))
        return joining.join_all(run, [0 if each is MISSING else each for each in found])

    def operate(self, run: Run, operator: str, other: object, reflected: bool) -> object:
        return Opaque()

    def update(self, run: Run, operator: str, other: object) -> object:
        self.forget(run)
        return self


class Deque(List):
    type_names = ("collections.deque", *List.type_names[1:])
    maxlen: Size = None

    def set(self, run: Run, items: Items) -> None:
        length, most = sequences.length(items), self.maxlen
        if most is not None and not integers.at_most(run, length, most):
            if isinstance(most, int) and sequences.is_exact(items):
                items = items[len(items) - most :]
            elif integers.at_most(run, most, length):
                items = sequences.summarise(run, items, most)
            else:
                least = min(integers.interval(run, size)[0] for size in (length, most))
                count = integers.some_int(run, int(max(least, 0)), most)
                items = sequences.summarise(run, items, count)
        super().set(run, items)

    def subscript(self, run: Run, key: object) -> object:
        if isinstance(key, Slice):
            message = "a deque cannot be sliced; make a list of it first"
            run.refuse_if_certain("index", message, "TypeError")
        return super().subscript(run, key)

    def attribute(self, run: Run, name: str) -> object:
        return self.maxlen if name == "maxlen" else NotImplemented

    def operate(self, run: Run, operator: str, other: object, reflected: bool) -> object:
        return calls.call_unknown(run, (self, other), {})


@model("collections.OrderedDict", takes_options=True, takes_unknowns=True)
def _ordered_dict(run: Run, source: object = (), /, **named: object) -> object:
    pairs = builtin_functions.make_dict(run, source, **named)
    return OrderedDict(run, pairs.pairs(run), pairs.rest(run))


@model("collections.defaultdict", takes_options=True)
def _default_dict(
    run: Run, factory: object = None, source: object = (), /, **named: object
) -> Dict:
    pairs = builtin_functions.make_dict(run, source, **named)
    made = DefaultDict(run, pairs.pairs(run), pairs.rest(run))
    made.factory = factory
    return made


@model("collections.Counter")
def _counter(run: Run, source: object = ()) -> Counter:
    if isinstance(source, Dict) and not isinstance(source, containers.Set):
        return Counter(run, source.pairs(run), source.rest(run))
    known = plain.compute(run, collections.Counter, (plain.listed_items(run, source),), {})
    if isinstance(known, Dict):
        return Counter(run, known.pairs(run), known.rest(run))
    return Counter(run, {}, Opaque() if isinstance(source, Opaque) else Opaque(int))


@model("collections.Counter.update", takes_unknowns=True)
def _count_more(run: Run, own: Counter, /, *given: object, **named: object) -> None:
    added = _counter(run, *given[:1]) if sequences.is_exact(given) and not named else None
    if not added or added.rest(run) is not MISSING or not sequences.is_exact(added.entries(run)):
        own.forget(run)
        return
    for key, count in added.pairs(run).items():
        own.put(run, key, operators.binary(run, "add", own.subscript(run, key), count))


@model("collections.Counter.most_common")
def _most_common(run: Run, own: Dict, n: object = None) -> object:
    count_of = functions.Native("collections.<count>", lambda run, entry: entry[1], True)
    entries = own.entries(run)
    if len(entries) <= sequences.MAX_ITEMS:
        entries = builtin_functions.sort(run, entries, count_of, True).get(run)
    else:
        entries = sequences.summarise(run, entries)
    return List(run, sequences.sliced(run, entries, None, n, None))


_DICTS = ("collections.OrderedDict", "collections.defaultdict", "collections.Counter")
model(*(f"{name}.copy" for name in (*_DICTS, "collections.deque")))(copy_container)


@model(*(f"{name}.clear" for name in _DICTS))
def _clear(run: Run, own: Dict) -> None:
    own.change(run, "<pairs>", {})
    own.change(run, "<rest>", MISSING)


@model("collections.deque")
def _deque(run: Run, iterable: object = (), maxlen: object = None) -> object:
    made = Deque(run, ())
    if maxlen is not None:
        made.maxlen = integers.known_or_some(run, integers.as_size(run, maxlen))
    made.set(run, items_of(run, iterable))
    return made


@model("collections.deque.rotate")
def _rotate(run: Run, own: Deque, n: object = 1) -> None:
    own.set(run, sequences.summarise(run, own.get(run)))


@model("collections.deque.appendleft", takes_options=True)
def _append_left(run: Run, own: Deque, item: object) -> None:
    items = (item, *own.get(run))
    if own.maxlen is not None:
        items = sequences.sliced(run, items, None, own.maxlen, None)
    own.set(run, items)


model("collections.deque.popleft")(lambda run, own: builtin_methods.pop(run, own, 0))
model("collections.deque.pop")(lambda run, own: builtin_methods.pop(run, own))
model("collections.deque.append", takes_options=True)(lambda run, own, x: own.append(run, x))
model("collections.deque.clear")(lambda run, own: own.set(run, ()))
model("collections.deque.extend")(
    lambda run, own, iterable: own.set(run, own.get(run) + items_of(run, iterable))
)
