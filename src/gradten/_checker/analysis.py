"""The two passes over a project: running each file, and then proving functions alone."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from gradten._checker import integers, modules, report, statements
from gradten._checker.contracts import proofs
from gradten._checker.heap import Changes
from gradten._checker.libraries import table
from gradten._checker.project import Project, has_main_block
from gradten._checker.run import Frame, Guard, Run
from gradten._checker.scopes import Scope
from gradten._checker.sources import Source
from gradten._spec.sizes import MAY_EQUAL

_T = TypeVar("_T")
_STACK_BYTES = 256 * 2**20
_RECURSION_LIMIT = 20_000
_OBJECTS_PER_COLLECTION = 300_000
_POLL_SECONDS = 0.1


def analyse(
    project: Project,
    sources: Sequence[Source],
    *,
    strict: bool = False,
    lists_types: bool = False,
    prepare: Callable[[Run, Scope], None] | None = None,
    focus: Source | None = None,
    cancel: threading.Event | None = None,
) -> report.Report:
    """Check some files of a project. `sources` come from `project.source`.

    With `lists_types`, the report has the type of each assigned variable. `prepare` may give a
    file's global variables their first values, as a notebook does with its live ones.

    For the file in `focus`, the report also has the type of each expression. Once another thread
    sets `cancel`, the analysis soon ends with `Cancelled`.
    """

    def work() -> report.Report:
        run = Run(project, strict, lists_types)
        run.focus, run.cancel = focus, cancel
        MAY_EQUAL.set(partial(integers.may_equal, run))  # This thread has a context of its own.
        ends = [_run_script(run, source, prepare) for source in sources]
        for declared in (True, False):
            for source, (scope, changes) in zip(sources, ends, strict=True):
                with run.heap.trial():
                    run.heap.apply(changes)
                    proofs.prove_file(run, source, scope, declared)
                    proofs.prove_imported_classes(run, sources)
        return report.make_report(run, sources)

    with _room_to_work():
        return _run_in_thread(work)


def _run_in_thread(work: Callable[[], _T]) -> _T:
    """Only a new thread can have a larger stack. An interrupt of the caller ends the thread too."""
    results: list[_T] = []
    errors: list[BaseException] = []
    done = threading.Event()

    def attempt() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)
        finally:
            done.set()

    thread = threading.Thread(target=attempt, name="gradten checker", daemon=True)
    try:
        thread.start()
        # On Windows, a wait without a timeout cannot be interrupted.
        while not done.wait(_POLL_SECONDS):
            pass
    except BaseException:
        while thread.is_alive() and not done.is_set():
            _interrupt(thread)
            done.wait(_POLL_SECONDS)
        raise
    thread.join()  # From Python 3.13, a thread that is not joined keeps its stack for a while.
    if errors:
        raise errors[0]
    return results[0]


def _interrupt(thread: threading.Thread) -> None:
    """Raise `KeyboardInterrupt` in a thread. Python itself does so only in the main one."""
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(
        ctypes.c_ulong(thread.ident or 0), ctypes.py_object(KeyboardInterrupt)
    )


@contextmanager
def _room_to_work() -> Iterator[None]:
    """A deep stack, since each call in the checked program takes a dozen of the checker's own.

    Garbage is collected rarely, since most of what the checker makes is freed without that.
    """
    limit, size = sys.getrecursionlimit(), threading.stack_size(_STACK_BYTES)
    collects, thresholds = gc.isenabled(), gc.get_threshold()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    gc.enable()
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        threading.stack_size(size)
        gc.set_threshold(*thresholds)
        if not collects:
            gc.disable()


def _run_script(
    run: Run, source: Source, prepare: Callable[[Run, Scope], None] | None
) -> tuple[Scope, Changes]:
    """Run a file as a script, and undo that, so that no script sees the writes of another."""
    imported = modules.loaded(run, source)
    if imported and not has_main_block(source):
        return imported.scope, {}
    run.takes_defaults, run.took_defaults = True, False
    end = _run_once(run, source, prepare)
    if run.took_defaults:
        # The code for other flags is checked in a second run, in which no flag is known.
        known = dict(run.state(statements.definitions))
        run.takes_defaults = run.took_defaults = False
        with run.in_mode("variant", True):
            _run_once(run, source, prepare)
        run.state(statements.definitions).update(known)
    return end


def _run_once(
    run: Run, source: Source, prepare: Callable[[Run, Scope], None] | None
) -> tuple[Scope, Changes]:
    mark = run.heap.mark()
    module = modules.Module(run, "__main__", source.path, source)
    run.frame, run.guard = Frame(source, module.scope), Guard.CERTAIN
    if prepare:
        prepare(run, module.scope)
    modules.execute(run, module)
    table.hooks.finish_script(run)
    changes = run.heap.changes(mark)
    run.heap.undo(mark)
    return module.scope, changes
