"""Loops. A short loop is followed round by round, and a long one is summarised.

Of a long loop, the first two rounds are followed exactly. The rounds after those are followed as
one, until the state at the head of the loop stops changing. If the number of rounds is known, the
last round is then followed exactly too, since that is where an index runs over.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable

from gradten._checker import conditions, escaping, integers, iterated, paths, sequences, statements
from gradten._checker.heap import MISSING, Location, Mark
from gradten._checker.joining import Widener
from gradten._checker.run import Exit, Guard, Run, Stop
from gradten._checker.sources import body_of
from gradten._checker.values import Items, Many, Opaque
from gradten._spec import sizes
from gradten._spec.sizes import Size

CHEAP_STEPS = 1500
"""A loop is followed round by round if its remaining rounds cost at most this many steps."""

_LISTED_STEPS = 30_000
"""The same for a loop over items that are listed one by one, and for a loop in a constructor."""

_MAX_BUILT_ROUNDS = 64
_MAX_WIDENINGS = 4
_UNSETTLED = "it keeps changing in a loop"


def for_each(run: Run, items: Items, body: Callable[[object], None]) -> None:
    """Call `body` for each item, as a loop without `break` would."""
    start = run.steps
    for place, item in enumerate(items):
        is_dear = run.steps - start > _LISTED_STEPS or run.is_spent
        if is_dear and len(items) - place > 2:
            for_each(run, sequences.summarise(run, items[place:]), body)
            return
        if type(item) is Many:
            _run_many(run, item, body)
        else:
            body(item)


def run_for(run: Run, node: ast.For | ast.AsyncFor) -> None:
    source = iterated.Iterated(run, node.iter)
    after, end = paths.new_exit(run), paths.new_exit(run)

    def body(item: object) -> None:
        if source.is_miscounted():
            paths.may_leave(run, end)
        statements.assign(run, node.target, source.take(item))
        _run_body(run, node, after)

    def rounds() -> None:
        for_each(run, source.items, body)
        if source.is_miscounted():
            for_each(run, sequences.unknown_items(run), body)

    def whole() -> None:
        paths.until(run, end, rounds)
        statements.run_block(run, node.orelse)

    paths.until(run, after, whole)
    _forget_if_spent(run, node)


def run_while(run: Run, node: ast.While) -> None:
    after, end = paths.new_exit(run), paths.new_exit(run)

    def one_round(position: Size) -> None:
        condition = conditions.test(run, node.test)
        paths.either(run, condition, lambda: None, lambda: paths.leave(run, end))
        _run_body(run, node, after)

    def rounds() -> None:
        start = run.steps
        while run.steps - start < CHEAP_STEPS and not (end.outcomes or after.outcomes):
            if isinstance(node.test, ast.Constant) or run.is_spent:
                break
            one_round(None)
        # A generator that never ends is read only as far as its user needs.
        if _summarise(run, one_round, None) and (end.outcomes or not run.frame.on_yield):
            raise Stop

    def whole() -> None:
        paths.until(run, end, rounds)
        statements.run_block(run, node.orelse)

    paths.until(run, after, whole)
    _forget_if_spent(run, node)


def _run_body(run: Run, node: ast.For | ast.AsyncFor | ast.While, after: Exit) -> None:
    frame, next_round = run.frame, paths.new_exit(run)
    frame.loops.append((after, next_round))
    try:
        paths.until(run, next_round, lambda: statements.run_block(run, node.body))
    finally:
        frame.loops.pop()


def _run_many(run: Run, many: Many, body: Callable[[object], None]) -> None:
    end = paths.new_exit(run)

    def one_round(position: Size) -> None:
        body(sequences.item_of(run, many, position))

    def rounds() -> None:
        least, most = integers.interval(run, many.count)
        # A size of a signature is taken to be at least 1.
        if least < 1 and sizes.is_opaque(many.count):
            paths.may_leave(run, end)
            end.on_first_path, _ = integers.solve([(many.count, 0)])
        if most == 1:
            one_round(0)
        elif most > 1:
            _summarise(run, one_round, many.count, is_indexed=bool(many.index))

    paths.until(run, end, rounds)


def _summarise(
    run: Run, one_round: Callable[[Size], None], count: Size, is_indexed: bool = False
) -> bool:
    """Run `count` rounds, or with `None` any number. The result is false if that was given up."""
    start, steps = run.heap.mark(), run.steps
    if run.is_spent:
        _give_up(run, one_round, start)
        return False
    one_round(0)
    if isinstance(count, int) and _is_cheap(run, count - 1, run.steps - steps):
        for position in range(1, count):
            if run.is_spent:
                _give_up(run, one_round, start)
                return False
            one_round(position)
        return True
    has_last = is_indexed and isinstance(count, int)
    is_sure = count is None or integers.at_most(run, 2, count)
    widener = Widener(run, start)
    with run.guarded(Guard.CERTAIN if is_sure else Guard.UNDECIDED):
        mark = run.heap.mark()
        if not _completes(run, one_round, 1, mark):
            if is_sure:
                raise Stop
            return True
        widener.widen(mark)
    last = sizes.subtract(count, 2 if has_last else 1)
    with run.guarded(Guard.UNDECIDED):
        is_settled = _settle(run, widener, one_round, last)
    if is_settled and count is not None:
        widener.extrapolate(last)
    if has_last:
        one_round(sizes.subtract(count, 1))
    return is_settled


def _is_cheap(run: Run, rounds: int, cost: int) -> bool:
    if rounds <= 3 or rounds * max(cost, 1) <= CHEAP_STEPS:
        return True
    builds = any(frame.function and frame.function.is_constructor for frame in run.frame.stack())
    return builds and rounds < _MAX_BUILT_ROUNDS and rounds * cost <= _LISTED_STEPS


def _completes(run: Run, one_round: Callable[[Size], None], position: Size, mark: Mark) -> bool:
    """Whether some path reaches the end of a round. If none does, the round is undone."""
    try:
        one_round(position)
    except Stop:
        run.heap.undo(mark)
        return False
    return True


def _settle(run: Run, widener: Widener, one_round: Callable[[Size], None], last: Size) -> bool:
    """Repeat a round of any position until the state stops changing, and say if it did."""
    for attempt in range(_MAX_WIDENINGS + 1):
        mark, reported = run.heap.mark(), len(run.problems)
        if not _completes(run, one_round, integers.some_int(run, 2, last, "i"), mark):
            return False
        changed = widener.widen(mark)
        if not changed:
            return attempt < _MAX_WIDENINGS
        # The round began in a state that did not yet stand for all rounds.
        del run.problems[reported:]
        if attempt >= _MAX_WIDENINGS - 1 or run.is_spent:
            _forget(run, changed, _UNSETTLED)
        if run.is_spent:
            break
    return False


def _give_up(run: Run, one_round: Callable[[Size], None], start: Mark) -> None:
    """Forget all that one round changes."""
    mark = run.heap.mark()
    with run.quietly():
        if _completes(run, one_round, integers.some_int(run), mark):
            _forget(run, Widener(run, start).widen(mark), None)


def _forget(run: Run, locations: Iterable[Location], why: str | None) -> None:
    for owner, key in locations:
        escaping.escape(run, owner.fields.get(key, MISSING))
        if isinstance(key, str) and not key.startswith("<") and owner.is_shared:
            run.heap.set(owner, key, Opaque(why=why))
        else:
            escaping.escape(run, owner)


def _forget_if_spent(run: Run, node: ast.stmt) -> None:
    """A later round might assign a variable that the one round which was followed did not."""
    for name in body_of(node).bindings if run.is_spent else ():
        run.frame.scope.store(run, name, Opaque(why=None))
