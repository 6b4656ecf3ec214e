"""Deciding whether a rule's refusal is sure, and reporting it if it is.

A rule takes different variables for different sizes. So a refused call is tried again with the
equalities that the program has tested, and then without its opaque sizes.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar, cast

from gradten._checker import integers, trying
from gradten._checker.run import Run, Site
from gradten._rules.common.values import Entries, Repeated, Slice, Unknown
from gradten._rules.layers.parts import Made
from gradten._spec import sizes
from gradten._spec.sizes import LENIENT, OPAQUE, Poly, Size, Var, variable
from gradten._spec.spec import Axis, Spec
from gradten.errors import TensorError

_Values = TypeVar("_Values")
_Result = TypeVar("_Result")


class Accepted(NamedTuple, Generic[_Result]):
    result: _Result


def map_sizes(value: _Values, change: Callable[[Poly], Size]) -> _Values:
    """The arguments of a rule, with each symbolic size changed."""

    def walk(part: object) -> object:
        if isinstance(part, Poly):
            return Unknown(int) if (size := change(part)) is None else size
        if isinstance(part, Spec):
            return part.shaped(
                replace(item, size=change(item.size))
                if isinstance(item, Axis) and isinstance(item.size, Poly)
                else item
                for item in part.shape
            )
        if isinstance(part, tuple):
            return tuple(map(walk, part))
        if isinstance(part, dict):
            return {key: walk(item) for key, item in part.items()}
        if isinstance(part, Repeated):
            return Repeated(walk(part.item), part.group)
        if isinstance(part, Entries):
            return Entries(tuple((key, walk(item)) for key, item in part.pairs))
        if isinstance(part, Made):
            return Made(part.name, tuple((key, walk(item)) for key, item in part.settings))
        return (
            Slice(*map(walk, (part.start, part.stop, part.step)))
            if isinstance(part, Slice)
            else part
        )

    return cast(_Values, walk(value))


def without_unnamed(value: _Values) -> _Values:
    """With the opaque sizes unchecked, but for those that the user has named."""
    return map_sizes(value, lambda size: None if integers.is_unnamed(size) else size)


def _variables_in(value: object) -> set[Var]:
    found: set[Var] = set()

    def note(size: Poly) -> Size:
        found.update(sizes.variables(size))
        return size

    map_sizes(value, note)
    return found


def attempt(
    run: Run,
    check: Callable[[_Values], _Result],
    values: _Values,
    explain: Callable[[TensorError], tuple[str, ...]] = lambda error: (),
) -> Accepted[_Result] | None:
    """The result of `check(values)`, or `None` once its refusal has been reported."""
    outcome = _outcome(check, values)
    if isinstance(outcome, TensorError):
        outcome = _appeal(run, check, values, outcome)
    if isinstance(outcome, TensorError):
        report(run, outcome, explain(outcome))
        return None
    return outcome


def _outcome(
    check: Callable[[_Values], _Result], values: _Values
) -> Accepted[_Result] | TensorError:
    try:
        return Accepted(check(values))
    except TensorError as error:
        return error


def _appeal(
    run: Run, check: Callable[[_Values], _Result], values: _Values, error: TensorError
) -> Accepted[_Result] | TensorError:
    used = _variables_in(values)
    if not used:
        return error
    known, unsolved = integers.solve(integers.equalities(run))
    if not used.isdisjoint(known):
        values = map_sizes(values, lambda size: integers.substitute(size, known))
        if isinstance(outcome := _outcome(check, values), Accepted):
            return outcome
    opaque = {var for var in _variables_in(values) if var.scope.startswith(OPAQUE)}
    if not opaque and used.isdisjoint(unsolved):
        return error
    unchecked: dict[Var, Size] = dict.fromkeys(opaque | unsolved)
    outcome = _outcome(check, map_sizes(values, lambda size: integers.substitute(size, unchecked)))
    if isinstance(outcome, TensorError):
        return outcome if any(integers.is_unnamed(variable(var)) for var in opaque) else error
    # The refusal stands if it is only about sizes such as `n` and `n+1`, which always differ.
    lenient = {var: variable(Var(var.name, LENIENT + var.scope)) for var in opaque}
    relaxed = map_sizes(values, lambda size: integers.substitute(size, lenient))
    is_sure = used.isdisjoint(unsolved) and isinstance(_outcome(check, relaxed), Accepted)
    return error if is_sure else outcome


def report(
    run: Run, error: TensorError, notes: tuple[str, ...] = (), site: Site | None = None
) -> None:
    raises = trying.class_names(type(error))
    run.refuse(error.code, str(error), raises=raises, notes=notes, site=site)
