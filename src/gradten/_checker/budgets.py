"""The limits on the checker's work, and what happens when the checker itself fails."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

from gradten._checker.run import SPENT, Problem, Run, Site

STATEMENT_STEPS = 400_000
"""What one top-level statement may cost. A step is about the work of one expression."""

PROOF_STEPS = 20_000
"""What checking one function alone may cost, if the function declares shapes or sizes."""

PLAIN_PROOF_STEPS = 3_000
"""What checking any other function alone may cost."""

CALL_STEPS = 4
"""What a call or a tensor operation costs, apart from its body or its rule."""

IDLE_STEPS = 50_000
"""What may be spent within any of those budgets while no tensor is made."""

_TOTAL, _PER_LINE = 2_000_000, 200
_SHORTFALL = 20
"""Budgets are divided by this once a run has cost a total, and so much for each line."""

_IDLE_TOTAL, _IDLE_PER_LINE = 200_000, 5
"""Once the blocks that make no tensor have cost this, no call is followed in a file that does not
mention gradten."""

_REMEDY = "give the largest functions shape strings, so that each is checked alone"


@dataclass
class _Account:
    idle_steps: int = 0
    tensors: int = 0
    lines: int = 0
    files: int = 0


def _account(run: Run) -> _Account:
    return _Account()


def note_tensor(run: Run) -> None:
    """The program has made a tensor, so following it further is worth the cost."""
    run.state(_account).tensors += 1
    if not run.is_spent:
        run.limit = min(run.ceiling, run.steps + IDLE_STEPS)


@contextmanager
def allowance(run: Run, node: ast.AST, steps: int) -> Iterator[None]:
    """Give a block its budget. A fault of the checker within the block is reported at `node`."""
    account, idle = run.state(_account), min(steps, IDLE_STEPS)
    if run.steps > _TOTAL + _PER_LINE * _lines(run):
        steps //= _SHORTFALL
    is_wasteful = account.idle_steps > _IDLE_TOTAL + _IDLE_PER_LINE * _lines(run)
    if is_wasteful and not run.frame.source.mentions_gradten:
        idle = -1
    run.ceiling, run.limit = run.steps + steps, run.steps + min(steps, idle)
    start, tensors, idle_steps = run.steps, account.tensors, account.idle_steps
    frame, mark = run.frame, run.heap.mark()
    try:
        yield
    except RecursionError:
        _report(run, Site(frame.source, node), "tensor-unchecked", "this code is nested too deeply")
    except Exception as error:
        report_fault(run, Site(frame.source, node), error)
    else:
        if run.is_spent and not run.modes.get("variant"):
            message = f"{SPENT}, so a part of this code is unchecked\n  {_REMEDY}"
            _report(run, Site(frame.source, node), "tensor-unchecked", message)
        return
    finally:
        if account.tensors == tensors:
            account.idle_steps = idle_steps + run.steps - start
    run.frame = frame
    run.heap.undo(mark)
    frame.scope.globals.forget(run)


def report_fault(run: Run, site: Site, error: Exception) -> None:
    import traceback  # It is slow to load, and rarely needed.

    place = traceback.extract_tb(error.__traceback__)[-1]
    message = (
        f"the checker failed, and this code is unchecked: {type(error).__name__}: {error}\n"
        f"  in {place.name}, line {place.lineno}, while checking {run.site}"
    )
    _report(run, site, "tensor-internal", message)


def _lines(run: Run) -> int:
    account, sources = run.state(_account), run.project.sources
    if account.files < len(sources):
        bodies = [source.tree.body for source in islice(sources.values(), account.files, None)]
        account.lines += sum(body[-1].end_lineno or 0 for body in bodies if body)
        account.files = len(sources)
    return account.lines


def _report(run: Run, site: Site, code: str, message: str) -> None:
    if run.strict or code != "tensor-unchecked":
        run.state(faults).append(Problem(site, code, message, (), (), bool(run.proof)))


def note_unfollowed(run: Run, name: str, why: str) -> None:
    """Under `--strict`, point out a call with tensors whose body is not checked."""
    message = f"this call of {name} is unchecked: {why}\n  give {name} shape strings"
    _report(run, run.site, "tensor-unchecked", message)


def faults(run: Run) -> list[Problem]:
    """These problems are kept apart, so that no part of the checker can discard one."""
    return []
