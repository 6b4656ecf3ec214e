"""The limits on the checker's work, and what happens when the checker itself fails."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager

from gradten._checker.run import Problem, Run, Site

STATEMENT_STEPS = 400_000
"""What one top-level statement may cost. A step is about the work of one expression."""

PROOF_STEPS = 20_000
"""What checking one function alone may cost, if the function declares shapes or sizes."""

PLAIN_PROOF_STEPS = 3_000
"""What checking any other function alone may cost."""

_TOTAL_STEPS = 1_000_000
_STEPS_PER_LINE = 200
"""Once a run has cost the total, and this much for each line, each budget is a twentieth."""


@contextmanager
def allowance(run: Run, node: ast.AST, steps: int) -> Iterator[None]:
    """Give a block its budget. A fault of the checker within the block is reported at `node`."""
    if run.steps > _TOTAL_STEPS and run.steps > _TOTAL_STEPS + _STEPS_PER_LINE * _lines(run):
        steps //= 20
    run.limit = run.steps + steps
    frame, mark = run.frame, run.heap.mark()
    try:
        yield
    except RecursionError:
        _report(run, Site(frame.source, node), "tensor-unchecked", "this code is nested too deeply")
    except Exception as error:
        report_fault(run, Site(frame.source, node), error)
    else:
        return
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
    bodies = (source.tree.body for source in run.project.sources.values())
    return sum(body[-1].end_lineno or 0 for body in bodies if body)


def _report(run: Run, site: Site, code: str, message: str) -> None:
    if run.strict or code != "tensor-unchecked":
        run.state(faults).append(Problem(site, code, message, (), (), bool(run.proof)))


def faults(run: Run) -> list[Problem]:
    """These problems are kept apart, so that no part of the checker can discard one."""
    return []
