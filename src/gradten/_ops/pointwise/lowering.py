"""How a formula becomes the plan of a pointwise operation. Nothing here is public."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial, reduce
from operator import itemgetter
from typing import Any

from gradten._backend.common import COMPLEX
from gradten._backend.protocol import Array, Kernel
from gradten._core.arguments import as_element, operand
from gradten._core.boundary import public
from gradten._core.dispatch import RESULT, Derivative, Host, Op, Operand, Plan, apply, wrap
from gradten._core.plans import PointwiseKernel
from gradten._core.storage import Handle, Meta
from gradten._core.type_aliases import Tensor
from gradten._formulas.derivatives import with_derivatives
from gradten._formulas.expr import Input
from gradten._formulas.formula import GRADIENT, Formula
from gradten._formulas.formula import RESULT as RESULT_NAME
from gradten._ops.pointwise.primitives import conjugate, real_part
from gradten._ops.reduce.primitives import sum_to
from gradten._rules.common.broadcasting import broadcast
from gradten._rules.common.operands import any_gradient
from gradten._rules.common.table import Rule, comparing_sizes
from gradten._spec import dtypes
from gradten._spec.spec import Spec

# From this size on, the pass over memory that a separate sum of gradients takes is worth a kernel.
_ADDED_FROM = 1 << 16


def pointwise(
    formula: Formula,
    result: Meta,
    *operands: object,
    constants: tuple[float, ...] = (),
    compute: str | None = None,
) -> Plan:
    """The plan that computes `formula` for each element of the result.

    The formula's inputs are the `operands`, each a `Meta` or a number, and then the `constants`.
    The arithmetic is done in the dtype `compute`, which by default is the result's.
    """
    constants = constants and tuple([as_element(result.dtype, constant) for constant in constants])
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
    if result.dtype.is_complex:
        derivatives = list(map(_conjugated, derivatives, operands))
    plan = Plan(_with_constants(kernel, constants), *derivatives)
    plan.pointwise = PointwiseKernel(formula, compute, constants, kernel, plan.kernel)
    return plan


def formula_op(rule: Rule[Spec], formula: Formula) -> Op:
    """The operation that applies `formula` to its operands, and has no options."""
    return Op(comparing_sizes(rule), partial(pointwise, formula))


def holomorphic_op(rule: Rule[Spec], on_reals: Formula, on_complex: Formula) -> Op:
    """`formula_op`, for a function that needs another formula for complex numbers."""

    def lower(result: Meta, *operands: object) -> Plan:
        return pointwise(on_complex if result.dtype.is_complex else on_reals, result, *operands)

    return Op(comparing_sizes(rule), lower)


def option_op(rule: Rule[Spec], formula: Formula) -> Op:
    """The operation that applies `formula` to one operand, with its options as the constants."""

    def lower(result: Meta, x: Meta, *options: float) -> Plan:
        return pointwise(formula, result, x, constants=options)

    return Op(comparing_sizes(rule), lower)


def _with_constants(kernel: Kernel, constants: tuple[float, ...]) -> Kernel:
    """`kernel`, with the `constants` passed after its operand. Only unary formulas have any."""
    if not constants:
        return kernel

    def call(x: Array, out: Array = None) -> Array:
        return kernel(x, *constants) if out is None else kernel(x, *constants, out=out)

    def call_with_one(x: Array, out: Array = None) -> Array:
        return kernel(x, first) if out is None else kernel(x, first, out=out)

    # Unpacking a tuple of arguments would double the cost of the call.
    first = constants[0]
    return call_with_one if len(constants) == 1 else call


def _derivative(
    forward: Formula, name: str, shape: tuple[int, ...], operands: int, constants: tuple[float, ...]
) -> Derivative:
    formula = forward.derivatives[name]
    if (inputs := _derivative_inputs(forward, name, operands)) is None:
        return Derivative(lambda gradient: sum_to(gradient, shape))
    needs, order = inputs
    fixed: tuple[Operand, ...] = tuple([Host(constant, None) for constant in constants])

    # With one index, `itemgetter` would give an item and no tuple.
    arrange = itemgetter(*order) if len(order) > 1 else lambda xs: tuple([xs[i] for i in order])
    options = (formula,)

    def function(*given: Operand) -> Tensor:
        share: Tensor = apply(_EVALUATE, arrange(given + fixed), options)
        return share if share._meta.shape == shape else sum_to(share, shape)

    def add_to(total: Tensor, is_spare: bool, gradient: Tensor, *saved: Operand) -> Tensor | None:
        meta = total._meta
        is_alike = meta.shape == gradient._meta.shape and meta.dtype is gradient._meta.dtype
        if not is_alike or meta.sparse or gradient._meta.sparse or meta.device != "cpu":
            return None
        if meta.dtype not in dtypes.WIDE_FLOATS or meta.shape != shape or meta.requires_grad:
            return None
        values = (gradient, *saved, *fixed)
        operands = (total, *[values[i] for i in order])
        plan = _EVALUATE.plan(*[x._meta for x in operands], _added_to_total(formula))
        out = total._value.data if is_spare else None
        return wrap(meta, plan.kernel(*[x._value.data for x in operands], out=out))

    if math.prod(shape) >= _ADDED_FROM:
        vars(function)["add_to"] = add_to
    return Derivative(function, needs)


@lru_cache(1024)
def _derivative_inputs(
    forward: Formula, name: str, operands: int
) -> tuple[tuple[int, ...], list[int]] | None:
    """A derivative's `needs`, and where its formula's inputs are among its arguments and constants.

    This is `None` for a derivative that is the gradient itself.
    """
    formula = forward.derivatives[name]
    if formula.body == Input(GRADIENT):
        return None
    places = {RESULT_NAME: RESULT} | {key: i for i, key in enumerate(forward.inputs[:operands])}
    saved = [key for key in formula.inputs if key in places]
    available = [GRADIENT, *saved, *forward.inputs[operands:]]
    return tuple(places[key] for key in saved), [available.index(key) for key in formula.inputs]


@lru_cache(1024)
def _added_to_total(formula: Formula) -> Formula:
    # No other input can have this name, which is not an identifier.
    total = Input("(total)")
    return Formula(formula.name, (total.name, *formula.inputs), total + formula.body)


def _conjugated(derivative: Derivative | None, x: object) -> Derivative | None:
    """The derivative for the operand `x` of a complex formula, which must be holomorphic.

    The gradient is multiplied by the conjugate of the slope. A real operand gets the real part.
    """
    if derivative is None or not isinstance(x, Meta):
        return None
    function, is_complex = derivative.function, x.dtype.is_complex

    def conjugated(gradient: Tensor, *saved: Operand) -> Tensor:
        if len(saved) > 1:
            share = conjugate(function(conjugate(gradient), *saved))
        else:
            # The slope at the conjugate is the conjugate of the slope, and takes one pass fewer.
            share = function(gradient, *map(_conjugate_operand, saved))
        return share if is_complex else real_part(share)

    return Derivative(conjugated, derivative.needs)


def _conjugate_operand(x: Operand) -> Operand:
    return Host(x._value.data.conjugate(), x._meta) if isinstance(x, Host) else conjugate(x)


def like_first(*arguments: object) -> Spec:
    """The rule of a formula within another operation: the first tensor's type, broadcast."""
    tensors = [x for x in arguments if isinstance(x, Spec)]
    shape = reduce(broadcast, (x.shape for x in tensors))
    return replace(tensors[0].shaped(shape), gradient=any_gradient(tensors))


def _lower_evaluation(result: Meta, *arguments: object) -> Plan:
    *operands, formula = arguments
    assert isinstance(formula, Formula)
    return pointwise(formula, result, *operands)


_EVALUATE = Op(comparing_sizes(Rule("backward", like_first)), _lower_evaluation)


def binary(op: Op, a: object, b: object) -> Tensor:
    """Apply `op` to two tensors, or to a tensor and a number."""
    if isinstance(a, Handle):
        other: Any = b if type(b) is type(a) else operand(b, a)
        return apply(op, (a, other))  # type: ignore[arg-type]
    return apply(op, (operand(a, b), operand(b, a)))


def swap_operands(function: Callable[..., Tensor]) -> Callable[[Tensor, float], Tensor]:
    """The method behind `number & tensor`."""
    return public(lambda tensor, number: function(number, tensor))


def lower_selection(formula: Formula, result: Meta, *operands: object) -> Plan:
    """`pointwise`, for a formula whose result may be bools. Kernels compute those as uint8."""
    compute = "uint8" if result.dtype is dtypes.bool else None
    return pointwise(formula, result, *operands, compute=compute)


def lower_truth(formula: Formula, result: Meta, *operands: object) -> Plan:
    """`pointwise`, computed in a dtype that rounds no operand to zero."""
    wide = {x.array_type.dtype for x in operands if isinstance(x, Meta)} - {"bool"}
    widest = "complex128" if wide & COMPLEX else "float64"
    compute = widest if len(wide) > 1 else wide.pop() if wide else "uint8"
    return pointwise(formula, result, *operands, compute=compute)


def pass_through(gradient: Tensor) -> Tensor:
    """The derivative of an operation that gives its operand's values."""
    return gradient
