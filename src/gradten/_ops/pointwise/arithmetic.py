"""The arithmetic operators, with remainders, signs, powers, roots and interpolation."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from gradten._core.arguments import as_float, number, operand
from gradten._core.boundary import public
from gradten._core.dispatch import Derivative, Host, Op, Plan, apply, check, operation
from gradten._core.storage import Meta, is_tensor
from gradten._core.type_aliases import Tensor, TensorT
from gradten._formulas.derivatives import primitive
from gradten._formulas.formula import Formula
from gradten._formulas.pointwise import arithmetic as formulas
from gradten._formulas.pointwise.arithmetic import ADDCDIV, ADDCMUL, SQUARE
from gradten._ops.convert import sparse
from gradten._ops.pointwise.complex_numbers import lower_magnitude
from gradten._ops.pointwise.lowering import (
    binary,
    formula_op,
    lower_selection,
    pointwise,
    swap_operands,
)
from gradten._ops.recipes import pure
from gradten._rules.pointwise import arithmetic as rules
from gradten._spec.dtypes import FLOATS

__all__ = [
    "abs",
    "add",
    "addcdiv",
    "addcmul",
    "div",
    "divide",
    "floor_divide",
    "fmod",
    "lerp",
    "mul",
    "neg",
    "positive",
    "pow",
    "reciprocal",
    "remainder",
    "rsqrt",
    "sign",
    "sqrt",
    "square",
    "sub",
    "true_divide",
]


def _lower_additive(formula: Formula, result: Meta, a: object, b: object) -> Plan:
    if result.sparse:
        return sparse.plan_sparse_sum(result, subtract=formula is formulas.SUB)
    return pointwise(formula, result, a, b)


def _lower_scaling(formula: Formula, result: Meta, a: object, b: object) -> Plan:
    if result.sparse:
        again = MUL if formula is formulas.MUL else DIV
        index = 0 if isinstance(a, Meta) else 1
        derivative = Derivative(lambda g, factor: apply(again, (g, factor)), (1 - index,))
        return sparse.plan_on_values(formula, result, (a, b), derivative)
    return lower_selection(formula, result, a, b)


ADD = Op(rules.add, partial(_lower_additive, formulas.ADD))
SUB = Op(rules.sub, partial(_lower_additive, formulas.SUB))
_ADD_SCALED = formula_op(rules.add, formulas.ADD_SCALED)
_SUB_SCALED = formula_op(rules.sub, formulas.SUB_SCALED)
MUL = Op(rules.mul, partial(_lower_scaling, formulas.MUL))
DIV = Op(rules.div, partial(_lower_scaling, formulas.DIV))
_POW = formula_op(rules.pow_, formulas.POW)
_POWER_OF_TWO = Op(rules.pow_, lambda result, x, _: pointwise(formulas.SQUARE, result, x))
_TRUNCATED = formula_op(rules.div, formulas.TRUNCATED_QUOTIENT)
_SQRT = formula_op(rules.sqrt, formulas.SQRT)


@operation(rules.abs_)
def _ABS(result: Meta, x: Meta) -> Plan:
    return lower_magnitude(result, x) if x.dtype.is_complex else pointwise(formulas.ABS, result, x)


def _divide(a: object, b: object) -> Tensor:
    """A true division, in which a number counts as a float whatever the tensor's dtype is."""
    if is_tensor(a) and type(b) is type(a):
        return apply(DIV, (a, b))
    # One plan serves all floats, while each int beside an integer tensor would get its own.
    if type(b) is int:
        b = as_float(b)
    elif type(a) is int:
        a = as_float(a)
    return apply(DIV, (operand(a, b), operand(b, a)))


def _reflect(op: Op) -> Callable[[Tensor, complex], Tensor]:
    """A reflected operator, such as the `__radd__` that Python calls for `number + tensor`."""
    return public(lambda tensor, other: binary(op, other, tensor))


def _add_scaled(op: Op, input: Tensor | complex, other: Tensor | complex, alpha: complex) -> Tensor:
    if type(alpha) is int and alpha == 1:
        return binary(op, input, other)
    if (
        is_tensor(input)
        and is_tensor(other)
        and input._meta.dtype in FLOATS
        and not input._meta.sparse
    ):
        fused = _ADD_SCALED if op is ADD else _SUB_SCALED
        return apply(fused, (input, other, operand(number(alpha), input)))
    op.rule(*_for_rule(input, other), number(alpha))
    return binary(op, input, other * alpha)


def _for_rule(*operands: object) -> list[object]:
    return [x._meta.spec if is_tensor(x) else number(x) for x in operands]


@public
def add(input: Tensor | complex, other: Tensor | complex, *, alpha: complex = 1) -> Tensor:
    """`input + alpha * other`, broadcast.

    >>> gt.add(gt.tensor([1.0, 2.0]), 1).tolist()
    [2.0, 3.0]
    """
    return _add_scaled(ADD, input, other, alpha)


@public
def _sum(input: Tensor, other: Tensor | complex) -> Tensor:
    return binary(ADD, input, other)


@public
def sub(input: Tensor | complex, other: Tensor | complex, *, alpha: complex = 1) -> Tensor:
    """`input - alpha * other`, broadcast."""
    return _add_scaled(SUB, input, other, alpha)


@public
def _difference(input: Tensor, other: Tensor | complex) -> Tensor:
    return binary(SUB, input, other)


@public
def mul(input: Tensor | complex, other: Tensor | complex) -> Tensor:
    """`input * other`, broadcast. A bool may multiply any tensor, and an integer a float."""
    return binary(MUL, input, other)


@public
def div(
    input: Tensor | complex, other: Tensor | complex, *, rounding_mode: str | None = None
) -> Tensor:
    """`input / other`, broadcast. Integers and bools give float32, or the dtype of a float tensor.

    With the `rounding_mode` "floor" or "trunc" the quotient is whole, and the dtypes must match.

    >>> gt.div(gt.tensor([-7, 7]), 2).tolist()
    [-3.5, 3.5]
    >>> gt.div(gt.tensor([-7, 7]), 2, rounding_mode="trunc").tolist()
    [-3, 3]
    """
    if rounding_mode is None:
        return _divide(input, other)
    result = rules.div(*_for_rule(input, other), rounding_mode)
    # The rule has refused complex numbers.
    input, other = (x if is_tensor(x) else x.real for x in (input, other))
    if rounding_mode == "floor":
        return floor_divide(input, other)
    if result.dtype <= FLOATS:
        return binary(_TRUNCATED, input, other)
    return floor_divide(input - fmod(input, other), other)


@pure
def divide(
    input: Tensor | complex, other: Tensor | complex, *, rounding_mode: str | None = None
) -> Tensor:
    """Another name for `div`."""
    rules.divide(*_for_rule(input, other), rounding_mode)
    return div(input, other, rounding_mode=rounding_mode)


@pure
def true_divide(input: Tensor | complex, other: Tensor | complex) -> Tensor:
    """`input / other`, which is `div` without a `rounding_mode`."""
    rules.true_divide(*_for_rule(input, other))
    return _divide(input, other)


@public
def _quotient(input: Tensor, other: Tensor | complex) -> Tensor:
    return _divide(input, other)


@public
def _reflected_quotient(tensor: Tensor, other: complex) -> Tensor:
    return _divide(other, tensor)


@public
def pow(input: Tensor | complex, exponent: Tensor | complex) -> Tensor:
    """`input ** exponent`, broadcast."""
    if is_tensor(input) and type(exponent) in (int, float):
        if exponent == 2:
            return apply(_POWER_OF_TWO, (input,), (exponent,))
        # The general power takes many times as long.
        if exponent == 3 and input._meta.dtype.itemsize > 2:
            return binary(MUL, apply(_POWER_OF_TWO, (input,), (exponent,)), input)
        # The rule must see the exponent itself, to refuse a negative one.
        if isinstance(exponent, int) and not input._meta.dtype.is_inexact:
            return apply(_POW, (input, Host(exponent, exponent)))
    return binary(_POW, input, exponent)


@operation(rules.neg)
def _NEG(result: Meta, x: Meta) -> Plan:
    if x.sparse:
        negate: Callable[[Tensor], Tensor] = neg
        return sparse.plan_on_values(formulas.NEG, result, (x,), Derivative(negate))
    return pointwise(formulas.NEG, result, x)


@public
def neg(input: TensorT) -> TensorT:
    """`-input`."""
    no_out: TensorT | None = None
    return apply(_NEG, (input,), (), no_out)


@public
def abs(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The absolute value, which is real for a complex tensor too. Its gradient at 0 is 0."""
    return apply(_ABS, (input,), (), out)


@public
def sqrt(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The square root."""
    return apply(_SQRT, (input,), (), out)


_SIGN = formula_op(rules.sign, formulas.SIGN)
_FLOOR_DIVIDE = formula_op(rules.floor_divide, primitive("floor_divide"))
_REMAINDER = formula_op(rules.remainder, primitive("remainder"))
_FMOD = formula_op(rules.fmod, primitive("fmod"))


@public
def sign(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """-1, 0 or 1. The sign of NaN is 0.

    >>> gt.sign(gt.tensor([-3, 0, 2])).tolist()
    [-1, 0, 1]
    """
    return apply(_SIGN, (input,), (), out)


@public
def floor_divide(input: Tensor | float, other: Tensor | float) -> Tensor:
    """`input // other`, broadcast and rounded down, as in Python.

    A zero in an integer divisor is an error on the CPU, and gives 0 on a GPU.

    >>> (gt.tensor([-7, 7]) // 2).tolist()
    [-4, 3]
    """
    return binary(_FLOOR_DIVIDE, input, other)


@public
def remainder(input: Tensor | float, other: Tensor | float) -> Tensor:
    """`input % other`, broadcast. It has the sign of `other`, as in Python.

    >>> (gt.tensor([-7, 7]) % 3).tolist()
    [2, 1]
    """
    return binary(_REMAINDER, input, other)


@public
def fmod(input: Tensor | float, other: Tensor | float) -> Tensor:
    """The remainder that has the sign of `input`, as in C.

    >>> gt.fmod(gt.tensor([-7, 7]), 3).tolist()
    [-1, 1]
    """
    return binary(_FMOD, input, other)


@public
def positive(input: TensorT) -> TensorT:
    """`+input`: the same tensor.

    >>> (+gt.tensor([-1, 2])).tolist()
    [-1, 2]
    """
    check(rules.positive, (input,))
    return input


_RSQRT = formula_op(rules.rsqrt, formulas.RSQRT)
_RECIPROCAL = formula_op(rules.reciprocal, formulas.RECIPROCAL)
_SQUARE = formula_op(rules.square, SQUARE)
_ADDCMUL = formula_op(rules.addcmul, ADDCMUL)
_ADDCDIV = formula_op(rules.addcdiv, ADDCDIV)
_LERP = formula_op(rules.lerp, formulas.LERP)


@public
def square(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """`input * input`.

    >>> gt.square(gt.tensor([-2, 3])).tolist()
    [4, 9]
    """
    return apply(_SQUARE, (input,), (), out)


@public
def rsqrt(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """`1 / sqrt(input)`.

    >>> round(gt.rsqrt(gt.tensor(4.0)).item(), 4)
    0.5
    """
    return apply(_RSQRT, (input,), (), out)


@public
def reciprocal(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """`1 / input`.

    >>> round(gt.reciprocal(gt.tensor(4.0)).item(), 4)
    0.25
    """
    return apply(_RECIPROCAL, (input,), (), out)


@pure
def lerp(input: Tensor, end: Tensor | complex, weight: Tensor | complex) -> Tensor:
    """`input + weight * (end - input)`, broadcast. A weight of 0 or 1 gives that end exactly.

    >>> gt.lerp(gt.tensor([0.0, 2.0]), gt.tensor([4.0, 4.0]), 0.25).tolist()
    [1.0, 2.5]
    """
    return apply(_LERP, (input, operand(end, input), operand(weight, input)))


@pure
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: complex = 1) -> Tensor:
    """`input + value * tensor1 * tensor2`, broadcast, in one pass.

    >>> gt.addcmul(gt.ones(1), gt.tensor([2.0]), gt.tensor([3.0]), value=0.5).tolist()
    [4.0]
    """
    return apply(_ADDCMUL, (input, tensor1, tensor2, operand(number(value), input)))


@pure
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: complex = 1) -> Tensor:
    """`input + value * tensor1 / tensor2`, broadcast, in one pass.

    >>> gt.addcdiv(gt.ones(1), gt.tensor([3.0]), gt.tensor([2.0]), value=2).tolist()
    [4.0]
    """
    return apply(_ADDCDIV, (input, tensor1, tensor2, operand(number(value), input)))


class Methods:
    __slots__ = ()

    abs = abs
    add = add
    addcdiv = addcdiv
    addcmul = addcmul
    div = div
    divide = divide
    floor_divide = floor_divide
    fmod = fmod
    lerp = lerp
    mul = mul
    neg = neg
    positive = positive
    pow = pow
    reciprocal = reciprocal
    remainder = remainder
    rsqrt = rsqrt
    sign = sign
    sqrt = sqrt
    square = square
    sub = sub
    true_divide = true_divide

    __abs__ = abs
    __add__ = _sum
    __mul__ = mul
    __neg__ = neg
    __pow__ = pow
    __sub__ = _difference
    __truediv__ = _quotient
    __radd__ = _reflect(ADD)
    __rmul__ = _reflect(MUL)
    __rpow__ = _reflect(_POW)
    __rsub__ = _reflect(SUB)
    __rtruediv__ = _reflected_quotient
    __floordiv__ = floor_divide
    __mod__ = remainder
    __pos__ = positive
    __rfloordiv__ = swap_operands(floor_divide)
    __rmod__ = swap_operands(remainder)
