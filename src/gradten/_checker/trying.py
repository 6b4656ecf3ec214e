"""`try`, `raise` and `assert`."""

from __future__ import annotations

import ast
import builtins
import contextlib
from collections.abc import Callable, Hashable
from functools import partial
from typing import NoReturn

from gradten import errors
from gradten._checker import classes, conditions, expressions, joining, opaques, paths, statements
from gradten._checker.heap import MISSING, Changes, Location
from gradten._checker.run import Catcher, Guard, Outcome, Run, Stop
from gradten._checker.values import Opaque, Stored

_EVERYTHING = {"Exception", "BaseException"}
# A program raises these to stop on purpose.
_DELIBERATE = {"SystemExit", "KeyboardInterrupt", "StopIteration", "GeneratorExit", "ImportError"}


def class_names(kind: type[BaseException]) -> tuple[str, ...]:
    return tuple(base.__name__ for base in kind.__mro__[:-1])


def _names_of(run: Run, value: object) -> tuple[str, ...] | None:
    """The names of an exception's class and of its bases, or `None` if they are not known."""
    cls = value.cls if isinstance(value, classes.Instance) else value
    if isinstance(cls, classes.Class):
        inherited = [_names_of(run, base) or () for own in cls.mro for base in own.unknown_bases]
        return (*(own.name for own in cls.mro), *(name for each in inherited for name in each))
    library, _, name = (opaques.name_of(run, cls) or "").rpartition(".")
    home = {"builtins": builtins, "gradten": errors, "gradten.errors": errors}.get(library)
    kind = getattr(home, name, None)
    return class_names(kind) if isinstance(kind, type) and issubclass(kind, BaseException) else None


def caught_by(run: Run, value: object) -> frozenset[str] | None:
    """The names that `except value` stops, or `None` if it may stop every exception."""
    caught: set[str] = set()
    for each in value if isinstance(value, tuple) else (value,):
        names = _names_of(run, each)
        if names is None and not opaques.name_of(run, each):
            return None
        caught.update(names[:1] if names else ())
    return None if caught & _EVERYTHING else frozenset(caught)


def _passes_on(handler: ast.ExceptHandler) -> bool:
    """Whether a handler ends by raising or exiting, so that a mistake still stops the program."""
    last = handler.body[-1]
    if isinstance(last, ast.Expr) and isinstance(last.value, ast.Call):
        return ast.unparse(last.value.func) in ("sys.exit", "exit")
    return isinstance(last, ast.Raise)


def run_try(run: Run, node: ast.Try | ast.TryStar) -> None:
    body = partial(statements.run_block, run, node.body)
    if node.handlers:
        body = partial(_run_with_handlers, run, node)
    if node.finalbody:
        protect(run, body, partial(statements.run_block, run, node.finalbody))
    else:
        body()


def protect(run: Run, body: Callable[[], object], cleanup: Callable[[], object]) -> None:
    """Run `body`, and then `cleanup` on each path that leaves it, as `finally` does."""
    frame, mark = run.frame, run.heap.mark()
    earlier = [(catcher, len(catcher.outcomes)) for catcher in run.catchers]
    frame.cleanups.append(cleanup)
    try:
        body()
        has_ended = True
    except Stop:
        has_ended = False
    finally:
        frame.cleanups.pop()
    for catcher, count in earlier:
        raised, catcher.outcomes[count:] = catcher.outcomes[count:], []
        for outcome in raised:
            with run.heap.trial(), run.guarded(Guard.UNDECIDED), contextlib.suppress(Stop):
                for owner, key, old in reversed(run.heap.overwritten(mark)):
                    run.heap.set(owner, key, old)
                run.heap.apply(outcome.changes)
                cleanup()
                catcher.outcomes.append(Outcome(run.heap.changes(catcher.mark)))
    if not has_ended:
        raise Stop
    cleanup()


def _run_with_handlers(run: Run, node: ast.Try | ast.TryStar) -> None:
    with run.quietly():
        caught = [
            caught_by(run, expressions.evaluate(run, handler.type)) if handler.type else None
            for handler in node.handlers
        ]
    # An outer `try` may stop what a handler raises.
    pairs = zip(caught, node.handlers, strict=True)
    stopping = [own for own, handler in pairs if run.catchers or not _passes_on(handler)]
    names = None if None in stopping else frozenset().union(*filter(None, stopping))

    def handle(handler: ast.ExceptHandler) -> None:
        if handler.name:
            run.frame.scope.store(run, handler.name, Opaque())
        statements.run_block(run, handler.body)

    _attempt(
        run,
        names,
        partial(statements.run_block, run, node.body),
        [partial(handle, handler) for handler in node.handlers],
        partial(statements.run_block, run, node.orelse),
    )


def suppress(run: Run, names: frozenset[str] | None, body: Callable[[], None]) -> None:
    """Run `body` as `contextlib.suppress` does."""
    _attempt(run, names, body, [lambda: None], lambda: None)


def unless_raised(run: Run, name: str, body: Callable[[], object]) -> object:
    """What `body` gives, with the option `MISSING` if a path of it raises this exception."""
    catcher, finished = Catcher(run.heap.mark(), frozenset({name})), []
    run.catchers.append(catcher)
    try:
        value = body()
        if not catcher.outcomes:
            return value
        finished.append(Outcome(run.heap.changes(catcher.mark), value))
    except Stop:
        if not catcher.outcomes:
            raise
    finally:
        run.catchers.pop()
    raised = [Outcome(each.changes, MISSING) for each in catcher.outcomes]
    return joining.merge(run, catcher.mark, finished + raised)


def _attempt(
    run: Run,
    names: frozenset[str] | None,
    body: Callable[[], None],
    handlers: list[Callable[[], None]],
    otherwise: Callable[[], None],
) -> None:
    heap = run.heap
    catcher = Catcher(heap.mark(), names)
    left = sum(len(exit.outcomes) for exit in run.exits)
    outcomes = []
    run.catchers.append(catcher)
    try:
        try:
            with heap.noting_undone() as undone:
                body()
        finally:
            run.catchers.pop()
            midway = _midway(run, catcher, undone)
        otherwise()
        outcomes.append(Outcome(heap.changes(catcher.mark)))
    except Stop:
        pass
    has_left = sum(len(exit.outcomes) for exit in run.exits) > left
    is_sure = bool(catcher.outcomes) and not outcomes and not has_left
    joining.merge(run, catcher.mark, catcher.outcomes + midway)
    try:
        # Unless the body is known to fail, a handler is for cases that the checker does not see.
        guard = Guard.UNDECIDED if is_sure and len(handlers) == 1 else Guard.HUSHED
        pending = {exit: exit.guard for exit in run.exits}
        try:
            paths.branch(run, handlers, guard)
        finally:
            for exit, before in pending.items():
                exit.guard = min(exit.guard, max(before, Guard.UNDECIDED))
        outcomes.append(Outcome(heap.changes(catcher.mark)))
    except Stop:
        if not outcomes:
            raise
    joining.merge(run, catcher.mark, outcomes)


def _midway(
    run: Run, catcher: Catcher, undone: list[tuple[Stored, Hashable, object]]
) -> list[Outcome]:
    """States that together cover every point in the body at which an exception could be raised."""
    final, since = run.heap.changes(catcher.mark), catcher.mark.serial
    young: Changes = {}
    held: dict[Location, dict[int, object]] = {}
    for owner, key, value in (*run.heap.overwritten(catcher.mark), *undone):
        if value is MISSING or owner.is_dead:
            continue
        if owner.born > since:
            young.setdefault((owner, key), value)
        elif owner.is_shared:
            held.setdefault((owner, key), {})[id(value)] = value
    young = {where: value for where, value in young.items() if where[0].is_shared} | {
        where: value for where, value in final.items() if where[0].born > since
    }
    states: list[Changes] = [young | final, young]
    for where, values in held.items():
        states += [{} for _ in range(len(values) + 2 - len(states))]
        for state, value in zip(states[2:], values.values(), strict=False):
            state[where] = value
    return [Outcome(state) for state in states]


def run_raise(run: Run, node: ast.Raise) -> None:
    names, text = None, ""
    if isinstance(node.exc, ast.Call):
        names = _names_of(run, expressions.evaluate(run, node.exc.func))
        text = _text_of(expressions.evaluate_all(run, node.exc.args))
    elif node.exc:
        names = _names_of(run, expressions.evaluate(run, node.exc))
    run.node = node
    if names and run.frame.function and _DELIBERATE.isdisjoint(names):
        _refuse(run, f"this line is sure to raise {names[0]}{text}", names)
    raise_exception(run, names)


def raise_exception(run: Run, names: tuple[str, ...] | None) -> NoReturn:
    """End the present path. It goes on in the handler of a `try` that may catch this."""
    if catcher := run.catcher_of(names):
        catcher.outcomes.append(Outcome(run.heap.changes(catcher.mark)))
    run.doubts += 1
    raise Stop


def run_assert(run: Run, node: ast.Assert) -> None:
    condition = conditions.test(run, node.test)
    if isinstance(condition, bool):
        if condition:
            return
        is_sure = run.present_guard() is Guard.CERTAIN and not run.proof
        if not isinstance(node.test, ast.Constant):
            text = _text_of((expressions.evaluate(run, node.msg),) if node.msg else ())
            run.node = node
            _refuse(run, f"this assertion is sure to fail{text}", class_names(AssertionError))
        if not is_sure or isinstance(node.test, ast.Constant):
            raise Stop
    else:
        paths.assume(run, condition, True)


def _text_of(arguments: tuple[object, ...]) -> str:
    first = arguments[0] if arguments else None
    return f": {first.partition(chr(10))[0][:200]}" if isinstance(first, str) else ""


def _refuse(run: Run, message: str, names: tuple[str, ...]) -> None:
    """A program may refuse its own default options, to ask for others. That is no mistake."""
    unless = Guard.CERTAIN if run.proof or run.took_defaults else Guard.UNDECIDED
    run.refuse("always-raises", message, raises=names, unless=unless)
