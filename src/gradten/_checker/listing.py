"""The types that each assignment, `return` and `reveal_type` has seen."""

from __future__ import annotations

import ast
from typing import NamedTuple

from gradten._checker import expressions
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


def note(run: Run, node: ast.AST, value: object, always: bool = False) -> None:
    if not (always or run.lists_types) or value is MISSING:
        return
    if (variant := run.modes.get("variant")) and variant != OTHER_CASE:
        return
    if run.proof and run.frame.call:
        return  # A function that a proof calls has a proof or real calls of its own.
    seen = run.state(visits).setdefault(Site(run.frame.source, node), {})
    for option in options_of(value):
        spec = option.listed_spec(run) if isinstance(option, Value) else None
        is_unknown = isinstance(option, Opaque) and option.kind is None
        shown = spec or (None if is_unknown else expressions.describe(run, option))
        seen[Seen(shown, bool(run.proof), bool(variant))] = None
