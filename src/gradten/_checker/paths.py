"""Following several paths: both sides of a condition, early exits, and values with options."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from gradten._checker import escaping, joining
from gradten._checker.heap import MISSING
from gradten._checker.run import Exit, Guard, Outcome, Problem, Run, Stop
from gradten._checker.values import Condition, OneOf, Opaque, one_of

Path = Callable[[], object]


def branch(run: Run, paths: Iterable[Path], guard: Guard = Guard.UNDECIDED) -> object:
    """Run each path from the present state, then go on from what they have in common."""
    heap, frame, node, outer = run.heap, run.frame, run.node, run.guard
    mark, outcomes = heap.mark(), []
    frame.branches += 1
    run.steps += 4
    try:
        for path in paths:
            run.guard = max(outer, guard)
            try:
                value = path()
                outcomes.append(Outcome(heap.changes(mark), value))
            except Stop:
                pass
            heap.undo(mark)
            run.node = node
    finally:
        frame.branches -= 1
        run.guard = outer
    if not outcomes:
        raise Stop
    return joining.merge(run, mark, outcomes)


def assume(run: Run, condition: Condition, holds: bool) -> None:
    for owner, key, value in condition.if_true if holds else condition.if_false:
        run.heap.set(owner, key, value)


def guard_of(condition: Condition) -> Guard:
    return Guard.HUSHED if condition.hushes else Guard.UNDECIDED


def either(run: Run, condition: bool | Condition, then: Path, otherwise: Path) -> object:
    if isinstance(condition, bool):
        return then() if condition else otherwise()

    def side(holds: bool, path: Path) -> object:
        assume(run, condition, holds)
        return path()

    sides = partial(side, True, then), partial(side, False, otherwise)
    return branch(run, sides, guard_of(condition))


def narrowed(run: Run, value: object) -> object:
    """What is left of a value's options after the conditions on this path."""
    while type(value) is OneOf and (rest := run.heap.get(value, "narrowed")) is not MISSING:
        value = rest
    return value


def present(run: Run, value: object) -> object:
    """Without the option `None`, for a use that `None` would not survive."""
    if type(value) is OneOf and isinstance(value := narrowed(run, value), OneOf):
        options = tuple(each for each in value.options if each is not None and each is not MISSING)
        if len(options) < len(value.options):
            return one_of(options) if options else None
    return value


def for_each_option(run: Run, value: object, use: Callable[[object], object]) -> object:
    """Use each option of a value. The use is refused only if it is refused for every option.

    The option is often decided by a condition that the checker could not follow, and the code that
    uses it is then right for the one option that it really gets.
    """
    if not isinstance(value := narrowed(run, value), OneOf):
        return use(value)
    if run.is_spent:
        escaping.escape(run, value)
        return use(Opaque(why=None))
    depth = sum(1 for frame in run.frame.stack() if frame.call)
    refusals: list[list[Problem]] = []

    def attempt(option: object) -> object:
        start = len(run.problems)
        run.heap.set(value, "narrowed", option)
        try:
            with run.in_mode("option", True):
                result = use(option)
        finally:
            found = run.problems[start:]
            errors = [p for p in found if not p.is_caught and p.code != "tensor-unchecked"]
            if errors:
                del run.problems[start:]
                refusals.append(found)
        is_last_hope = len(refusals) == len(options)
        if any(len(problem.calls) == depth for problem in errors) and not is_last_hope:
            raise Stop
        return result

    options = [option for option in value.options if option is not MISSING]
    try:
        return branch(run, [partial(attempt, option) for option in options], run.guard)
    finally:
        if len(refusals) == len(options):
            run.problems += refusals[0]
        elif run.strict and refusals:
            run.problems += [replace(problem, is_sure=False) for problem in refusals[0]]


def new_exit(run: Run) -> Exit:
    return Exit(run.heap.mark(), cleanups=len(run.frame.cleanups))


def until(run: Run, exit: Exit, body: Path) -> object:
    """Run `body`, then go on from what its end and the early exits to `exit` have in common."""
    run.exits.append(exit)
    try:
        value = body()
        if not exit.outcomes:
            return value
        exit.outcomes.append(Outcome(run.heap.changes(exit.mark), value))
    except Stop:
        if not exit.outcomes:
            raise
    finally:
        run.exits.pop()
    return joining.merge(run, exit.mark, exit.outcomes, exit.on_first_path)


def may_leave(run: Run, exit: Exit, value: object = None) -> None:
    """Note that the path may go to `exit` from here."""
    exit.outcomes.append(Outcome(run.heap.changes(exit.mark), value))
    exit.guard = max(run.present_guard(), Guard.UNDECIDED)


def leave(run: Run, exit: Exit, value: object = None) -> None:
    """Go to `exit`, as `return`, `break` and `continue` do."""
    frame, cleanups = run.frame, run.frame.cleanups
    try:
        for place in reversed(range(exit.cleanups, len(cleanups))):
            frame.cleanups = cleanups[:place]
            cleanups[place]()
    finally:
        frame.cleanups = cleanups
    may_leave(run, exit, value)
    raise Stop
