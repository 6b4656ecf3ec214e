"""The types that each assignment, `return`, `reveal_type` and expression has seen."""

from __future__ import annotations

import ast
from typing import NamedTuple

from gradten._checker import classes, expressions
from gradten._checker.heap import MISSING
from gradten._checker.run import Run, Site
from gradten._checker.values import Opaque, Value, options_of
from gradten._spec.spec import Spec

OTHER_CASE = "other case"
"""The mode "variant" in a proof without the optional tensors, or with other kinds for TypeVars."""


class Seen(NamedTuple):
    """One visit's type: a tensor's spec, the name of another type, or `None` if it is unknown."""

    type: Spec | str | None
    in_proof: bool
    in_other_case: bool = False


def visits(run: Run) -> dict[Site, dict[Seen, None]]:
    return {}


def expression_visits(run: Run) -> dict[Site, dict[Seen, None]]:
    return {}


def note(run: Run, node: ast.AST, value: object, always: bool = False) -> None:
    is_wanted = always or run.lists_types or run.frame.source is run.focus
    if not is_wanted or value is MISSING or not _is_listed(run):
        return
    note_expression(run, node, value)
    seen = run.state(visits).setdefault(Site(run.frame.source, node), {})
    for option in options_of(value):
        spec = option.listed_spec(run) if isinstance(option, Value) else None
        is_unknown = isinstance(option, Opaque) and option.kind is None
        shown = spec or (None if is_unknown else expressions.describe(run, option))
        seen[Seen(shown, bool(run.proof), bool(run.modes.get("variant")))] = None


def note_expression(run: Run, node: ast.AST, value: object) -> None:
    """Only tensors and layers are listed here, since other tools know the other types."""
    if not (isinstance(value, Value) and run.frame.source is run.focus and _is_listed(run)):
        return
    for option in options_of(value):
        if isinstance(option, Value) and (shown := option.listed_spec(run) or _layer(run, option)):
            seen = run.state(expression_visits).setdefault(Site(run.frame.source, node), {})
            seen[Seen(shown, bool(run.proof), bool(run.modes.get("variant")))] = None


def _layer(run: Run, value: Value) -> str | None:
    shown = value.call_hook(run, "<listed>") if isinstance(value, classes.Instance) else None
    return shown if isinstance(shown, str) else None


def _is_listed(run: Run) -> bool:
    if run.frame.source.is_library:
        return False
    if (variant := run.modes.get("variant")) and variant != OTHER_CASE:
        return False
    # A function that a proof calls has a proof or real calls of its own.
    return not (run.proof and run.frame.call)
