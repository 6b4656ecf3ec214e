"""Exponentials and logarithms."""

from __future__ import annotations

from gradten._core.boundary import public
from gradten._core.dispatch import apply
from gradten._core.type_aliases import Tensor, TensorT
from gradten._formulas.derivatives import primitive
from gradten._formulas.pointwise import exp_log as formulas
from gradten._ops.pointwise.lowering import binary, formula_op
from gradten._rules.pointwise import exp_log as rules

__all__ = ["exp", "exp2", "expm1", "log", "log1p", "log2", "log10", "logaddexp", "xlogy"]

_EXP = formula_op(rules.exp, formulas.EXP)
_LOG = formula_op(rules.log, formulas.LOG)


@public
def exp(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The exponential."""
    return apply(_EXP, (input,), (), out)


@public
def log(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The natural logarithm."""
    return apply(_LOG, (input,), (), out)


_EXP2 = formula_op(rules.exp2, primitive("exp2"))
_EXPM1 = formula_op(rules.expm1, primitive("expm1"))
_LOG2 = formula_op(rules.log2, primitive("log2"))
_LOG10 = formula_op(rules.log10, primitive("log10"))
_LOG1P = formula_op(rules.log1p, primitive("log1p"))
_LOGADDEXP = formula_op(rules.logaddexp, formulas.LOGADDEXP)
_XLOGY = formula_op(rules.xlogy, formulas.XLOGY)


@public
def exp2(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """`2 ** input`.

    >>> round(gt.exp2(gt.tensor(3.0)).item(), 4)
    8.0
    """
    return apply(_EXP2, (input,), (), out)


@public
def expm1(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """`exp(input) - 1`, accurate near 0.

    >>> round(gt.expm1(gt.tensor(1.0)).item(), 4)
    1.7183
    """
    return apply(_EXPM1, (input,), (), out)


@public
def log2(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The logarithm to base 2.

    >>> round(gt.log2(gt.tensor(8.0)).item(), 4)
    3.0
    """
    return apply(_LOG2, (input,), (), out)


@public
def log10(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The logarithm to base 10.

    >>> round(gt.log10(gt.tensor(100.0)).item(), 4)
    2.0
    """
    return apply(_LOG10, (input,), (), out)


@public
def log1p(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """`log(1 + input)`, accurate near 0.

    >>> round(gt.log1p(gt.tensor(1.0)).item(), 4)
    0.6931
    """
    return apply(_LOG1P, (input,), (), out)


@public
def logaddexp(input: Tensor | float, other: Tensor | float) -> Tensor:
    """`log(exp(input) + exp(other))`, without overflow.

    >>> gt.logaddexp(gt.tensor(1000.0), gt.tensor(0.0)).item()
    1000.0
    """
    return binary(_LOGADDEXP, input, other)


@public
def xlogy(input: Tensor | float, other: Tensor | float) -> Tensor:
    """`input * log(other)`, but 0 where `input` is 0 and `other` is not NaN.

    >>> gt.xlogy(gt.tensor(0.0), gt.tensor(0.0)).item()
    0.0
    """
    return binary(_XLOGY, input, other)


class Methods:
    __slots__ = ()

    exp = exp
    exp2 = exp2
    expm1 = expm1
    log = log
    log10 = log10
    log1p = log1p
    log2 = log2
    logaddexp = logaddexp
    xlogy = xlogy
