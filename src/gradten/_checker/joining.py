"""Joining: finding one value, or one state of the heap, that stands for several."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from math import inf

from gradten._checker import escaping, integers, sequences
from gradten._checker.heap import ALIVE, MISSING, Location, Mark
from gradten._checker.integers import as_bound, interval
from gradten._checker.run import Outcome, Run
from gradten._checker.values import (
    Items,
    Many,
    OneOf,
    Opaque,
    Stored,
    Value,
    options_of,
    other_dtypes_of,
)
from gradten._spec import sizes
from gradten._spec.sizes import Poly, Size, Var, type_of, variable
from gradten._spec.spec import ANY_NAME, ANY_SHAPE, Axis, Dims, Group, Item

MAX_OPTIONS = 8
_KINDS = {bool: bool, int: int, Poly: int, float: float, complex: complex, str: str}


class Joiner:
    """Each method returns its first operand itself if that already covers the second.

    Where two ints differ, a new opaque variable stands for both. The same pair always gets the
    same variable, so sizes that were equal on each path are still equal. A joiner that `summarises`
    makes the item of a `Many`, whose ints are equal to nothing else.
    """

    def __init__(self, run: Run, summarises: bool = False) -> None:
        self.run = run
        self.summarises = summarises
        self.results: dict[tuple[object, object], object] = {}
        """What each pair of values has been joined to."""
        self.absorbs_from = inf
        """Objects from this serial number on are merged into others that have the same origin."""
        self.on_first_path: Mapping[Var, Size] = {}
        """What some variables are on the path that gives each first operand."""

    def join(self, a: object, b: object) -> object:
        if a is b:
            return a
        return reduce(self._add_option, options_of(b), a)

    def _add_option(self, whole: object, new: object) -> object:
        options = options_of(whole)
        for place, option in enumerate(options):
            merged = option if option is new else self._merge(option, new)
            if merged is option:
                return whole
            if merged is not NotImplemented:
                others = options[:place] + options[place + 1 :]
                return OneOf((*others[:place], merged, *others[place:])) if others else merged
        if len(options) < MAX_OPTIONS:
            return OneOf((*options, new))
        escaping.escape(self.run, (*options, new))
        return self._opaque(None, None, "it is one of too many values")

    def _merge(self, a: object, b: object) -> object:
        """One value for both, or `NotImplemented` if they are better kept as two options."""
        if isinstance(a, tuple) and isinstance(b, tuple):
            is_apart = len(a) != len(b) and sequences.is_exact(a) and sequences.is_exact(b)
            return NotImplemented if is_apart and self.keeps_options else self.join_items(a, b)
        if type_of(a) is type_of(b) and not isinstance(a, Value) and a == b:
            return a
        if _is_shared(a) or _is_shared(b):
            return self._absorb(a, b)
        if isinstance(a, Opaque) and (own := a.join(b, self)) is not NotImplemented:
            return own
        first, second = _kind(a), _kind(b)
        if first is int and second is int:
            return self._join_ints(a, b)
        if first is str and second is str and self.keeps_options and isinstance(a, str):
            return NotImplemented if isinstance(b, str) else self._opaque(a, str)
        if float in (first, second) and {first, second} <= {int, float}:
            return self._join_floats(a, b)
        if first and first is second:
            return self._opaque(a, first)
        for each in (a, b):
            if isinstance(each, Opaque) and each.kind is None and MISSING not in (a, b):
                return each if each.is_refused else self._opaque(a, None, each.why)
        return a.join(b, self) if isinstance(a, Value) else NotImplemented

    @property
    def keeps_options(self) -> bool:
        return not self.summarises

    def _opaque(self, old: object, kind: type | None, why: str | None = "") -> Opaque:
        if isinstance(old, Opaque) and old.kind is kind and (old.is_joined or self.summarises):
            return old if old.size is None or self.reuses_joined else old.another()
        joined = Opaque(kind, why=why)
        joined.is_joined = True
        if isinstance(old, Opaque) and old.kind is kind:
            joined.label, joined.is_harmless, joined.hushes = old.label, old.is_harmless, old.hushes
        return joined if self.reuses_joined or self.summarises else joined.another()

    @property
    def reuses_joined(self) -> bool:
        """Whether a value that an earlier join has made may stand for a new one too."""
        return False

    def _join_floats(self, a: object, b: object) -> object:
        others = other_dtypes_of(a) | other_dtypes_of(b)
        joined = self._opaque(a if getattr(a, "other_dtypes", None) == others else None, float)
        joined.other_dtypes = others
        return joined

    def _join_ints(self, a: object, b: object) -> object:
        if isinstance(a, Opaque) and a.bounds != (None, None):
            # A value with bounds covers only the values within them.
            a = a if a.bounds == getattr(b, "bounds", None) else Opaque(int)
        if self.summarises or isinstance(a, Opaque):
            return self._opaque(a, int)
        return self.join_sizes(integers.as_size(self.run, a), integers.as_size(self.run, b))

    def join_sizes(self, a: Size, b: Size) -> Size:
        if a == b:
            return a
        if a is None or b is None or self.summarises:
            return None
        if self.on_first_path and integers.substitute(b, self.on_first_path) == a:
            return b
        if (a, b) not in self.results:
            lows, highs = zip(interval(self.run, a), interval(self.run, b), strict=True)
            size = integers.some_int(self.run, as_bound(min(lows)), as_bound(max(highs)))
            self.results[a, b] = size
            self.run.state(joined_variables).update(sizes.variables(size))
        return integers.as_size(self.run, self.results[a, b])

    def join_shapes(self, a: Dims, b: Dims) -> Dims:
        if len(a) != len(b) or any(type(x) is not type(y) for x, y in zip(a, b, strict=True)):
            return ANY_SHAPE
        return tuple(self._join_dims(x, y) for x, y in zip(a, b, strict=True))

    def _join_dims(self, a: Item, b: Item) -> Item:
        if isinstance(a, Group) or isinstance(b, Group):
            assert isinstance(a, Group)
            assert isinstance(b, Group)
            return Group(a.var if a.var == b.var else None, a.nameless and b.nameless)
        # `heads * (width // heads)` is `width`, for the variables of a signature.
        is_exact = not (sizes.is_inexact(a.size) or sizes.is_inexact(b.size))
        is_same = is_exact and None not in (a.size, b.size) and sizes.agree(a.size, b.size)
        size = a.size if is_same else self.join_sizes(a.size, b.size)
        return Axis(a.name if a.name == b.name else ANY_NAME, size)

    def join_items(self, a: Items, b: Items) -> Items:
        if len(a) == len(b) and sequences.is_exact(a) and sequences.is_exact(b):
            joined = tuple(map(self.join, a, b))
            return a if all(x is y for x, y in zip(a, joined, strict=True)) else joined
        shared = 0
        while shared < min(len(a), len(b)) and a[shared] is b[shared]:
            shared += 1
        if shared == len(a) == len(b):
            return a
        if shared == len(a) and shared and type(a[-1]) is Many:
            shared -= 1
        old, new = a[shared:], b[shared:]
        first = old[0] if len(old) == 1 and type(old[0]) is Many and not old[0].index else None
        values = [
            (sequences.item_of(self.run, each) if each.index else each.item)
            if type(each) is Many
            else each
            for each in old + new
        ]
        item = self.summarise(values)
        lengths = sequences.length(old), sequences.length(new)
        count = None if lengths == (None, None) else self.join_sizes(*lengths)
        if count is None and lengths != (None, None):
            (low, high), (least, most) = (interval(self.run, each) for each in lengths)
            is_open = first and sizes.is_opaque(first.count) and low <= least and most <= high
            count = first.count if first and is_open else integers.some_int(self.run)
        if first and first.item is item and first.count == count:
            return a
        return (*a[:shared], Many(item, count))

    def summarise(self, values: Iterable[object]) -> object:
        outer, results, self.summarises, self.results = self.summarises, self.results, True, {}
        try:
            return reduce(self.join, values)
        finally:
            self.summarises, self.results = outer, results

    def _absorb(self, a: object, b: object) -> object:
        """Let `a` stand for `b` too, if the same line has made both of them."""
        if not (isinstance(a, Stored) and isinstance(b, Stored) and type(a) is type(b)):
            return NotImplemented
        if a.origin is None or a.origin != b.origin or min(a.born, b.born) < self.absorbs_from:
            return NotImplemented
        if (a, b) not in self.results:
            self.results[a, b] = a
            if self.summarises or self.absorbs_from == 0:
                a.stand_for(self.run, (b,) if self.absorbs_from == 0 else ())
            outer, self.summarises = self.summarises, True
            for key in {**a.fields, **b.fields}:
                self.write(a, key, b.fields.get(key, MISSING))
            self.summarises = outer
        return a

    def write(self, owner: Stored, key: object, new: object) -> None:
        """Let a field cover `new` as well as what it holds."""
        old = owner.fields.get(key, MISSING)
        if old is not new:
            self.run.heap.set(owner, key, owner.join_field(key, old, new, self))


class Widener(Joiner):
    """Joins the state at the head of a loop with the state after one more round.

    An int that changes gets a variable. If the int grows by the same amount in every round, its
    value after any number of rounds is known.
    """

    def __init__(self, run: Run, start: Mark) -> None:
        super().__init__(run)
        self.absorbs_from = start.serial
        self.widened: dict[Location, None] = {}
        self._growth: dict[Var, tuple[Size, Size]] = {}
        """For each of the loop's variables, its first value and what a round adds to it."""
        self._successors: dict[Var, Size] = {}

    @property
    def keeps_options(self) -> bool:
        return False

    @property
    def reuses_joined(self) -> bool:
        return True

    def widen(self, mark: Mark) -> list[Location]:
        """Return to `mark`, but cover the present state too. The result lists what has changed."""
        heap = self.run.heap
        changes = heap.changes(mark)
        self.run.steps += len(changes) // 2
        heap.undo(mark)
        heap.apply({where: new for where, new in changes.items() if where[0].born > mark.serial})
        self.results, self._successors, before = {}, {}, heap.mark()
        for (owner, key), new in changes.items():
            if owner.born < mark.serial:
                self.write(owner, key, new)
        changed = [where for where in heap.changes(before) if where[0].born < mark.serial]
        self.widened |= dict.fromkeys(changed)
        return changed

    def join_sizes(self, a: Size, b: Size) -> Size:
        if a == b or a is None or b is None or self.summarises:
            return super().join_sizes(a, b)
        run, step = self.run, sizes.subtract(b, a)
        var = sizes.as_variable(a)
        if var and var in self._growth and self._successors.setdefault(var, b) == b:
            (low, _), (least, _) = interval(run, a), interval(run, b)
            if least >= low:
                return a
        if (a, b) not in self.results:
            lows = interval(run, a)[0], interval(run, b)[0]
            # Ints that began alike share a variable, and get their own once they part.
            growth = self._growth.get(var, (a, step)) if var else (a, step)
            is_steady = growth[1] == step
            is_rising = lows[1] >= lows[0] and is_steady
            low = lows[0] if is_rising else 0 if min(lows) >= 0 and not var else -inf
            new = integers.opaque_variable(run, as_bound(low))
            self._growth[new] = growth if is_steady else (None, None)
            self.results[a, b] = variable(new)
            run.state(joined_variables).add(new)
        return integers.as_size(run, self.results[a, b])

    def extrapolate(self, rounds: Size) -> None:
        """Give each steadily growing int the value that it has after this many more rounds."""
        values = {
            var: sizes.add(first, sizes.multiply(step, rounds))
            for var, (first, step) in self._growth.items()
            if step is not None
            and self._growth.keys().isdisjoint(sizes.variables(step))
            and sizes.subtract(self._successors.get(var), variable(var)) == step
        }
        values = {var: size for var, size in values.items() if size is not None}
        for owner, key in self.widened if values else ():
            value = sequences.substitute(self.run, owner.fields.get(key, MISSING), values)
            self.run.heap.set(owner, key, value)


def joined_variables(run: Run) -> set[Var]:
    """The variables that stand for different sizes on different paths, or in different rounds."""
    return set()


def _kind(value: object) -> type | None:
    return value.kind if isinstance(value, Opaque) else _KINDS.get(type_of(value))


def _is_shared(value: object) -> bool:
    return isinstance(value, Stored) and value.is_shared


def join_all(run: Run, values: Sequence[object], summarises: bool = False) -> object:
    joiner = Joiner(run, summarises)
    if len(values) > MAX_OPTIONS:
        joiner.absorbs_from = 0
        if all(isinstance(value, int | Poly) and type(value) is not bool for value in values):
            bounds = [
                bound for each in values for bound in interval(run, integers.as_size(run, each))
            ]
            if not summarises or min(bounds) == max(bounds):
                return integers.some_int(run, as_bound(min(bounds)), as_bound(max(bounds)))
    return reduce(joiner.join, values)


def merge(
    run: Run,
    mark: Mark,
    outcomes: Sequence[Outcome],
    on_first_path: Mapping[Var, Size] | None = None,
) -> object:
    """Continue from what some paths that began at `mark` have in common, and give their value."""
    heap = run.heap
    run.steps += sum(len(outcome.changes) for outcome in outcomes) // 4
    heap.undo(mark)
    if len(outcomes) == 1:
        heap.apply(outcomes[0].changes)
        return outcomes[0].value
    contested: list[tuple[Location, list[object]]] = []
    for where in dict.fromkeys(where for outcome in outcomes for where in outcome.changes):
        owner, key = where
        paths = outcomes
        if owner.born > mark.serial:
            paths = [each for each in outcomes if (owner, ALIVE) in each.changes] or outcomes
        old = owner.fields.get(key, MISSING)
        values = [each.changes.get(where, old) for each in paths]
        if all(value is values[0] for value in values):
            heap.set(owner, key, values[0])
        else:
            contested.append((where, values))
    # Joining may read the objects that the paths have made, so those are written first.
    joiner = Joiner(run)
    joiner.on_first_path = on_first_path or {}
    for (owner, key), (joined, *others) in contested:
        for other in others:
            joined = owner.join_field(key, joined, other, joiner)
        heap.set(owner, key, joined)
    return reduce(joiner.join, [outcome.value for outcome in outcomes])
