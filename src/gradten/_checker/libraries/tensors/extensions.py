"""gradten's decorators: `checked`, `compile`, `pointwise` and `custom_op`."""

from __future__ import annotations

import os
from functools import partial

from gradten._checker import budgets, functions, statements
from gradten._checker.contracts import signatures
from gradten._checker.contracts.hints import TensorHint
from gradten._checker.libraries.table import model
from gradten._checker.libraries.tensors import api, gradients, operations
from gradten._checker.libraries.tensors.applying import Application
from gradten._checker.run import Run, Stop
from gradten._checker.values import silenced
from gradten._rules import custom
from gradten._rules.common.table import RULES, Rule


@model("gradten.checked")
def _checked(run: Run, function: object) -> object:
    inner = function.function if isinstance(function, functions.Descriptor) else function
    if isinstance(inner, functions.Function):
        inner.is_checked, inner.contract = True, None
    return function


@model("gradten.compile")
def _compile(run: Run, function: object) -> object:
    return function


def _set_aside(run: Run, function: object) -> None:
    """The body of a formula computes on expressions, and not on tensors."""
    if isinstance(function, functions.Function):
        run.state(statements.definitions).pop(function.node, None)


@model("gradten.pointwise")
def _pointwise(run: Run, function: object = None, /, derivatives: object = None) -> object:
    if function is None:
        return functions.Native("gradten.pointwise", _pointwise)
    _set_aside(run, function)
    rule = Rule(getattr(function, "short_name", "pointwise"), custom.formula.function)

    def apply(run: Run, /, *given: object, out: object = None, **named: object) -> object:
        return operations.finish(
            Application(run, rule, {"inputs": (*given, *named.values()), "out": out})
        )

    return functions.Native("gradten.Pointwise", apply)


@model("gradten.custom_op")
def _custom_op(run: Run, *, backward: object, rule: object = None) -> object:
    return functions.Native("gradten.custom_op", _make_operation)


@model("gradten.interop.from_torch_function")
def _from_torch_function(run: Run, function: object) -> object:
    return functions.Native("gradten.custom_op", _make_operation)


@model("gradten.<custom operation>")
def _make_operation(run: Run, function: object) -> object:
    if not isinstance(function, functions.Function):
        return NotImplemented
    function.is_checked, function.contract = True, None
    return functions.Native("gradten.custom_op", partial(_call_operation, function))


def _rule_for(function: functions.Function) -> Rule[object] | None:
    """The rule that a module of the user's has entered under the function's dotted name."""
    path = os.path.splitext(os.path.abspath(function.source.path))[0].removesuffix(
        f"{os.sep}__init__"
    )
    dotted = f"{path.replace(os.sep, '.')}.{function.name}"
    found = (
        rule
        for name, rule in RULES.items()
        if isinstance(rule, custom.UserRule) and dotted.endswith(f".{name}")
    )
    return next(found, None)


def _call_operation(
    function: functions.Function, run: Run, /, *given: object, **named: object
) -> object:
    """The body computes outside the graph, so the result is known by the signature or the rule."""
    try:
        bound = {
            **function.defaults,
            **functions.bind(run, function.node.args, function.defaults, given, named),
        }
    except functions.BindingError:
        return NotImplemented
    if (entry := signatures.enter(run, function, dict(bound))) is None:
        return silenced()
    gradients.note_unknown_pass(run)
    if rule := _rule_for(function):
        tensors: dict[str, api.Wanted] = {
            name: "tensor"
            for name, hint in entry.contract.parameters.items()
            if isinstance(hint, TensorHint)
        }
        try:
            result = Application(run, rule, bound, tensors).apply()
        except (Stop, RecursionError):
            raise
        except Exception as error:  # A faulty rule of the user's costs only this call its check.
            budgets.report_fault(run, run.site, error)
            return silenced()
        if result is not None:
            return result
    return entry.declared_result(run, f"{function.name} has no shapes in its signature")
