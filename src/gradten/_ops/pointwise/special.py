"""Special functions: the error function and its relatives, `lgamma` and `logit`."""

from __future__ import annotations

from gradten._core.arguments import number
from gradten._core.boundary import public
from gradten._core.dispatch import Plan, apply, operation
from gradten._core.storage import Meta
from gradten._core.type_aliases import TensorT
from gradten._formulas.derivatives import primitive
from gradten._formulas.pointwise import special as formulas
from gradten._ops.pointwise.lowering import formula_op, pointwise
from gradten._rules.pointwise import special as rules

__all__ = ["erf", "erfc", "erfinv", "lgamma", "logit"]

_ERF = formula_op(rules.erf, primitive("erf"))
_ERFC = formula_op(rules.erfc, primitive("erfc"))
_ERFINV = formula_op(rules.erfinv, primitive("erfinv"))
_LGAMMA = formula_op(rules.lgamma, primitive("gammaln"))


@public
def erf(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The error function.

    >>> round(gt.erf(gt.tensor(1.0)).item(), 4)
    0.8427
    """
    return apply(_ERF, (input,), (), out)


@public
def erfc(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """`1 - erf(input)`, accurate in the right tail.

    >>> round(gt.erfc(gt.tensor(1.0)).item(), 4)
    0.1573
    """
    return apply(_ERFC, (input,), (), out)


@public
def erfinv(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The inverse of `erf`; NaN outside [-1, 1].

    >>> round(gt.erfinv(gt.tensor(0.5)).item(), 4)
    0.4769
    """
    return apply(_ERFINV, (input,), (), out)


@public
def lgamma(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """The logarithm of the gamma function's absolute value.

    >>> round(gt.lgamma(gt.tensor(4.0)).item(), 4)
    1.7918
    """
    return apply(_LGAMMA, (input,), (), out)


@operation(rules.logit)
def _LOGIT(result: Meta, x: Meta, eps: float | None) -> Plan:
    if eps is None:
        return pointwise(formulas.LOGIT, result, x)
    return pointwise(formulas.LOGIT_CLAMPED, result, x, constants=(eps,))


@public
def logit(input: TensorT, eps: float | None = None, *, out: TensorT | None = None) -> TensorT:
    """The inverse of `sigmoid`. With `eps`, `input` is first clamped to [eps, 1 - eps].

    >>> round(gt.logit(gt.tensor(0.75)).item(), 4)
    1.0986
    """
    return apply(_LOGIT, (input,), (number(eps),), out)


class Methods:
    __slots__ = ()

    erf = erf
    erfc = erfc
    erfinv = erfinv
    lgamma = lgamma
    logit = logit
