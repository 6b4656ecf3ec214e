"""Forgetting what code that the checker does not follow may have changed."""

from __future__ import annotations

from gradten._checker.run import Run
from gradten._checker.values import Many, OneOf, Value

BY_PROJECT = "by the project"
"""The mode in which the code that is not followed is the project's own, whose text is known."""


def escape(run: Run, value: object) -> None:
    """Forget the changeable parts of `value`, and of all that it holds."""
    pending, seen = [value], set()
    while pending:
        each = pending.pop()
        if isinstance(each, tuple):
            pending += each
        elif isinstance(each, Many):
            pending.append(each.item)
        elif isinstance(each, OneOf):
            pending += each.options
        elif isinstance(each, Value) and id(each) not in seen:
            seen.add(id(each))
            run.steps += 1
            pending += each.forget(run)
