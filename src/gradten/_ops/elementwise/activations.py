"""More activations. Each returns a new tensor, or writes into `out`, which may be the input."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gradten._core.arguments import number
from gradten._core.boundary import public
from gradten._core.dispatch import Plan, apply, operation
from gradten._core.storage import Meta
from gradten._formulas import activations as formulas
from gradten._ops.pointwise import formula_op, pointwise
from gradten._rules import elementwise as rules

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import TensorT

_SILU = formula_op(rules.FLOAT_FUNCTIONS["silu"], formulas.SILU)
_LOGSIGMOID = formula_op(rules.FLOAT_FUNCTIONS["logsigmoid"], formulas.LOGSIGMOID)
_MISH = formula_op(rules.FLOAT_FUNCTIONS["mish"], formulas.MISH)
_HARDSIGMOID = formula_op(rules.FLOAT_FUNCTIONS["hardsigmoid"], formulas.HARDSIGMOID)
_SOFTSIGN = formula_op(rules.FLOAT_FUNCTIONS["softsign"], formulas.SOFTSIGN)


@public
def silu(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """`x * sigmoid(x)`, also called swish.

    >>> round(gt.silu(gt.tensor(1.0)).item(), 4)
    0.7311
    """
    return apply(_SILU, (input,), (), out)


@public
def logsigmoid(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """`log(sigmoid(x))`, finite for every finite `x`.

    >>> round(gt.logsigmoid(gt.tensor(-200.0)).item(), 4)
    -200.0
    """
    return apply(_LOGSIGMOID, (input,), (), out)


@public
def mish(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """`x * tanh(softplus(x))`.

    >>> round(gt.mish(gt.tensor(1.0)).item(), 4)
    0.8651
    """
    return apply(_MISH, (input,), (), out)


@public
def hardsigmoid(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """`min(max(x + 3, 0), 6) / 6`.

    >>> round(gt.hardsigmoid(gt.tensor(1.5)).item(), 4)
    0.75
    """
    return apply(_HARDSIGMOID, (input,), (), out)


@public
def softsign(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """`x / (1 + abs(x))`.

    >>> round(gt.softsign(gt.tensor(3.0)).item(), 4)
    0.75
    """
    return apply(_SOFTSIGN, (input,), (), out)


@operation(rules.relu6)
def _RELU6(result: Meta, x: Meta) -> Plan:
    return pointwise(formulas.HARDTANH, result, x, constants=(0, 6))


@public
def relu6(input: TensorT, *, out: TensorT | None = None) -> TensorT:
    """`min(max(x, 0), 6)`.

    >>> gt.relu6(gt.tensor([-1.0, 3.0, 7.0])).tolist()
    [0.0, 3.0, 6.0]
    """
    return apply(_RELU6, (input,), (), out)


@operation(rules.softplus)
def _SOFTPLUS(result: Meta, x: Meta, beta: float, threshold: float) -> Plan:
    return pointwise(formulas.SOFTPLUS, result, x, constants=(beta, threshold))


@public
def softplus(
    input: TensorT, beta: float = 1.0, threshold: float = 20.0, *, out: TensorT | None = None
) -> TensorT:
    """`log(1 + exp(beta * x)) / beta`, and `x` itself where `beta * x > threshold`.

    >>> round(gt.softplus(gt.tensor(0.0)).item(), 4)
    0.6931
    """
    return apply(_SOFTPLUS, (input,), (number(beta), number(threshold)), out)
