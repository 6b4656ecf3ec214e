"""Lists, dicts, sets and iterators. Their methods are in `libraries/builtin_methods.py`."""

from __future__ import annotations

import copy
from collections.abc import Hashable
from dataclasses import replace
from typing import ClassVar, cast

from gradten._checker import calls, comparisons, expressions, integers, joining, sequences
from gradten._checker.heap import ALIVE, MISSING, Changes, still_holds
from gradten._checker.run import Run
from gradten._checker.values import (
    Condition,
    Items,
    Many,
    OneOf,
    Opaque,
    Slice,
    Stored,
    Value,
    options_of,
    silenced,
)
from gradten._spec.sizes import Poly, Size

_MAX_OVERWRITTEN = 32
"""A larger dict loses its keys when it is given one that is not known, which may be any of them."""
_ESCAPED = "it was given to code that is not followed"

OTHERS = "<others>"
"""The field of an object that stands for several. It holds those that are still in reach."""


def is_key(value: object) -> bool:
    """Whether the checker can tell this key of a dict from all others."""
    if isinstance(value, tuple):
        return all(map(is_key, value))
    return not isinstance(value, Value | Poly | Many) or (
        isinstance(value, Value) and value.is_own_key
    )


def holds_tensors(run: Run, value: object, depth: int = 2) -> bool:
    """Whether a value is a tensor, or is a list or a tuple with one among its upper levels."""
    if isinstance(value, tuple | List):
        items = value if isinstance(value, tuple) else value.get(run)
        parts = (item.item if isinstance(item, Many) else item for item in items)
        return depth > 0 and any(holds_tensors(run, part, depth - 1) for part in parts)
    return isinstance(value, Value) and value.is_library_value


def subscript_items(run: Run, items: Items, key: object, name: str) -> object:
    """An item of a sequence that is called `name`, or the `Items` of a slice."""
    if isinstance(key, Slice):
        return sequences.sliced(run, items, *key.parts)
    index = integers.as_size(run, key)
    if index is None:
        if isinstance(key, str | float | tuple | None):
            shown = expressions.describe(run, key)
            message = f"{name} indices must be integers or slices, not {shown}"
            calls.refuse_use(run, items, "index", message, "TypeError")
        return Opaque()
    item = sequences.at(run, items, index)
    if item is MISSING:
        message = f"{name} index {index} is out of range for length {sequences.length(items)}"
        # A list's length may be tied to a condition, but a tuple's rarely is.
        holder = items if name == "tuple" else None
        calls.refuse_use(run, holder, "index", message, "IndexError", "LookupError")
        return silenced()
    return item


class Changeable(Stored):
    """A list, a dict or an instance. One of these may stand for all that the same line has made."""

    __slots__ = ()

    def stand_for(self, run: Run, others: Items) -> None:
        run.heap.set(self, OTHERS, _united(run.heap.get(self, OTHERS), others))

    def change(self, run: Run, key: str, value: object) -> None:
        """If the object stands for several, only one changes, and it is not known which."""
        others = run.heap.get(self, OTHERS)
        if isinstance(others, tuple):
            run.steps += len(others) // 4
            value = self.join_field(key, run.heap.get(self, key), value, joining.Joiner(run))
            for other in others:
                run.heap.set(other, key, value)
        run.heap.set(self, key, value)

    def join_field(self, key: Hashable, a: object, b: object, joiner: joining.Joiner) -> object:
        if key != OTHERS:
            return joiner.join(a, b)
        # Each round of a loop would bring more of them.
        return a if joiner.summarises and a is not MISSING else _united(a, b)


RENEWED = "<renewed>"
"""The field of an object that stands for several, of which each is made for one round of a loop."""


def renewed(run: Run, value: object) -> object:
    """`value`, with a new object in place of each that has the field `RENEWED`."""
    if type(value) is tuple:
        return tuple([renewed(run, item) for item in value])
    if type(value) is OneOf and any(RENEWED in getattr(x, "fields", ()) for x in value.options):
        return OneOf(tuple([renewed(run, option) for option in value.options]))
    if isinstance(value, dict):
        return {key: renewed(run, item) for key, item in value.items()}
    if not isinstance(value, Changeable) or RENEWED not in value.fields:
        return value
    made = copy.copy(value)
    Stored.__init__(made, value.origin)
    for key in [key for key in value.fields if key not in (OTHERS, RENEWED)]:
        run.heap.set(made, key, sequences.another(renewed(run, run.heap.get(value, key))))
    return made


def _united(a: object, b: object) -> Items:
    old, new = (each if isinstance(each, tuple) else () for each in (a, b))
    return (*old, *added) if (added := [each for each in new if each not in old]) else old


def _ragged(run: Run) -> set[Size]:
    """The counts that are not one number, since they belong to a list that stands for several."""
    return set()


class List(Changeable):
    """A list. Its field "<items>" holds `Items`."""

    __slots__ = ()
    type_names: ClassVar[tuple[str, ...]] = (
        "builtins.list",
        "collections.abc.MutableSequence",
        "collections.abc.Sequence",
        "collections.abc.Iterable",
    )
    is_modelled = is_sequence = True

    def __init__(self, run: Run, items: Items) -> None:
        super().__init__(run.node)
        run.heap.set(self, ALIVE, True)
        self.set(run, items)

    def get(self, run: Run) -> Items:
        items = run.heap.get(self, "<items>")
        return items if isinstance(items, tuple) else sequences.unknown_items(run)

    def set(self, run: Run, items: Items) -> None:
        self.change(run, "<items>", sequences.bounded(run, items))

    def append(self, run: Run, item: object) -> None:
        self.set(run, (*self.get(run), item))

    def items(self, run: Run) -> Items:
        """Each reader may have another of the lists that this one stands for."""
        items = self.get(run)
        if OTHERS not in self.fields or not items or type(last := items[-1]) is not Many:
            return items
        if last.count not in run.state(_ragged):
            return items
        low, high = map(integers.as_bound, integers.interval(run, last.count))
        return (*items[:-1], replace(last, count=integers.some_int(run, low, high)))

    def length(self, run: Run) -> Size:
        return sequences.length(self.items(run))

    def truth(self, run: Run) -> bool | Condition:
        return integers.compare(run, "gt", self.length(run), 0)

    def subscript(self, run: Run, key: object) -> object:
        found = subscript_items(run, self.items(run), key, "list")
        return List(run, cast(Items, found)) if isinstance(key, Slice) else found

    def store_subscript(self, run: Run, key: object, value: object) -> object:
        items = sequences.spelled_out(run, self.get(run))
        new: Items = () if value is MISSING else (value,)
        if isinstance(key, Slice) and value is not MISSING:
            new = expressions.items_of(run, value)
        if sequences.is_exact(items) and (span := _span(key, len(items))):
            self.set(run, (*items[: span[0]], *new, *items[span[1] :]))
        else:
            subscript_items(run, items, key, "list")
            keeps_length = value is not MISSING and not isinstance(key, Slice)
            count = sequences.length(items) if keeps_length else integers.some_int(run)
            self.set(run, sequences.summarise(run, items + new, count))
        return None

    def operate(self, run: Run, operator: str, other: object, reflected: bool) -> object:
        if operator == "add" and isinstance(other, List) and not reflected:
            return List(run, self.get(run) + other.get(run))
        if operator == "mul" and (times := integers.as_size(run, other)) is not None:
            return List(run, sequences.repeated(run, self.get(run), times))
        if operator in ("eq", "ne") and isinstance(other, List):
            return comparisons.compare(run, operator, self.get(run), other.get(run))
        return NotImplemented

    def update(self, run: Run, operator: str, other: object) -> object:
        # Python asks NumPy's arrays and numbers first, and those make an array of the list.
        is_numpy = isinstance(other, Value) and "".join(other.type_names).startswith("numpy.")
        if operator == "add" and not is_numpy:
            self.set(run, self.get(run) + expressions.items_of(run, other))
        elif isinstance(result := self.operate(run, operator, other, False), List):
            self.set(run, result.get(run))
        else:
            return NotImplemented
        return self

    def contains(self, run: Run, item: object) -> object:
        return comparisons.is_among(run, item, self.get(run))

    def forget(self, run: Run) -> Items:
        items = self.get(run)
        run.heap.set(self, "<items>", sequences.unknown_items(run, Opaque(why=_ESCAPED)))
        return items

    def join_field(self, key: Hashable, a: object, b: object, joiner: joining.Joiner) -> object:
        if key == "<items>" and isinstance(a, tuple) and isinstance(b, tuple):
            joined = joiner.join_items(a, b)
            is_ragged = OTHERS in self.fields and sequences.length(a) != sequences.length(b)
            if is_ragged and type(last := joined[-1]) is Many and isinstance(last.count, Poly):
                joiner.run.state(_ragged).add(last.count)
            return joined
        return super().join_field(key, a, b, joiner)

    def name_after(self, holder: Stored, key: object) -> None:
        for place, item in enumerate(cast(Items, self.fields.get("<items>", ()))):
            if isinstance(item, Value) and _is_shallow(key):
                item.name_after(holder, f"{key}[{place}]")


def _is_shallow(path: object) -> bool:
    """Only the upper levels of a container are named, since a container may hold itself."""
    return str(path).count("[") < 2


def _span(key: object, length: int) -> tuple[int, int] | None:
    """The items that an index or a simple slice selects."""
    if isinstance(key, int) and -length <= key < length:
        return key % length, key % length + 1
    if isinstance(key, Slice) and (known := key.known()):
        start, stop, step = known.indices(length)
        return (start, max(start, stop)) if step == 1 else None
    return None


class Dict(Changeable):
    """A dict. Its field "<pairs>" holds a Python dict, which is replaced and never changed.

    A key that only some paths set has `MISSING` among its value's options. The field "<rest>" holds
    the value of any keys that the checker cannot name.
    """

    __slots__ = ()
    type_names: ClassVar[tuple[str, ...]] = (
        "builtins.dict",
        "collections.abc.MutableMapping",
        "collections.abc.Mapping",
        "collections.abc.Iterable",
    )
    is_modelled = True

    def __init__(self, run: Run, pairs: dict[object, object], rest: object = MISSING) -> None:
        super().__init__(run.node)
        run.heap.set(self, ALIVE, True)
        run.heap.set(self, "<pairs>", pairs)
        run.heap.set(self, "<rest>", rest)

    def pairs(self, run: Run) -> dict[object, object]:
        pairs = run.heap.get(self, "<pairs>")
        return pairs if isinstance(pairs, dict) else {}

    def rest(self, run: Run) -> object:
        return run.heap.get(self, "<rest>")

    def lookup(self, run: Run, key: object) -> object:
        """The value for a key. If the key may be absent, `MISSING` is among the options."""
        pairs, rest = self.pairs(run), self.rest(run)
        if isinstance(key, OneOf):
            return joining.join_all(run, [self.lookup(run, option) for option in key.options])
        if is_key(key) and key in pairs:
            return pairs[key]
        found = [] if is_key(key) else list(pairs.values())
        found += [] if rest is MISSING else [sequences.another(rest)]
        return OneOf((*options_of(joining.join_all(run, found)), MISSING)) if found else MISSING

    def put(self, run: Run, key: object, value: object) -> None:
        """Set a key, or with `MISSING` delete it."""
        pairs = dict(self.pairs(run))
        if is_key(key) and (key in pairs or len(pairs) < sequences.MAX_ITEMS):
            pairs[key] = value
            pairs = {key: value for key, value in pairs.items() if value is not MISSING}
            if isinstance(value, Value):
                value.name_after(self, key)
        else:
            rest = [each for each in (self.rest(run), value) if each is not MISSING]
            if not is_key(key) and len(pairs) > _MAX_OVERWRITTEN:
                rest, pairs = [*map(sure, pairs.values()), *rest], {}
            elif not is_key(key):
                pairs = {own: joining.join_all(run, [old, value]) for own, old in pairs.items()}
            if rest:
                self.change(run, "<rest>", joining.join_all(run, rest, summarises=True))
        self.change(run, "<pairs>", pairs)

    def entries(self, run: Run) -> Items:
        """The pairs of key and value, in order."""
        entries: list[object] = []
        for key, value in self.pairs(run).items():
            if any(option is MISSING for option in options_of(value)):
                entries.append(Many((key, sure(value)), integers.some_int(run, 0, 1)))
            else:
                entries.append((key, value))
        if (rest := self.rest(run)) is not MISSING:
            entries += sequences.unknown_items(run, (Opaque(), rest))
        return tuple(entries)

    def column(self, run: Run, place: int) -> Items:
        """The keys for 0, and the values for 1."""
        return tuple(
            Many(cast(Items, entry.item)[place], entry.count)
            if isinstance(entry, Many)
            else cast(Items, entry)[place]
            for entry in self.entries(run)
        )

    def items(self, run: Run) -> Items:
        return self.column(run, 0)

    def length(self, run: Run) -> Size:
        return sequences.length(self.entries(run))

    def truth(self, run: Run) -> bool | Condition:
        return integers.compare(run, "gt", self.length(run), 0)

    def subscript(self, run: Run, key: object) -> object:
        found = self.lookup(run, key)
        return self.missing(run, key) if found is MISSING else sure(found)

    def missing(self, run: Run, key: object) -> object:
        """What reading a key that is sure to be absent gives."""
        keys = ", ".join(map(repr, list(self.pairs(run))[:12]))
        message = f"the dict has no key {key!r}; its keys are {keys}" if keys else ""
        if is_key(key) and not isinstance(key, Value):
            message = message or f"the dict is empty, and so has no key {key!r}"
            run.refuse_if_certain("index", message, "KeyError", "LookupError")
        return silenced()

    def store_subscript(self, run: Run, key: object, value: object) -> object:
        self.put(run, key, value)
        return None

    def contains(self, run: Run, item: object) -> object:
        options = options_of(self.lookup(run, item))
        absent = [option is MISSING for option in options]
        return Condition() if any(absent) and not all(absent) else not absent[0]

    def absorb(self, run: Run, other: object) -> None:
        """`self.update(other)`."""
        for entry in entries_of(run, other):
            if isinstance(entry, Many):
                key, value = cast(Items, sequences.item_of(run, entry))
                if is_key(key):
                    value = joining.join_all(run, [self.lookup(run, key), value])
            else:
                key, value = cast(Items, entry)
            self.put(run, key, value)

    def operate(self, run: Run, operator: str, other: object, reflected: bool) -> object:
        if operator != "or" or not isinstance(other, Dict) or reflected:
            return NotImplemented
        return Dict(run, self.pairs(run), self.rest(run)).update(run, operator, other)

    def update(self, run: Run, operator: str, other: object) -> object:
        if operator != "or":
            return NotImplemented
        self.absorb(run, other)
        return self

    def forget(self, run: Run) -> Items:
        held = (*self.pairs(run).values(), self.rest(run))
        run.heap.set(self, "<pairs>", {})
        run.heap.set(self, "<rest>", Opaque(why=_ESCAPED))
        return held

    def join_field(self, key: Hashable, a: object, b: object, joiner: joining.Joiner) -> object:
        if key == "<rest>" and MISSING in (a, b):
            return b if a is MISSING else a
        if key == "<rest>":
            return joiner.summarise([a, b])
        if not (isinstance(a, dict) and isinstance(b, dict)):
            return super().join_field(key, a, b, joiner)
        pairs = {own: joiner.join(a.get(own, MISSING), b.get(own, MISSING)) for own in a | b}
        return a if all(pairs[own] is a.get(own, MISSING) for own in pairs) else pairs

    def name_after(self, holder: Stored, key: object) -> None:
        for own, item in cast(dict[object, object], self.fields.get("<pairs>", {})).items():
            if isinstance(item, Value) and _is_shallow(key):
                item.name_after(holder, f"{key}[{own!r}]")


def sure(value: object) -> object:
    """The value of a variable or key, given that it exists."""
    options = [option for option in options_of(value) if option is not MISSING]
    if len(options) == len(options_of(value)):
        return value
    return OneOf(tuple(options)) if len(options) > 1 else options[0] if options else Opaque()


def entries_of(run: Run, value: object) -> Items:
    """The pairs that `dict(value)` would take."""
    if isinstance(value, Stored) and not isinstance(value, Opaque):
        contents = run.heap.get(value, "<contents>")
        value = value if contents is MISSING else contents
    if isinstance(value, Dict):
        return value.entries(run)
    unknown = sequences.unknown_items(run, (Opaque(), Opaque()))
    if not isinstance(value, tuple | List | Iterator | View):
        return unknown

    def as_pair(item: object) -> object:
        if isinstance(item, Many):
            return Many(as_pair(sequences.item_of(run, item)), item.count)
        parts = sequences.unpack(run, expressions.items_of(run, item), 2, None)
        return parts or (Opaque(), Opaque())

    return tuple(map(as_pair, expressions.items_of(run, value)))


class Set(Dict):
    """A set, as a dict whose keys are its items. Their order is not known."""

    __slots__ = ()
    type_names = ("builtins.set", "builtins.frozenset", "collections.abc.Iterable")
    is_modelled = False

    def add_all(self, run: Run, items: Items) -> None:
        for item in sequences.spelled_out(run, items):
            self.put(run, Opaque() if isinstance(item, Many) else item, True)

    def items(self, run: Run) -> Items:
        members = self.column(run, 0)
        if 1 < len(members) <= joining.MAX_OPTIONS and all(type(x) is str for x in members):
            return (Many(OneOf(members), len(members)),)
        return sequences.summarise(run, members)

    def subscript(self, run: Run, key: object) -> object:
        return NotImplemented

    def operate(self, run: Run, operator: str, other: object, reflected: bool) -> object:
        if operator not in ("or", "and", "sub", "xor"):
            return NotImplemented
        if isinstance(other, Set) and sequences.is_exact(self.entries(run) + other.entries(run)):
            members = getattr(set(self.pairs(run)), f"__{operator}__")(set(other.pairs(run)))
            return Set(run, dict.fromkeys(members, True))
        return Set(run, {}, True)

    def update(self, run: Run, operator: str, other: object) -> object:
        self.forget(run)
        return self


class Iterator(Stored):
    """What `iter`, `zip` or a generator gives. The field "<items>" holds what is still to come."""

    __slots__ = ("reads",)
    type_names: ClassVar[tuple[str, ...]] = (
        "collections.abc.Iterator",
        "collections.abc.Iterable",
    )

    def __init__(self, run: Run, items: Items | None) -> None:
        super().__init__(run.node)
        self.reads: Changes = {}
        """What a generator has read. If that changes, the later items may differ from these."""
        run.heap.set(self, ALIVE, True)
        if items is not None:
            run.heap.set(self, "<items>", items)

    def produce(self, run: Run) -> Items:
        return sequences.unknown_items(run)

    def remaining(self, run: Run) -> Items:
        items = run.heap.get(self, "<items>")
        if not isinstance(items, tuple):
            run.heap.set(self, "<items>", items := self.produce(run))
        if not still_holds(self.reads):
            return sequences.unknown_items(run, Opaque(why="its generator reads changing values"))
        return items

    def begin(self, run: Run) -> None:
        """Prepare for a reader that takes one item at a time.

        A generator's writes are then only partly done, so each place covers its earlier values.
        """
        heap, mark = run.heap, run.heap.mark()
        if heap.get(self, "<items>") is not MISSING:
            return
        self.remaining(run)
        joiner = joining.Joiner(run)
        for owner, key, old in heap.overwritten(mark):
            is_changed = owner.is_shared and not isinstance(owner, Iterator) and old is not MISSING
            if is_changed or owner.is_library_value:
                joiner.write(owner, key, old)
        self.reads = {where: where[0].fields.get(where[1], MISSING) for where in self.reads}

    def items(self, run: Run) -> Items:
        """A loop may stop early, so any of the items may remain after it."""
        items = self.remaining(run)
        run.heap.set(self, "<items>", _leftovers(run, items))
        return items

    def next(self, run: Run) -> object:
        """The next item, or `MISSING` if there is sure to be none."""
        self.begin(run)
        items = self.remaining(run)
        if not items:
            return MISSING
        first, rest = sequences.take_first(run, items)
        run.heap.set(self, "<items>", rest)
        return first

    def forget(self, run: Run) -> Items:
        items = run.heap.get(self, "<items>")
        run.heap.set(self, "<items>", sequences.unknown_items(run))
        return items if isinstance(items, tuple) else ()

    def join_field(self, key: Hashable, a: object, b: object, joiner: joining.Joiner) -> object:
        if isinstance(a, tuple) and isinstance(b, tuple):
            return joiner.join_items(a, b)
        return a if a is b else MISSING

    def describe(self, run: Run) -> str:
        return "iterator"


def _leftovers(run: Run, items: Items) -> Items:
    """Summarising several lists or layers would make the checker forget them."""
    holds_objects = any(isinstance(item, tuple | Stored) for item in items)
    is_plain = len(items) <= joining.MAX_OPTIONS // 2 or not holds_objects
    return sequences.some_of(run, items) if is_plain else sequences.unknown_items(run)


class View(Value):
    """Items that cannot be changed through this value: a `range`, or the keys of a dict."""

    __slots__ = ("_items", "name")
    type_names = ("collections.abc.Sequence", "collections.abc.Iterable")
    is_sequence = True

    def __init__(self, name: str, items: Items) -> None:
        self.name, self._items = name, items

    def items(self, run: Run) -> Items:
        return self._items

    def length(self, run: Run) -> Size:
        return sequences.length(self.items(run))

    def truth(self, run: Run) -> bool | Condition:
        return integers.compare(run, "gt", self.length(run), 0)

    def subscript(self, run: Run, key: object) -> object:
        found = subscript_items(run, self.items(run), key, self.name)
        return View(self.name, cast(Items, found)) if isinstance(key, Slice) else found

    def contains(self, run: Run, item: object) -> object:
        return comparisons.is_among(run, item, self.items(run))

    def forget(self, run: Run) -> Items:
        return self.items(run)

    def join(self, other: object, joiner: joining.Joiner) -> object:
        if not isinstance(other, View):
            return NotImplemented
        items = joiner.join_items(own := self.items(joiner.run), other.items(joiner.run))
        return self if items is own else View(self.name, items)

    def describe(self, run: Run) -> str:
        return self.name
