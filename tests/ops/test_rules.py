"""The properties of rules, on the calls that each row of the table makes to them."""

import ast
from dataclasses import dataclass
from functools import cache

import pytest

import gradten as gt
from gradten._core.dispatch import clear_plans
from gradten._rules.common.table import Rule, load_rules
from gradten._spec.printing import show
from gradten._spec.spec import Spec
from tests.ops.running import evaluate, flat, rows, tensors
from tests.ops.table import name_of
from tests.ops.weakening import admits, map_specs, weaker_values, with_variables

RULES = load_rules()


@dataclass(frozen=True)
class Call:
    rule: Rule
    keywords: tuple
    arguments: tuple
    result: object

    def again(self, arguments):
        count = len(arguments) - len(self.keywords)
        keywords = dict(zip(self.keywords, arguments[count:], strict=True))
        return self.rule(*arguments[:count], **keywords)

    def describe(self, arguments, result):
        return (
            f"{self.rule.name}{map_specs(show, arguments)} gives {map_specs(show, result)}, but "
            f"{self.rule.name}{map_specs(show, self.arguments)} {map_specs(show, self.result)}"
        )


@cache
def traced(case):
    """A row's results, and the calls that it made to rules of the table."""
    operands, calls, original = tensors(case), [], Rule.__call__

    def record(rule, *arguments, **keywords):
        result = original(rule, *arguments, **keywords)
        if RULES.get(rule.name) is rule:
            calls.append(Call(rule, tuple(keywords), (*arguments, *keywords.values()), result))
        return result

    clear_plans()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Rule, "__call__", record)
        return evaluate(case.call, operands), calls


def _own_calls(case):
    """The calls to the rules of operations that the row names, or the first, for an operator."""
    calls = traced(case)[1]
    named = [RULES[name] for name in case.mentions if name in RULES]
    return [call for call in calls if call.rule in named or call is calls[0]]


def _outermost(case):
    node = ast.parse(case.call, mode="eval").body
    called = getattr(node, "func", None)
    return RULES.get(name_of(called)) if isinstance(called, ast.Attribute) else None


@rows(_outermost)
def test_the_result_has_the_spec_that_its_rule_gives(case):
    results, calls = traced(case)
    specs = [y._meta.spec for y in results if isinstance(y, gt.Tensor)]
    claims = [
        [spec for spec in flat(call.result) if isinstance(spec, Spec)]
        for call in calls
        if call.rule is _outermost(case)
    ]
    exact = [claim for claim in claims if len(claim) == len(specs)]
    assert not exact or any(admits(tuple(claim), tuple(specs)) for claim in exact), (
        f"the rule gives {[show(spec) for spec in exact[0]]}, not {[show(spec) for spec in specs]}"
    )


@rows()
def test_less_known_arguments_add_no_error_and_no_false_claim(case):
    for call in _own_calls(case):
        for arguments in weaker_values(call.arguments):
            result = call.again(arguments)
            assert admits(result, call.result), call.describe(arguments, result)


@rows()
def test_variables_give_no_false_claim(case):
    for call in _own_calls(case):
        arguments = map_specs(with_variables, call.arguments)
        try:
            result = call.again(arguments)
        except gt.ShapeError:
            # The call may hold for these sizes only, or break a strict rule on variables.
            continue
        assert admits(result, call.result), call.describe(arguments, result)
