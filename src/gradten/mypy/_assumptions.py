"""Giving a refused call the benefit of what the code around it has tested.

Under `if width == hidden:` the two are one size, and where an optional cache is `None` its length
is 0. All this is worked out only after a refusal, so correct code does not pay for it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from mypy.types import NoneType, get_proper_type

from gradten._spec import sizes
from gradten._spec.sizes import Size, Var, substitute, variable
from gradten._spec.spec import Spec
from gradten.errors import TensorError
from gradten.mypy import _classes, _flow
from gradten.mypy._evaluate import Evaluator
from gradten.mypy._site import Site
from gradten.mypy._values import Test, substituted, transform

_Result = TypeVar("_Result")

Assume = Callable[[object], object]
"""Rewrites a value under the assumptions."""


def attempt(site: Site, check: Callable[[Assume], _Result]) -> tuple[_Result] | None:
    """The result of `check`, or `None` once its refusal is reported or cannot happen."""
    if site.context in site.memory.refused:
        return None
    try:
        result = check(lambda value: value)
        # If two operands vary, it is not known which of their types meet.
        if len({joined for joined, _ in site.rounds}) == 1:
            joined, rounds = site.rounds[0]
            for spec in rounds:
                check(partial(transform, leaf=partial(_swapped, joined, spec)))
        return (result,)
    except TensorError as error:
        refusal = error
    equal = list(_equalities(site))
    if None in equal:
        return None
    known = _solved([pair for pair in equal if pair])
    if known:
        try:
            return (check(lambda value: substituted(value, lambda v: known.get(v, variable(v)))),)
        except TensorError:
            pass
    site.refuse(refusal)
    return None


def _swapped(old: Spec, new: Spec, leaf: object) -> object:
    return new if leaf is old else leaf


def _equalities(site: Site) -> Iterator[tuple[Size, Size] | None]:
    """Pairs of sizes that are equal here. `None` means that this code is never reached."""
    evaluator, point = Evaluator(site), _flow.start_of(site.context)
    for scope in site.scopes:
        for span, condition, holds in site.flow(scope).conditions:
            value = evaluator.value(condition) if span.holds(point) else None
            if isinstance(value, Test):
                for a, b in value.if_true if holds else value.if_false:
                    yield None if isinstance(a, int) and isinstance(b, int) and a != b else (a, b)
            elif value is (not holds):
                yield None
    for function in site.functions:
        for parameter, variables in site.memory.optional.get(function, {}).items():
            reassigned = len(site.flow(function).names[parameter]) > 1
            if reassigned or isinstance(
                get_proper_type(site.checker.narrowed(parameter)), NoneType
            ):
                yield from ((variable(var), 0) for var in variables)
    if site.own_class:
        for level in _classes.levels(site, _classes.own_object(site.own_class)):
            for a, b in level.facts.equalities:
                yield substitute(a, level.substitution), substitute(b, level.substitution)


def _solved(equalities: list[tuple[Size, Size]]) -> dict[Var, Size]:
    """Eliminate one variable for each equality that has one to spare."""
    known: dict[Var, Size] = {}

    def value_of(var: Var) -> Size:
        return known.get(var, variable(var))

    for a, b in equalities:
        difference = substitute(sizes.subtract(a, b), value_of)
        for monomial, coefficient in sizes.terms_of(difference) if difference else ():
            var = monomial[0] if len(monomial) == 1 and abs(coefficient) == 1 else None
            if not isinstance(var, Var):
                continue
            value = sizes.subtract(variable(var), sizes.multiply(coefficient, difference))
            if var not in sizes.variables(value):
                known[var] = value
                known = {key: substitute(size, value_of) for key, size in known.items()}
                break
    return known
