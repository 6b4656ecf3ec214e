"""Powers, logarithms and special functions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gradten._core.arguments import number, operand
from gradten._core.boundary import public
from gradten._core.dispatch import Plan, apply, operation
from gradten._core.storage import Meta
from gradten._formulas import elementwise as formulas
from gradten._formulas.arithmetic import ADDCDIV, ADDCMUL, SQUARE
from gradten._ops.arithmetic import binary
from gradten._ops.pointwise import formula_op, pointwise
from gradten._rules import elementwise as rules

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor, TensorT

_RSQRT = formula_op(rules.FLOAT_FUNCTIONS["rsqrt"], formulas.RSQRT)
_RECIPROCAL = formula_op(rules.FLOAT_FUNCTIONS["reciprocal"], formulas.RECIPROCAL)
_EXP2 = formula_op(rules.FLOAT_FUNCTIONS["exp2"], formulas.primitive("exp2"))
_EXPM1 = formula_op(rules.FLOAT_FUNCTIONS["expm1"], formulas.primitive("expm1"))
_LOG2 = formula_op(rules.FLOAT_FUNCTIONS["log2"], formulas.primitive("log2"))
_LOG10 = formula_op(rules.FLOAT_FUNCTIONS["log10"], formulas.primitive("log10"))
_LOG1P = formula_op(rules.FLOAT_FUNCTIONS["log1p"], formulas.primitive("log1p"))
_ERF = formula_op(rules.FLOAT_FUNCTIONS["erf"], formulas.primitive("erf"))
_ERFC = formula_op(rules.FLOAT_FUNCTIONS["erfc"], formulas.primitive("erfc"))
_ERFINV = formula_op(rules.FLOAT_FUNCTIONS["erfinv"], formulas.primitive("erfinv"))
_LGAMMA = formula_op(rules.FLOAT_FUNCTIONS["lgamma"], formulas.primitive("gammaln"))
_SQUARE = formula_op(rules.square, SQUARE)
_LOGADDEXP = formula_op(rules.logaddexp, formulas.LOGADDEXP)
_XLOGY = formula_op(rules.xlogy, formulas.XLOGY)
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


@public
def lerp(input: Tensor, end: Tensor | float, weight: Tensor | float) -> Tensor:
    """`input + weight * (end - input)`, broadcast. A weight of 0 or 1 gives that end exactly.

    >>> gt.lerp(gt.tensor([0.0, 2.0]), gt.tensor([4.0, 4.0]), 0.25).tolist()
    [1.0, 2.5]
    """
    return apply(_LERP, (input, operand(end, input), operand(weight, input)))


@public
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """`input + value * tensor1 * tensor2`, broadcast, in one pass.

    >>> gt.addcmul(gt.ones(1), gt.tensor([2.0]), gt.tensor([3.0]), value=0.5).tolist()
    [4.0]
    """
    return apply(_ADDCMUL, (input, tensor1, tensor2, operand(number(value), input)))


@public
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """`input + value * tensor1 / tensor2`, broadcast, in one pass.

    >>> gt.addcdiv(gt.ones(1), gt.tensor([3.0]), gt.tensor([2.0]), value=2).tolist()
    [4.0]
    """
    return apply(_ADDCDIV, (input, tensor1, tensor2, operand(number(value), input)))
