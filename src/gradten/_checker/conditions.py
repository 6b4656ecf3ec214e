"""The truth of a value, and what a condition shows on the paths that depend on it."""

from __future__ import annotations

import ast

from gradten._checker import comparisons, expressions, integers, paths, sequences
from gradten._checker.heap import MISSING
from gradten._checker.run import Run
from gradten._checker.values import Condition, OneOf, Opaque, Value, one_of, options_of
from gradten._spec.sizes import Poly


def truth(run: Run, value: object) -> bool | Condition:
    """`bool(value)`."""
    if type(value) is bool:
        return value
    if isinstance(value := paths.narrowed(run, value), OneOf):
        answers: list[object] = [truth_if_plain(run, option) for option in value.options]
        return comparisons.split_options(value, answers)
    if isinstance(value, Condition):
        return _decided(run, value)
    if isinstance(value, Opaque):
        if run.heap.get(value, "<none>") is True:
            return False
        facts = [((value, "truth", holds),) for holds in (True, False)]
        return _decided(run, Condition(facts[0], facts[1], value.hushes))
    if isinstance(value, Poly):
        return _decided(run, integers.compare(run, "ne", value, 0))
    if isinstance(value, tuple):
        return _decided(run, integers.compare(run, "gt", sequences.length(value), 0))
    return _decided(run, value.truth(run)) if isinstance(value, Value) else bool(value)


def truth_if_plain(run: Run, value: object) -> bool | Condition:
    """The truth of a value, unless asking for it could be refused, as it could of a tensor."""
    if isinstance(value, Value) and value.is_library_value:
        return Condition()
    return truth(run, value)


def _decided(run: Run, condition: bool | Condition) -> bool | Condition:
    if isinstance(condition, Condition):
        for holds, (fact, *_) in ((True, condition.if_true), (False, condition.if_false)):
            if run.heap.get(fact[0], fact[1]) is fact[2]:
                return holds
    return condition


def negate(condition: bool | Condition) -> bool | Condition:
    if isinstance(condition, bool):
        return not condition
    return Condition(condition.if_false, condition.if_true, condition.hushes)


def both(a: bool | Condition, b: bool | Condition) -> bool | Condition:
    if isinstance(a, bool):
        return a and b
    if isinstance(b, bool):
        return b and a
    result = Condition(hushes=a.hushes or b.hushes)
    result.if_true += a.if_true + b.if_true
    return result


def test(run: Run, node: ast.expr) -> bool | Condition:
    """Evaluate the condition of an `if`, a `while` or an `assert`."""
    if isinstance(node, ast.BoolOp):
        return _test_all(run, node.values, isinstance(node.op, ast.And))
    value = expressions.evaluate(run, node)
    run.node = node
    return truth(run, value)


def _test_all(run: Run, nodes: list[ast.expr], is_and: bool) -> bool | Condition:
    first = test(run, nodes[0])
    if len(nodes) == 1 or first is (not is_and):
        return first
    if isinstance(first, bool):
        return _test_all(run, nodes[1:], is_and)
    rest: bool | Condition = not is_and

    def test_rest() -> None:
        nonlocal rest
        rest = _test_all(run, nodes[1:], is_and)

    paths.either(run, first if is_and else negate(first), test_rest, lambda: None)
    return both(first, rest) if is_and else negate(both(negate(first), negate(rest)))


def evaluate_boolean(run: Run, nodes: list[ast.expr], is_and: bool) -> object:
    """The value of `a and b` or of `a or b`."""
    first = expressions.evaluate(run, nodes[0])
    if len(nodes) == 1:
        return first
    run.node = nodes[0]
    condition = truth(run, first)
    rest: object = MISSING

    def evaluate_rest() -> object:
        nonlocal rest
        rest = evaluate_boolean(run, nodes[1:], is_and)
        return rest

    def keep_first() -> object:
        kept = [each for each in options_of(paths.narrowed(run, first)) if each is not MISSING]
        return one_of(tuple(kept))

    goes_on = condition if is_and else negate(condition)
    value = paths.either(run, goes_on, evaluate_rest, keep_first)
    if isinstance(first, Condition) and isinstance(rest, bool | Condition):
        return both(condition, rest) if is_and else negate(both(goes_on, negate(rest)))
    return value
