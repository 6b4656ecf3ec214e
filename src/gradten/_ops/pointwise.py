"""Plans for pointwise operations, made from their formulas."""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce
from typing import TYPE_CHECKING

from gradten._backend.protocol import Array, Kernel
from gradten._core.arguments import as_float
from gradten._core.dispatch import RESULT, Derivative, Host, Op, Operand, Plan, apply
from gradten._core.plans import Pointwise
from gradten._core.storage import Meta
from gradten._formulas.derivatives import with_derivatives
from gradten._formulas.expr import Input
from gradten._formulas.formula import GRADIENT, Formula
from gradten._formulas.formula import RESULT as RESULT_NAME
from gradten._ops.reductions import sum_to
from gradten._rules.broadcasting import broadcast
from gradten._rules.operands import any_gradient
from gradten._rules.table import Rule
from gradten._spec.spec import Spec

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor


def pointwise(
    formula: Formula,
    result: Meta,
    *operands: object,
    constants: tuple[float, ...] = (),
    compute: str | None = None,
) -> Plan:
    """The formula's inputs are the `operands` (a `Meta`, or else a number), then `constants`.

    It computes in the result's dtype unless told otherwise.
    """
    convert = as_float if result.dtype.is_floating_point else int
    constants = tuple(convert(constant) for constant in constants)
    types = [x.array_type if isinstance(x, Meta) else None for x in (*operands, *constants)]
    compute = compute or result.array_type.dtype
    kernel = result.backend.pointwise(formula, types, compute, result.array_type)
    if result.requires_grad and not formula.derivatives:
        formula = with_derivatives(formula)
    derivatives = [
        _derivative(formula, name, x.shape, len(operands), constants)
        if isinstance(x, Meta) and x.requires_grad and name in formula.derivatives
        else None
        for name, x in zip(formula.inputs, operands, strict=False)
    ]
    plan = Plan(_with_constants(kernel, constants), *derivatives)
    plan.pointwise = Pointwise(formula, compute, constants, kernel, plan.kernel)
    return plan


def formula_op(rule: Rule[Spec], formula: Formula) -> Op:
    """The operation that applies `formula` to its operands, and has no options."""
    return Op(rule, partial(pointwise, formula))


def _with_constants(kernel: Kernel, constants: tuple[float, ...]) -> Kernel:
    """Only unary operations have constants."""
    if not constants:
        return kernel

    def call(x: Array, out: Array = None) -> Array:
        return kernel(x, *constants) if out is None else kernel(x, *constants, out=out)

    def call_with_one(x: Array, out: Array = None) -> Array:
        return kernel(x, first) if out is None else kernel(x, first, out=out)

    # Unpacking costs as much again as the call.
    first = constants[0]
    return call_with_one if len(constants) == 1 else call


def _derivative(
    forward: Formula, name: str, shape: tuple[int, ...], operands: int, constants: tuple[float, ...]
) -> Derivative:
    formula = forward.derivatives[name]
    if formula.body == Input(GRADIENT):
        return Derivative(lambda gradient: sum_to(gradient, shape))
    places = {RESULT_NAME: RESULT} | {key: i for i, key in enumerate(forward.inputs[:operands])}
    saved = [key for key in formula.inputs if key in places]
    fixed = [Host(constant, None) for constant in constants]
    available = [GRADIENT, *saved, *forward.inputs[operands:]]
    order = [available.index(key) for key in formula.inputs]

    def function(*given: Operand) -> Tensor:
        values = (*given, *fixed)
        return sum_to(apply(_EVALUATE, tuple([values[i] for i in order]), (formula,)), shape)

    return Derivative(function, tuple(places[key] for key in saved))


def like_first(*arguments: object) -> Spec:
    """The rule of a formula within a derivative. The first tensor gives the result its dtype."""
    tensors = [x for x in arguments if isinstance(x, Spec)]
    shape = reduce(broadcast, (x.shape for x in tensors))
    return replace(tensors[0].shaped(shape), gradient=any_gradient(tensors))


def _lower_evaluation(result: Meta, *arguments: object) -> Plan:
    *operands, formula = arguments
    assert isinstance(formula, Formula)
    return pointwise(formula, result, *operands)


_EVALUATE = Op(Rule("backward", like_first), _lower_evaluation)
