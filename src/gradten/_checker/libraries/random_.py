"""`random`. Each function is also a method of `random.Random`."""

from __future__ import annotations

from gradten._checker import containers, escaping, integers, sequences
from gradten._checker.expressions import items_of
from gradten._checker.libraries import table
from gradten._checker.run import Run
from gradten._checker.values import Items, Opaque, Value
from gradten._spec import sizes


class _Random(Value):
    type_names = ("random.Random",)

    def attribute(self, run: Run, name: str) -> object:
        return table.member(run, "random", name)

    def join(self, other: object, joiner: object) -> object:
        return self if isinstance(other, _Random) else NotImplemented


_RANDOM = _Random()
table.model("random.Random", "random.SystemRandom")(lambda run, x=None: _RANDOM)

_FLOATS = (
    "random uniform gauss normalvariate lognormvariate expovariate betavariate gammavariate "
    "triangular paretovariate vonmisesvariate weibullvariate"
)
table.model(*(f"random.{name}" for name in _FLOATS.split()), takes_options=True)(
    lambda run, *_, **__: Opaque(float)
)
table.model("random.getrandbits")(lambda run, k: integers.some_int(run))


@table.model("random.randint")
def _randint(run: Run, a: object, b: object) -> object:
    return integers.some_int(run, integers.as_size(run, a), integers.as_size(run, b))


@table.model("random.randrange")
def _randrange(run: Run, start: object, stop: object = None, step: object = 1) -> object:
    low, end = (0, start) if stop is None else (start, stop)
    if not integers.at_most(run, 1, integers.as_size(run, step)):
        return integers.some_int(run, None)
    return _randint(run, low, sizes.subtract(integers.as_size(run, end), 1))


@table.model("random.choice")
def _choice(run: Run, seq: object) -> object:
    return sequences.any_item(run, items_of(run, seq))


@table.model("random.sample")
def _sample(run: Run, population: object, k: object, counts: object = None) -> object:
    items = items_of(run, population)
    length = sequences.length(items)
    if counts is None and isinstance(length, int) and isinstance(k, int) and k > length:
        message = f"a sample of {k} is larger than its population of {length}"
        run.refuse_if_certain("arg-type", message, "ValueError")
    return _draw(run, items, k)


def _draw(run: Run, items: Items, k: object) -> object:
    count = integers.known_or_some(run, integers.as_size(run, k))
    drawn = sequences.summarise(run, items or (Opaque(),), count)
    return containers.List(run, drawn if count != 0 else ())


@table.model("random.choices")
def _choices(
    run: Run, population: object, weights: object = None, cum_weights: object = None, k: object = 1
) -> object:
    return _draw(run, items_of(run, population), k)


@table.model("random.shuffle")
def shuffle(run: Run, x: object) -> None:
    if not isinstance(x, containers.List):
        escaping.escape(run, x)
    elif sequences.length(items := x.get(run)) != 1:
        x.set(run, sequences.summarise(run, items))
