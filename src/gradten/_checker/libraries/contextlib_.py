"""`contextlib`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from gradten._checker import calls, functions, generators, trying
from gradten._checker.libraries import table
from gradten._checker.run import Run
from gradten._checker.values import Items, Keywords, Opaque, Value

Body = Callable[[object], None]


class Manager(Value):
    """A context manager, which also serves as a decorator. `around` runs a block within it."""

    def __init__(self, around: Callable[[Run, Body], None], held: Items = ()) -> None:
        self._around, self._held = around, held

    def manage(self, run: Run, body: Body) -> None:
        self._around(run, body)

    def call(self, run: Run, arguments: Items, keywords: Keywords) -> object:
        if len(arguments) != 1 or keywords:
            return NotImplemented
        return functions.Native(
            "contextlib.decorated", partial(self._call, arguments[0]), True, True
        )

    def _call(self, function: object, run: Run, /, *given: object, **named: object) -> object:
        results: list[object] = []
        self._around(run, lambda _: results.append(calls.call(run, function, given, named)))
        return results[-1] if results else Opaque()

    def forget(self, run: Run) -> Items:
        return self._held

    def attribute(self, run: Run, name: str) -> object:
        return functions.Method(Opaque(), self)


@table.model("contextlib.contextmanager")
def _context_manager(run: Run, function: object) -> object:
    def make(run: Run, /, *given: object, **named: object) -> object:
        generator = calls.call(run, function, given, named)
        if not isinstance(generator, generators.Generator):
            return generator
        return Manager(
            lambda run, body: generators.run_as_manager(run, generator, body), (generator,)
        )

    return functions.Native("contextlib.manager", make, True, True)


@table.model("contextlib.suppress")
def _suppress(run: Run, *exceptions: object) -> object:
    names = trying.caught_by(run, exceptions)
    return Manager(lambda run, body: trying.suppress(run, names, partial(body, None)))


@table.model("contextlib.nullcontext", "contextlib.closing", takes_options=True)
def _null_context(run: Run, value: object = None) -> object:
    return Manager(lambda run, body: body(value), (value,))


@table.model("contextlib.ExitStack")
def _exit_stack(run: Run) -> object:
    """The stack itself changes nothing. What it is given to enter is not followed."""
    return Manager(lambda run, body: body(Opaque()))
