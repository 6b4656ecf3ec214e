"""`tqdm`. A progress bar gives the items of what it wraps."""

from __future__ import annotations

from collections.abc import Callable

from gradten._checker import calls, expressions, functions, integers, joining, sequences
from gradten._checker.libraries import table
from gradten._checker.run import Run
from gradten._checker.values import Condition, Items, Opaque, Value
from gradten._spec.sizes import Size

_HOMES = ("tqdm", "tqdm.auto", "tqdm.autonotebook", "tqdm.notebook", "tqdm.std", "tqdm.rich")
_DISPLAYING = ("update", "close", "clear", "refresh", "reset", "write", "display", "unpause")
_DISPLAY = functions.Native("tqdm.display", lambda run, /, *_, **__: Opaque(), True, True)


class _Bar(Value):
    type_names = ("tqdm.tqdm", "collections.abc.Iterable")

    def __init__(self, iterable: object) -> None:
        self.iterable = iterable

    def attribute(self, run: Run, name: str) -> object:
        if name in _DISPLAYING or name.startswith("set_"):
            return _DISPLAY
        return self.iterable if name == "iterable" else Opaque()

    def store_attribute(self, run: Run, name: str, value: object) -> object:
        return None

    def items(self, run: Run) -> Items | None:
        return None if self.iterable is None else expressions.items_of(run, self.iterable)

    def length(self, run: Run) -> Size:
        if isinstance(self.iterable, tuple):
            return sequences.length(self.iterable)
        size = self.iterable.length(run) if isinstance(self.iterable, Value) else None
        return integers.known_or_some(run, size)

    def truth(self, run: Run) -> Condition:
        return Condition()

    def manage(self, run: Run, body: Callable[[object], None]) -> None:
        body(self)

    def forget(self, run: Run) -> Items:
        return (self.iterable,)

    def join(self, other: object, joiner: joining.Joiner) -> object:
        if not isinstance(other, _Bar):
            return NotImplemented
        iterable = joiner.join(self.iterable, other.iterable)
        return self if iterable is self.iterable else _Bar(iterable)


@table.model(*(f"{home}.tqdm" for home in _HOMES), takes_options=True, takes_unknowns=True)
def _tqdm(run: Run, iterable: object = None, *_: object, **__: object) -> object:
    return _Bar(iterable) if sequences.is_exact((iterable,)) else NotImplemented


@table.model(*(f"{home}.trange" for home in _HOMES), takes_options=True, takes_unknowns=True)
def _trange(run: Run, /, *bounds: object, **_: object) -> object:
    return _Bar(calls.call(run, table.lookup(run, "builtins.range"), bounds))
