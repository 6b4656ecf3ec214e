"""Rounding, and division with a remainder. A step has the gradient 0."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from gradten._core.arguments import frozen
from gradten._core.boundary import public
from gradten._core.dispatch import Op, Plan, apply, operation
from gradten._core.storage import Meta
from gradten._formulas import elementwise as formulas
from gradten._formulas.formula import Formula
from gradten._ops.arithmetic import binary
from gradten._ops.pointwise import formula_op, pointwise
from gradten._rules import elementwise as rules

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor, TensorT


def _lower_step(formula: Formula, result: Meta, x: Meta) -> Plan:
    return pointwise(formula if x.dtype.is_floating_point else formulas.IDENTITY, result, x)


_NEAREST = formulas.primitive("rint")
_FLOOR = Op(rules.floor, partial(_lower_step, formulas.primitive("floor")))
_CEIL = Op(rules.ceil, partial(_lower_step, formulas.primitive("ceil")))
_TRUNC = Op(rules.trunc, partial(_lower_step, formulas.primitive("trunc")))
_FRAC = formula_op(rules.FLOAT_FUNCTIONS["frac"], formulas.FRAC)
_SIGN = formula_op(rules.sign, formulas.SIGN)
_FLOOR_DIVIDE = formula_op(rules.floor_divide, formulas.primitive("floor_divide"))
_REMAINDER = formula_op(rules.remainder, formulas.primitive("remainder"))
_FMOD = formula_op(rules.fmod, formulas.primitive("fmod"))


@public
def floor(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """Round down.

    >>> gt.floor(gt.tensor([-1.5, 1.5])).tolist()
    [-2.0, 1.0]
    """
    return apply(_FLOOR, (input,), (), out)


@public
def ceil(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """Round up.

    >>> gt.ceil(gt.tensor([-1.5, 1.5])).tolist()
    [-1.0, 2.0]
    """
    return apply(_CEIL, (input,), (), out)


@public
def trunc(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """Round towards zero.

    >>> gt.trunc(gt.tensor([-1.5, 1.5])).tolist()
    [-1.0, 1.0]
    """
    return apply(_TRUNC, (input,), (), out)


@public
def frac(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """`input - trunc(input)`.

    >>> gt.frac(gt.tensor([-1.5, 1.25])).tolist()
    [-0.5, 0.25]
    """
    return apply(_FRAC, (input,), (), out)


@public
def sign(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """-1, 0 or 1. The sign of NaN is 0.

    >>> gt.sign(gt.tensor([-3, 0, 2])).tolist()
    [-1, 0, 1]
    """
    return apply(_SIGN, (input,), (), out)


@operation(rules.round_)
def _ROUND(result: Meta, x: Meta, decimals: int) -> Plan:
    if decimals == 0:
        return _lower_step(_NEAREST, result, x)
    formula = formulas.ROUND_TO_FRACTION if decimals > 0 else formulas.ROUND_TO_MULTIPLE
    return pointwise(formula, result, x, constants=(10.0 ** abs(decimals),))


@public
def round(input: TensorT, *, decimals: int = 0, out: TensorT | None = None) -> TensorT:
    """Round to the nearest multiple of `10 ** -decimals`; a tie goes to the even one.

    >>> gt.round(gt.tensor([0.5, 1.5, 2.7])).tolist()
    [0.0, 2.0, 3.0]
    """
    return apply(_ROUND, (input,), (frozen(decimals),), out)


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
