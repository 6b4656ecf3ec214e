"""Generator functions, and coroutines.

A generator runs to its end when its first item is needed, and what it yields becomes a sequence.
A generator under `contextlib.contextmanager` instead runs the `with` block at its `yield`.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace

from gradten._checker import (
    calls,
    containers,
    contracts,
    expressions,
    functions,
    integers,
    joining,
    sequences,
)
from gradten._checker.heap import MISSING, Changes
from gradten._checker.run import Catcher, Outcome, Run, Stop
from gradten._checker.values import Items, Stored, Value


class Generator(containers.Iterator):
    """The result of calling a generator function."""

    type_names = ("collections.abc.Generator", *containers.Iterator.type_names)

    def __init__(
        self,
        run: Run,
        function: functions.Function,
        bound: functions.Bound,
        entry: contracts.signatures.Entry,
    ) -> None:
        super().__init__(run, None)
        self._function, self._bound, self._entry, self._call = function, bound, entry, run.site

    def drive(self, run: Run, on_yield: Callable[[object], None]) -> None:
        frame = calls.new_frame(run, self._function, self._bound, self._entry)
        frame.call, frame.on_yield = self._call, on_yield
        calls.run_body(run, frame)

    def produce(self, run: Run) -> Items:
        if run.is_spent or any(frame.function is self._function for frame in run.frame.stack()):
            calls.call_unknown(run, (self,), {})
            return sequences.unknown_items(run)
        yielded = containers.List(run, ())
        shown: list[tuple[Stored, dict[Hashable, object]]] = []

        def on_yield(value: object) -> None:
            yielded.append(run, value)
            parts = (x for x in sequences.leaves(value) if isinstance(x, containers.Changeable))
            shown.extend((part, dict(part.fields)) for part in parts)

        def fill() -> containers.List:
            self.drive(run, on_yield)
            # The generator may refill an object that it has yielded, after the reader has seen it.
            joiner = joining.Joiner(run)
            for part, fields in shown:
                for key in [key for key in fields if key in part.fields]:
                    joiner.write(part, key, fields[key])
            return yielded

        return _run_to_end(run, self, fill)

    def forget(self, run: Run) -> Items:
        given = [tuple(v.values()) if isinstance(v, dict) else v for v in self._bound.values()]
        is_started = run.heap.get(self, "<items>") is not MISSING
        return (*super().forget(run), *(() if is_started else (self._function, *given)))


class Postponed(containers.Iterator):
    """A generator expression, which reads its variables only once an item is needed."""

    def __init__(self, run: Run, node: ast.GeneratorExp, first: object) -> None:
        super().__init__(run, None)
        self._node, self._first, self._frame = node, first, run.frame
        self._scope, self._is_running = run.frame.scope.capture(), False

    def produce(self, run: Run) -> Items:
        if self._is_running:
            return sequences.unknown_items(run)
        reader, node = run.frame, run.node
        caller = reader.caller if reader is self._frame else reader
        run.frame = replace(self._frame, scope=self._scope, caller=caller)
        self._is_running = True
        try:
            return _run_to_end(
                run, self, lambda: expressions.comprehend(run, self._node, self._first)
            )
        finally:
            run.frame, run.node, self._is_running = reader, node, False

    def forget(self, run: Run) -> Items:
        self.remaining(run)
        return super().forget(run)


def _run_to_end(run: Run, own: containers.Iterator, fill: Callable[[], containers.List]) -> Items:
    """The items that `fill` gives. The reader may stop before an item that raises."""
    mark, catchers = run.heap.mark(), run.catchers
    run.catchers = [Catcher(mark, each.names) for each in catchers]
    try:
        with run.heap.noting_reads() as reads:
            made = fill()
    except Stop:
        raised = [outcome for each in run.catchers for outcome in each.outcomes]
        joining.merge(run, mark, [Outcome({}), *raised])
        return sequences.unknown_items(run)
    finally:
        run.catchers = catchers
    own.reads = {where: where[0].fields.get(where[1], MISSING) for where in reads}
    return made.get(run)


class Coroutine(Value):
    """The result of calling an `async` function. The function is followed at once."""

    def __init__(self, result: object) -> None:
        self.result = result

    def forget(self, run: Run) -> Items:
        return (self.result,)


def run_as_manager(run: Run, generator: Generator, body: Callable[[object], None]) -> None:
    """Run a `with` block at the generator's `yield`."""
    frame, has_left, heap = run.frame, False, run.heap
    resumed = heap.mark()
    at_end: Changes = {}

    def on_yield(value: object) -> None:
        nonlocal has_left, resumed, at_end
        inner, run.frame = run.frame, frame
        try:
            body(value)
        except Stop:
            has_left = True
        finally:
            run.frame = inner
        at_end, resumed = heap.changes(start), heap.mark()

    pending = {exit: len(exit.outcomes) for exit in run.exits}
    start = heap.mark()
    with suppress(Stop):
        generator.drive(run, on_yield)
    # A `return` within the block has left before the generator could put things back.
    restored = {(owner, key) for owner, key, _ in heap.overwritten(resumed) if owner.is_shared}
    for exit, count in pending.items():
        for outcome in exit.outcomes[count:]:
            for where in restored:
                value = where[0].fields.get(where[1], MISSING)
                # What the generator does from another state than the block's end is not known.
                is_alike = outcome.changes.get(where, MISSING) is at_end.get(where, MISSING)
                if is_alike or not integers.is_int(value):
                    outcome.changes[where] = value
                else:
                    outcome.changes[where] = integers.some_int(run, None)
    if has_left:
        raise Stop
