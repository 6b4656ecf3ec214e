"""The `match` statement."""

from __future__ import annotations

import ast

from gradten._checker import (
    attributes,
    comparisons,
    conditions,
    containers,
    expressions,
    paths,
    sequences,
    statements,
    type_tests,
)
from gradten._checker.run import Run
from gradten._checker.values import Condition, Opaque


def run_match(run: Run, node: ast.Match) -> None:
    _try_cases(run, expressions.evaluate(run, node.subject), node.cases)


def _try_cases(run: Run, subject: object, cases: list[ast.match_case]) -> None:
    if not cases:
        return
    case = cases[0]
    condition = _match(run, case.pattern, paths.narrowed(run, subject))
    if case.guard and condition is not False:
        with run.guarded(
            paths.guard_of(condition) if isinstance(condition, Condition) else run.guard
        ):
            condition = conditions.both(condition, conditions.test(run, case.guard))
    paths.either(
        run,
        condition,
        lambda: statements.run_block(run, case.body),
        lambda: _try_cases(run, subject, cases[1:]),
    )


def _match(run: Run, pattern: ast.pattern, value: object) -> bool | Condition:
    """Bind the pattern's names, and say whether the pattern matches."""
    result: bool | Condition = True
    match pattern:
        case ast.MatchValue(node):
            equal = comparisons.compare(run, "eq", value, expressions.evaluate(run, node))
            return conditions.truth_if_plain(run, equal)
        case ast.MatchSingleton(constant):
            return comparisons.is_identical(run, value, constant)
        case ast.MatchAs(inner, name):
            result = _match(run, inner, value) if inner else True
            if name and result is not False:
                run.frame.scope.store(run, name, value)
            return result
        case ast.MatchOr(options):
            for option in options:
                result = conditions.both(result, conditions.negate(_match(run, option, value)))
                if result is False:
                    break
            return conditions.negate(result)
        case ast.MatchSequence(parts) if isinstance(value, tuple | containers.List):
            items = expressions.items_of(run, value)
            if sequences.is_exact(items) and not any(isinstance(p, ast.MatchStar) for p in parts):
                result = len(items) == len(parts)
                for part, item in zip(parts, items, strict=False):
                    result = result and conditions.both(result, _match(run, part, item))
                return result
        case ast.MatchClass(cls, [], names, parts):
            result = type_tests.is_instance(run, value, expressions.evaluate(run, cls))
            for name, part in zip(names, parts, strict=True):
                member = attributes.load(run, value, name) if result is True else Opaque()
                result = result and conditions.both(result, _match(run, part, member))
            return result
    for inside in ast.walk(pattern):
        if name := getattr(inside, "name", None) or getattr(inside, "rest", None):
            run.frame.scope.store(run, name, Opaque())
    return Condition(hushes=True)
