"""Rounding to whole numbers or to decimals. The gradient of a step is 0."""

from __future__ import annotations

from functools import partial

from gradten._core.arguments import freeze
from gradten._core.boundary import public
from gradten._core.dispatch import Op, Plan, apply, operation
from gradten._core.storage import Meta
from gradten._core.type_aliases import TensorT
from gradten._formulas.derivatives import primitive
from gradten._formulas.formula import Formula
from gradten._formulas.pointwise import rounding as formulas
from gradten._formulas.pointwise.arithmetic import IDENTITY
from gradten._ops.pointwise.lowering import formula_op, pointwise
from gradten._rules.pointwise import rounding as rules

__all__ = ["ceil", "floor", "frac", "round", "trunc"]


def _lower_step(formula: Formula, result: Meta, x: Meta) -> Plan:
    return pointwise(formula if x.dtype.is_floating_point else IDENTITY, result, x)


_NEAREST = primitive("rint")
_FLOOR = Op(rules.floor, partial(_lower_step, primitive("floor")))
_CEIL = Op(rules.ceil, partial(_lower_step, primitive("ceil")))
_TRUNC = Op(rules.trunc, partial(_lower_step, primitive("trunc")))
_FRAC = formula_op(rules.frac, formulas.FRAC)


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
    return apply(_ROUND, (input,), (freeze(decimals),), out)


class Methods:
    __slots__ = ()

    ceil = ceil
    floor = floor
    frac = frac
    round = round
    trunc = trunc
