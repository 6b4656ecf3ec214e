"""Comparisons, and tests of identity and of membership."""

from __future__ import annotations

import operator as operators

from gradten._checker import conditions, integers, sequences
from gradten._checker.heap import MISSING
from gradten._checker.run import Run
from gradten._checker.values import (
    Condition,
    Fact,
    Items,
    Many,
    Notes,
    OneOf,
    Opaque,
    Value,
    one_of,
)
from gradten._spec.sizes import Poly

_ASKED = "<compared>"


def compare(run: Run, operator: str, a: object, b: object) -> object:
    """One of the six comparisons, named as in `__eq__`. The result need not be a bool."""
    for whole, other, is_left in ((a, b, True), (b, a, False)):
        if isinstance(whole, OneOf) and not isinstance(other, Value | Poly):
            pairs = [(each, other) if is_left else (other, each) for each in whole.options]
            if not any(isinstance(each, Value) for each in whole.options):
                return split_options(whole, [compare(run, operator, *pair) for pair in pairs])
    if isinstance(a, OneOf) or isinstance(b, OneOf):
        return _unknown(run, operator, a, b)
    for value, other, reflected in ((a, b, False), (b, a, True)):
        if isinstance(value, Value) and not isinstance(value, Opaque):
            result = value.operate(run, operator, other, reflected)
            if result is not NotImplemented:
                return result
    if (
        integers.is_int(a)
        and integers.is_int(b)
        and not (isinstance(a, int) and isinstance(b, int))
    ):
        result = integers.compare(run, operator, integers.as_size(run, a), integers.as_size(run, b))
        if isinstance(result, Condition):
            result.hushes |= _hushes(a, b)
        return result
    if isinstance(a, tuple) and isinstance(b, tuple) and operator in ("eq", "ne"):
        equal = _equal_items(run, a, b)
        return equal if operator == "eq" else conditions.negate(equal)
    if not any(isinstance(each, Value | Poly | tuple) for each in (a, b)):
        try:
            return getattr(operators, operator)(a, b)
        except TypeError:
            return Opaque(bool)
    if operator in ("eq", "ne") and (same := _is_same_thing(a, b)) is not None:
        return same == (operator == "eq")
    return _unknown(run, operator, a, b)


def _is_same_thing(a: object, b: object) -> bool | None:
    """Equality where the types decide it."""
    for value, other in ((a, b), (b, a)):
        is_known = not isinstance(other, Value) or other.is_own_key or other.is_modelled
        if isinstance(value, Value) and value.is_own_key and is_known:
            return value is other
        if (value is None or isinstance(value, str)) and isinstance(other, Poly | tuple):
            return False
    return None


def _hushes(*values: object) -> bool:
    return any(isinstance(value, Opaque) and value.hushes for value in values)


def _unknown(run: Run, operator: str, a: object, b: object) -> object:
    """The operands may be arrays, so the result is a bool only if both are known to be scalars."""
    for value, other in ((a, b), (b, a)):
        if isinstance(value, Opaque) and isinstance(other, str) and operator in ("eq", "ne"):
            key, holds = (_ASKED, other), operator == "eq"
            return Condition(((value, key, holds),), ((value, key, not holds),), value.hushes)
    is_scalar = all(
        each.kind is not None if isinstance(each, Opaque) else not isinstance(each, Value)
        for each in (a, b)
    )
    result = Opaque(bool if is_scalar else None, why=getattr(a, "why", getattr(b, "why", "")))
    result.hushes = _hushes(a, b)
    return result


def _equal_items(run: Run, a: Items, b: Items) -> bool | Condition:
    lengths = integers.compare(run, "eq", sequences.length(a), sequences.length(b))
    if lengths is False or not (sequences.is_exact(a) and sequences.is_exact(b)):
        return lengths and Condition(hushes=True)
    result: bool | Condition = True
    for x, y in zip(a, b, strict=True):
        same = x is y or conditions.truth_if_plain(run, compare(run, "eq", x, y))
        result = conditions.both(result, same)
    return result


def split_options(whole: OneOf, answers: list[object]) -> bool | Condition:
    """The test that has these answers for the options. Each outcome narrows the value."""
    sides = [
        tuple(each for each, answer in zip(whole.options, answers, strict=True) if answer is not no)
        for no in (False, True)
    ]
    if not all(sides):
        return bool(sides[0])
    token = Notes()

    def facts(holds: bool, side: Items) -> tuple[Fact, ...]:
        is_narrower = len(side) < len(whole.options)
        return (token, "truth", holds), *[(whole, "narrowed", one_of(side))] * is_narrower

    return Condition(facts(True, sides[0]), facts(False, sides[1]))


def is_identical(run: Run, a: object, b: object) -> bool | Condition:
    """`a is b`."""
    if isinstance(b, OneOf | Opaque) and not isinstance(a, OneOf):
        a, b = b, a
    if isinstance(a, OneOf):
        options = [option for option in a.options if option is not MISSING]
        whole = a if len(options) == len(a.options) else OneOf(tuple(options))
        return split_options(whole, [is_identical(run, option, b) for option in options])
    if isinstance(a, Opaque):
        if b is None and a.kind:
            return False
        if b is None:
            return Condition(((a, "<none>", True),), ((a, "<none>", False),), a.hushes)
        return a is b or Condition(hushes=a.hushes)
    if any(each is None or isinstance(each, bool) or each is ... for each in (a, b)):
        return a is b
    if isinstance(a, Value) and isinstance(b, Value) and a.is_own_key and b.is_own_key:
        return a is b
    equal = compare(run, "eq", a, b) if isinstance(a, Value) and a.is_singleton else None
    return equal if isinstance(equal, bool | Condition) else Condition()


def is_among(run: Run, item: object, items: Items) -> bool | Condition:
    """`item in items`."""
    result: bool | Condition = False
    for each in items:
        if isinstance(each, Many):
            same: bool | Condition = Condition(hushes=_hushes(item))
        elif isinstance(item, Value) and item.is_library_value:
            same = Condition()
        else:
            same = each is item or conditions.truth_if_plain(run, compare(run, "eq", item, each))
        result = conditions.negate(conditions.both(*map(conditions.negate, (result, same))))
    return result
