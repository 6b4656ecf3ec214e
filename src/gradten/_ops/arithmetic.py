"""Arithmetic, elementary functions, comparison and selection."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, overload

from gradten._core.arguments import as_float, number, operand
from gradten._core.boundary import public
from gradten._core.dispatch import Derivative, Host, Op, Plan, apply, check, operation
from gradten._core.storage import Meta, is_tensor
from gradten._formulas import arithmetic as formulas
from gradten._formulas.formula import Formula
from gradten._ops import sparse
from gradten._ops.pointwise import formula_op, pointwise
from gradten._rules import arithmetic as rules
from gradten._spec.dtypes import FLOATS

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor, TensorT

__all__ = [
    "abs",
    "add",
    "div",
    "divide",
    "eq",
    "exp",
    "ge",
    "gt",
    "le",
    "log",
    "lt",
    "mul",
    "ne",
    "neg",
    "pow",
    "sqrt",
    "sub",
    "true_divide",
    "where",
]


def _lower_additive(formula: Formula, result: Meta, a: object, b: object) -> Plan:
    if result.sparse:
        return sparse.add(result, subtract=formula is formulas.SUB)
    return pointwise(formula, result, a, b)


def _lower_scaling(formula: Formula, result: Meta, a: object, b: object) -> Plan:
    if result.sparse:
        again = MUL if formula is formulas.MUL else DIV
        index = 0 if isinstance(a, Meta) else 1
        derivative = Derivative(lambda g, factor: apply(again, (g, factor)), (1 - index,))
        return sparse.on_values(formula, result, (a, b), derivative)
    compute = "uint8" if result.array_type.dtype == "bool" else None
    return pointwise(formula, result, a, b, compute=compute)


def _lower_comparison(formula: Formula, result: Meta, a: object, b: object) -> Plan:
    dtype = next(x for x in (a, b) if isinstance(x, Meta)).array_type.dtype
    return pointwise(formula, result, a, b, compute="uint8" if dtype == "bool" else dtype)


ADD = Op(rules.add, partial(_lower_additive, formulas.ADD))
SUB = Op(rules.sub, partial(_lower_additive, formulas.SUB))
_ADD_SCALED = formula_op(rules.add, formulas.ADD_SCALED)
_SUB_SCALED = formula_op(rules.sub, formulas.SUB_SCALED)
MUL = Op(rules.mul, partial(_lower_scaling, formulas.MUL))
DIV = Op(rules.div, partial(_lower_scaling, formulas.DIV))
EQ = Op(rules.eq, partial(_lower_comparison, formulas.EQ))
NE = Op(rules.ne, partial(_lower_comparison, formulas.NE))
LT = Op(rules.lt, partial(_lower_comparison, formulas.LT))
LE = Op(rules.le, partial(_lower_comparison, formulas.LE))
GT = Op(rules.gt, partial(_lower_comparison, formulas.GT))
GE = Op(rules.ge, partial(_lower_comparison, formulas.GE))
_POW = formula_op(rules.pow_, formulas.POW)
_SQUARE = Op(rules.pow_, lambda result, x, _: pointwise(formulas.SQUARE, result, x))
_TRUNCATED = formula_op(rules.div, formulas.TRUNCATED_QUOTIENT)
_ABS = formula_op(rules.abs_, formulas.ABS)
_EXP = formula_op(rules.exp, formulas.EXP)
_LOG = formula_op(rules.log, formulas.LOG)
_SQRT = formula_op(rules.sqrt, formulas.SQRT)


def binary(op: Op, a: object, b: object) -> Tensor:
    """Apply `op` to two tensors, or to a tensor and a number."""
    if is_tensor(a) and type(b) is type(a):
        return apply(op, (a, b))
    return apply(op, (operand(a, b), operand(b, a)))


def _divided(a: object, b: object) -> Tensor:
    """`binary` for a true division, in which a number counts as a float beside any tensor."""
    if is_tensor(a) and type(b) is type(a):
        return apply(DIV, (a, b))
    # One plan serves all floats, while each int beside an integer tensor would get its own.
    if type(b) is int:
        b = as_float(b)
    elif type(a) is int:
        a = as_float(a)
    return apply(DIV, (operand(a, b), operand(b, a)))


def _reflected(op: Op) -> Callable[[Tensor, float], Tensor]:
    """The method behind `number + tensor`."""
    return public(lambda tensor, other: binary(op, other, tensor))


def _scaled(op: Op, input: Tensor | float, other: Tensor | float, alpha: float) -> Tensor:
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
def add(input: Tensor | float, other: Tensor | float, *, alpha: float = 1) -> Tensor:
    """`input + alpha * other`, broadcast.

    >>> gt.add(gt.tensor([1.0, 2.0]), 1).tolist()
    [2.0, 3.0]
    """
    return _scaled(ADD, input, other, alpha)


@public
def _sum(input: Tensor, other: Tensor | float) -> Tensor:
    return binary(ADD, input, other)


@public
def sub(input: Tensor | float, other: Tensor | float, *, alpha: float = 1) -> Tensor:
    """`input - alpha * other`, broadcast."""
    return _scaled(SUB, input, other, alpha)


@public
def _difference(input: Tensor, other: Tensor | float) -> Tensor:
    return binary(SUB, input, other)


@public
def mul(input: Tensor | float, other: Tensor | float) -> Tensor:
    """`input * other`, broadcast. A bool may multiply any tensor, and an integer a float."""
    return binary(MUL, input, other)


@public
def div(
    input: Tensor | float, other: Tensor | float, *, rounding_mode: str | None = None
) -> Tensor:
    """`input / other`, broadcast. Integers and bools give float32, or the dtype of a float tensor.

    With the `rounding_mode` "floor" or "trunc" the quotient is whole, and the dtypes must match.

    >>> gt.div(gt.tensor([-7, 7]), 2).tolist()
    [-3.5, 3.5]
    >>> gt.div(gt.tensor([-7, 7]), 2, rounding_mode="trunc").tolist()
    [-3, 3]
    """
    if rounding_mode is None:
        return _divided(input, other)
    # That module builds on this one.
    from gradten._ops.elementwise.rounding import floor_divide, fmod

    result = rules.div(*_for_rule(input, other), rounding_mode)
    if rounding_mode == "floor":
        return floor_divide(input, other)
    if result.dtype <= FLOATS:
        return binary(_TRUNCATED, input, other)
    return floor_divide(input - fmod(input, other), other)


@public
def divide(
    input: Tensor | float, other: Tensor | float, *, rounding_mode: str | None = None
) -> Tensor:
    """Another name for `div`."""
    rules.divide(*_for_rule(input, other), rounding_mode)
    return div(input, other, rounding_mode=rounding_mode)


@public
def true_divide(input: Tensor | float, other: Tensor | float) -> Tensor:
    """`input / other`, which is `div` without a `rounding_mode`."""
    rules.true_divide(*_for_rule(input, other))
    return _divided(input, other)


@public
def _quotient(input: Tensor, other: Tensor | float) -> Tensor:
    return _divided(input, other)


@public
def _reflected_quotient(tensor: Tensor, other: float) -> Tensor:
    return _divided(other, tensor)


@public
def pow(input: Tensor | float, exponent: Tensor | float) -> Tensor:
    """`input ** exponent`, broadcast."""
    if is_tensor(input) and type(exponent) in (int, float):
        if exponent == 2:
            return apply(_SQUARE, (input,), (exponent,))
        # The general power has no vector form, and takes many times as long.
        if exponent == 3 and input._meta.dtype.itemsize > 2:
            return binary(MUL, apply(_SQUARE, (input,), (exponent,)), input)
        # The rule looks at the exponent's sign.
        if isinstance(exponent, int) and not input._meta.dtype.is_floating_point:
            return apply(_POW, (input, Host(exponent, exponent)))
    return binary(_POW, input, exponent)


@public
def eq(input: Tensor | float, other: Tensor | float) -> Tensor:
    """`input == other`, broadcast, as a bool tensor."""
    return binary(EQ, input, other)


@public
def ne(input: Tensor | float, other: Tensor | float) -> Tensor:
    """`input != other`, broadcast, as a bool tensor."""
    return binary(NE, input, other)


@public
def lt(input: Tensor | float, other: Tensor | float) -> Tensor:
    """`input < other`, broadcast, as a bool tensor."""
    return binary(LT, input, other)


@public
def le(input: Tensor | float, other: Tensor | float) -> Tensor:
    """`input <= other`, broadcast, as a bool tensor."""
    return binary(LE, input, other)


@public
def gt(input: Tensor | float, other: Tensor | float) -> Tensor:
    """`input > other`, broadcast, as a bool tensor."""
    return binary(GT, input, other)


@public
def ge(input: Tensor | float, other: Tensor | float) -> Tensor:
    """`input >= other`, broadcast, as a bool tensor."""
    return binary(GE, input, other)


@operation(rules.neg)
def _NEG(result: Meta, x: Meta) -> Plan:
    if x.sparse:
        negate: Callable[[Tensor], Tensor] = neg
        return sparse.on_values(formulas.NEG, result, (x,), Derivative(negate))
    return pointwise(formulas.NEG, result, x)


@public
def neg(input: TensorT) -> TensorT:
    """`-input`."""
    no_out: TensorT | None = None
    return apply(_NEG, (input,), (), no_out)


@public
def abs(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The absolute value. Its gradient at 0 is 0."""
    return apply(_ABS, (input,), (), out)


@public
def exp(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The exponential."""
    return apply(_EXP, (input,), (), out)


@public
def log(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The natural logarithm."""
    return apply(_LOG, (input,), (), out)


@public
def sqrt(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The square root."""
    return apply(_SQRT, (input,), (), out)


@operation(rules.choice)
def _WHERE(result: Meta, *operands: object) -> Plan:
    compute = "uint8" if result.array_type.dtype == "bool" else None
    return pointwise(formulas.WHERE, result, *operands, compute=compute)


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Tensor, input: Tensor | float, other: Tensor | float) -> Tensor: ...
@public
def where(
    condition: Tensor, input: Tensor | float | None = None, other: Tensor | float | None = None
) -> Tensor | tuple[Tensor, ...]:
    """`input` where the bool `condition` holds and `other` elsewhere, all three broadcast.

    With a condition alone, the indices at which it holds: one vector for each dim.

    >>> x = gt.tensor([-1.0, 2.0])
    >>> gt.where(x > 0, x, 0.0).tolist()
    [0.0, 2.0]
    """
    if input is None or other is None:
        check(rules.where, (condition,), *(None if x is None else 0 for x in (input, other)))
        return condition.nonzero(as_tuple=True)
    return apply(_WHERE, (condition, operand(input, other), operand(other, input)))


class Methods:
    __slots__ = ()

    abs = abs
    add = add
    div = div
    divide = divide
    eq = eq
    exp = exp
    ge = ge
    gt = gt
    le = le
    log = log
    lt = lt
    mul = mul
    ne = ne
    neg = neg
    pow = pow
    sqrt = sqrt
    sub = sub
    true_divide = true_divide

    __abs__ = abs
    __add__ = _sum
    __ge__ = ge
    __gt__ = gt
    __le__ = le
    __lt__ = lt
    __mul__ = mul
    __neg__ = neg
    __pow__ = pow
    __sub__ = _difference
    __truediv__ = _quotient

    __radd__ = _reflected(ADD)
    __rmul__ = _reflected(MUL)
    __rpow__ = _reflected(_POW)
    __rsub__ = _reflected(SUB)
    __rtruediv__ = _reflected_quotient
