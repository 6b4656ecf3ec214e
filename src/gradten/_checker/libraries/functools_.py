"""`functools`."""

from __future__ import annotations

from gradten._checker import calls, containers, expressions, functions, loops, sequences
from gradten._checker.heap import MISSING
from gradten._checker.libraries import table
from gradten._checker.run import Run
from gradten._checker.values import Items, Keywords, Opaque, Value


class Partial(Value):
    type_names = ("functools.partial", "collections.abc.Callable")

    def __init__(self, function: object, arguments: Items, keywords: Keywords) -> None:
        self.function, self.arguments, self.keywords = function, arguments, keywords

    def call(self, run: Run, arguments: Items, keywords: Keywords) -> object:
        return calls.call(run, self.function, self.arguments + arguments, self.keywords | keywords)

    def attribute(self, run: Run, name: str) -> object:
        return self.function if name == "func" else Opaque()

    def forget(self, run: Run) -> Items:
        return self.function, *self.arguments, *self.keywords.values()


@table.model("functools.partial", takes_options=True, takes_unknowns=True)
def _partial(run: Run, function: object, /, *given: object, **named: object) -> object:
    return Partial(function, given, named)


def _unchanged(run: Run, function: object, *_: object) -> object:
    return function


table.model("functools.update_wrapper", "functools.total_ordering")(_unchanged)


@table.model("functools.wraps")
def _wraps(run: Run, wrapped: object, **_: object) -> object:
    return functions.Native("functools.update_wrapper", _unchanged)


@table.model("functools.cache", "functools.lru_cache")
def _cache(run: Run, maxsize: object = None, typed: object = False) -> object:
    if isinstance(maxsize, functions.Function | functions.Native):
        return _mark_cached(run, maxsize)
    return functions.Native("functools.cache", _mark_cached)


def _mark_cached(run: Run, function: object) -> object:
    if isinstance(function, functions.Function):
        function.is_cached = True
    return function


@table.model("functools.cached_property")
def _cached_property(run: Run, function: object) -> object:
    return functions.Descriptor("cached_property", function)


@table.model("functools.reduce")
def reduce(run: Run, function: object, values: object, initial: object = MISSING) -> object:
    items = expressions.items_of(run, values)
    if initial is MISSING:
        initial, items = sequences.take_first(run, items) if items else (Opaque(), ())
    total = containers.List(run, (initial,))

    def step(item: object) -> None:
        total.set(run, (calls.call(run, function, (total.get(run)[0], item)),))

    loops.for_each(run, items, step)
    return sequences.at(run, total.get(run), 0)
