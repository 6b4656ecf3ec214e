"""Writes to a tensor. A write keeps the shape, dtype and device, but may give a gradient."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from gradten._checker import functions, operators
from gradten._checker.contracts import refusals
from gradten._checker.heap import MISSING
from gradten._checker.libraries.tensors import api, applying, gradients, members, operations
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Run
from gradten._checker.values import Items, Keywords, Opaque, silenced
from gradten._rules.common.table import Rule
from gradten._rules.training.gradients import set_grad
from gradten._rules.write import assignment, in_place
from gradten._rules.write.requires_grad import requires_grad_
from gradten._rules.write.set_data import set_data
from gradten._spec import dtypes
from gradten._spec.spec import Spec

RESHAPING = ("resize_", "squeeze_", "t_", "transpose_", "unsqueeze_")
"""PyTorch's writes that change a shape. gradten lacks them."""

_ASSIGNED = Rule("item assignment", assignment.assigned)
_COPIED = Rule("copy_", assignment.copy_)
# These give bools, which the write turns into zeros and ones.
_PREDICATES = (
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
    "logical_and",
    "logical_or",
    "logical_not",
    "logical_xor",
)


def check_trainable(run: Run, target: Tensor, writer: str) -> None:
    """Refuse a write to a leaf, or to a view of one, while gradients are recorded."""
    own = target.now(run)
    while own.is_sure_view and own.parents:
        own = own.parents[0]
    # What `to` makes of a parameter stops being a leaf at such a write.
    is_leaf = own.leaf and not own.parents and not own.is_joined
    if is_leaf and own.recorded is True and gradients.is_recording(run) is True:
        operands = [("target", target.describe(run))]
        refusals.report(run, in_place.write_to_trainable().during(writer, operands))


def overwrite(run: Run, target: Tensor, source: object, spec: Spec | None = None) -> None:
    """Note that the target now holds, in whole or in part, what `source` describes."""
    old = target.now(run)
    new = old.after_write(may_gain_gradient=False)
    given = source.now(run) if isinstance(source, Tensor) else None
    is_unknown = isinstance(source, Opaque) and source.kind is None
    recorded = given.recorded if given else None if is_unknown else False
    mode = gradients.is_recording(run)
    if spec:
        new.made_spec = spec
    if (
        recorded is not False
        and mode is not False
        and old.made_spec.dtype & dtypes.INEXACT
        and not old.leaf
    ):
        is_sure = recorded is True and mode is True
        new.made_spec = replace(
            new.made_spec, gradient=True if is_sure else old.made_spec.gradient or None
        )
        new.recorded = True if is_sure else old.recorded or None
        is_whole = spec is not None and given is not None
        new.parents = (given,) if given and is_whole else ()
        new.possible_parents = (old, given) if given else (old,)
        new.operation, new.operands, new.saves = "", (old,), False
        new.has_unknown_parents = is_unknown
        if target.memory:
            run.heap.set(target.shared_memory(), "gradient", True)
    elif spec:
        new.made_spec = replace(spec, gradient=old.made_spec.gradient)
    if target.memory:
        run.heap.set(target.shared_memory(), "written", True)
    if (
        old.knows_values
        or new.made_spec != old.made_spec
        or (new.recorded is not False and not old.leaf)
    ):
        target.become(run, new)


@cache
def _augmented(operator: str) -> Rule[object] | None:
    rule = members.rule_for_operator(operator)
    if rule is None or operator == "matmul":
        return None
    return in_place.augmented(f"{operators.SYMBOLS[operator]}=", rule)


def update(run: Run, target: Tensor, operator: str, other: object) -> object:
    """`target += other` or the like."""
    rule = _augmented(operator)
    if rule is None:
        return NotImplemented
    reported = len(run.problems)
    result = members.operate(run, target, operator, other, reflected=False)
    if not isinstance(result, Tensor):
        return target if len(run.problems) > reported else result
    accepted = applying.Application(
        run, rule, {"target": target, "other": other}, {"other": "operand"}
    ).result()
    if accepted is None or not isinstance(spec := accepted.result, Spec):
        return target
    check_trainable(run, target, rule.name)
    old = target.spec(run)
    overwrite(run, target, result, replace(spec, shape=old.shape))
    # The name is bound to a result that has the names of `target + other`.
    return target.seen_as(run, replace(target.spec(run), shape=spec.shape))


def store_subscript(run: Run, target: Tensor, key: object, value: object) -> object:
    if value is MISSING:
        return NotImplemented
    part = members.subscript(run, target, key)
    if isinstance(part, Tensor):
        applying.Application(run, _ASSIGNED, {"target": part, "value": value}).result()
        check_trainable(run, target, _ASSIGNED.name)
    overwrite(run, target, value)
    return None


def store_attribute(run: Run, target: Tensor, name: str, value: object) -> object:
    if name == "requires_grad":
        set_requires_grad(run, target, value)
    elif name == "grad":
        gradients.note_unknown_pass(run)
        if isinstance(value, Tensor):
            applying.Application(run, set_grad, {"tensor": target, "gradient": value}).result()
    elif name == "data":
        if isinstance(value, Tensor):
            applying.Application(run, set_data, {"tensor": target, "value": value}).result()
        overwrite(run, target, None)
    elif name in ("real", "imag"):
        part = members.attribute(run, target, name)
        if isinstance(part, Tensor):
            applying.Application(run, _ASSIGNED, {"target": part, "value": value}).result()
            check_trainable(run, target, name)
        overwrite(run, target, value)
    elif not api.exists(f"gradten.Tensor.{name}") and name not in ("_meta", "_value"):
        remedy = members.remedy_for(name) or "keep your own marks in a set or a dict of tensors"
        message = f'a tensor takes no attribute "{name}"\n  {remedy}'
        run.refuse("attr-defined", message, raises=("AttributeError",))
    return None


def set_requires_grad(run: Run, target: Tensor, flag: object = True) -> object:
    if applying.Application(run, requires_grad_, {"input": target, "requires_grad": flag}).result():
        switch_recording(run, target, flag if isinstance(flag, bool) else None)
    return target


def switch_recording(run: Run, target: Tensor, flag: bool | None) -> None:
    """Start or stop recording gradients for a tensor. `None` means that it is not known which."""
    old = target.now(run)
    # A joined tensor stands for several parameters, and for each of them only perhaps.
    for each in gradients.leaves_of(target) if target.is_joined and target.role else ():
        if not each.is_joined and each.now(run).recorded is not flag:
            switch_recording(run, each, None)
    if old.recorded is flag:
        return
    gradient = old.made_spec.gradient if flag is False else flag or old.made_spec.gradient or None
    new = old.copy(replace(old.made_spec, gradient=gradient))
    new.recorded, new.leaf, new.parents, new.is_cut = flag, old.leaf or target, (), False
    target.become(run, new)
    if target.memory and flag is not False:
        run.heap.set(target.shared_memory(), "gradient", True)


def assign(call: applying.Application) -> None:
    if call.result() and isinstance(target := call.values.get("input"), Tensor):
        overwrite(call.run, target, call.values.get("value"))


def write_out(run: Run, rule: Rule[object], result: Tensor, out: Tensor) -> object:
    accepted = refusals.attempt(
        run, lambda specs: rule.into(*specs), (result.spec(run), out.spec(run))
    )
    if accepted is None:
        return silenced()
    overwrite(run, out, result, accepted.result)
    return out


@cache
def model_of(name: str) -> functions.Native:
    """The model of a method whose name ends in an underscore."""

    def model(run: Run, target: Tensor, /, *given: object, **named: object) -> object:
        _write_by_method(run, name, target, given, named)
        return target

    return functions.Native(f"gradten.Tensor.{name}", model, takes_unknowns=True)


def _write_by_method(run: Run, name: str, target: Tensor, given: Items, named: Keywords) -> None:
    plain = f"gradten.Tensor.{name[:-1]}"
    if name not in ("requires_grad_", "detach_"):
        check_trainable(run, target, name)
    if name == "requires_grad_":
        set_requires_grad(run, target, *given[:1], *named.values())
    elif name == "detach_":
        old = target.spec(run)
        target.become(run, Tensor(replace(old, gradient=False)))
    elif name in ("copy_", "fill_") and given:
        applying.Application(run, _COPIED, {"target": target, "src": given[0]}).result()
        overwrite(run, target, given[0])
    elif name != "bernoulli_" and api.exists(plain) and operations.rule_of(plain):
        named = {
            "src" if name == "scatter_" and key == "value" else key: x for key, x in named.items()
        }
        result = operations.call(run, plain, (target, *given), named)
        if isinstance(result, Tensor) and name[:-1] not in _PREDICATES:
            applying.Application(
                run, in_place.fitting(name), {"target": target, "result": result}
            ).result()
        overwrite(run, target, result, target.spec(run))
    else:
        api.bind(run, f"gradten.Tensor.{name}", given, named)
        overwrite(run, target, None)
