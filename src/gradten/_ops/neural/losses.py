"""Losses for classes, values and distributions. Input and target never broadcast."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

from gradten._core.arguments import frozen, number, operand
from gradten._core.boundary import public
from gradten._core.dispatch import apply, check
from gradten._core.interception import validate
from gradten._formulas import losses as formulas
from gradten._ops.arithmetic import where
from gradten._ops.lookup import gather_op
from gradten._ops.neural.parts import finish, fused, reduced, shaped, wide
from gradten._rules.neural import losses as rules
from gradten._rules.selection import position
from gradten._spec import dtypes
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError, OutOfRangeError

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import DimLike, Tensor

_PICK = gather_op("nll_loss")
_HUBER = fused(formulas.HUBER)
_BINARY_CROSS_ENTROPY = fused(formulas.BINARY_CROSS_ENTROPY)
_LOGISTIC = fused(formulas.LOGISTIC)
_KL_DIV = fused(formulas.KL_DIV)
_KL_DIV_OF_LOGS = fused(formulas.KL_DIV_OF_LOGS)


@public
def nll_loss(
    input: Tensor,
    target: Tensor,
    dim: DimLike,
    *,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """`cross_entropy` of log-probabilities: minus the entry along `dim` that each target selects.

    >>> gt.nll_loss(gt.tensor([[-0.5, -2.0]]), gt.tensor([1]), 1).item()
    2.0
    """
    selector, ignored = frozen(dim), number(ignore_index)
    result = check(rules.nll_loss, (input, target, weight), selector, ignored, reduction)
    axis, shape = position(input._meta.spec.shape, selector), target.shape
    labels = wide(target).to(dtypes.int64)
    counted = labels != ignored
    labels = shaped(labels * counted, (*shape[:axis], 1, *shape[axis:]))
    try:
        losses = -shaped(apply(_PICK, (wide(input), labels), (axis,)), shape)
    except OutOfRangeError as error:
        error.operands = tuple(rules.nll_loss.operands(input._meta.spec, target._meta.spec))
        raise
    shares = counted
    if weight is not None:
        flat = shaped(labels, (math.prod(shape),))
        shares = where(counted, shaped(apply(_PICK, (wide(weight), flat), (0,)), shape), 0)
    losses = where(counted, losses, 0) * shares
    if reduction == "mean":
        return finish(losses.sum() / shares.sum(), result)
    return reduced(losses, reduction, result)


@public
def l1_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """`abs(input - target)`, reduced by "mean", "sum" or "none".

    >>> gt.l1_loss(gt.tensor([1.0, 4.0]), gt.tensor([2.0, 2.0])).item()
    1.5
    """
    result = check(rules.l1_loss, (input, target), reduction)
    return reduced(abs(wide(input) - wide(target)), reduction, result)


def _huber(input: Tensor, target: Tensor, delta: float) -> Tensor:
    return apply(_HUBER, (wide(input), wide(target), operand(delta, input)))


@public
def huber_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    """Half the squared error up to an error of `delta`, and linear from there on.

    >>> gt.huber_loss(gt.tensor([1.0, 4.0]), gt.zeros(2), reduction="none", delta=2).tolist()
    [0.5, 6.0]
    """
    result = check(rules.huber_loss, (input, target), reduction, number(delta))
    return reduced(_huber(input, target, delta), reduction, result)


@public
def smooth_l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """`huber_loss` with `delta=beta`, divided by `beta`; `l1_loss` if that is 0.

    >>> gt.smooth_l1_loss(gt.tensor([1.0, 4.0]), gt.zeros(2), reduction="none", beta=2).tolist()
    [0.25, 3.0]
    """
    result = check(rules.smooth_l1_loss, (input, target), reduction, number(beta))
    losses = _huber(input, target, beta) / beta if beta else abs(wide(input) - wide(target))
    return reduced(losses, reduction, result)


def _require_probabilities(**operands: Tensor) -> None:
    specs = [x._meta.spec for x in operands.values()]
    for role, x in operands.items():
        # Reading the answer would make a GPU wait. There the loss is NaN instead.
        if x.device == "cpu":
            validate(partial(_refuse_improbable, role, specs), x)


def _refuse_improbable(role: str, specs: list[Spec], x: Tensor) -> None:
    if ((x < 0).sum() + (x > 1).sum()).item():
        rule = rules.binary_cross_entropy
        raise ArgumentError(
            f"{role} must lie between 0 and 1",
            remedy="logits go to binary_cross_entropy_with_logits" if role == "input" else None,
        ).during(rule.name, rule.operands(*specs))


@public
def binary_cross_entropy(
    input: Tensor, target: Tensor, *, weight: Tensor | None = None, reduction: str = "mean"
) -> Tensor:
    """`-(target * log(input) + (1 - target) * log(1 - input))`, with logs of at least -100.

    Values outside [0, 1] are refused, or on a GPU give NaN. `weight` broadcasts to the input.

    >>> round(gt.binary_cross_entropy(gt.tensor([0.5]), gt.tensor([1.0])).item(), 4)
    0.6931
    """
    result = check(rules.binary_cross_entropy, (input, target, weight), reduction)
    _require_probabilities(input=input, target=target)
    losses: Tensor = apply(_BINARY_CROSS_ENTROPY, (wide(input), wide(target)))
    return reduced(losses if weight is None else losses * wide(weight), reduction, result)


@public
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    *,
    weight: Tensor | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(input)`, without the loss of precision.

    `pos_weight` scales the term of the positive class. It and `weight` broadcast to the input.

    >>> gt.binary_cross_entropy_with_logits(gt.tensor([-200.0]), gt.tensor([1.0])).item()
    200.0
    """
    operands = (input, target, weight, pos_weight)
    result = check(rules.binary_cross_entropy_with_logits, operands, reduction)
    boost = operand(1.0, input) if pos_weight is None else wide(pos_weight)
    losses: Tensor = apply(_LOGISTIC, (wide(input), wide(target), boost))
    return reduced(losses if weight is None else losses * wide(weight), reduction, result)


@public
def kl_div(
    input: Tensor, target: Tensor, *, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    """`target * (log(target) - input)`, for an input of log-probabilities; 0 where `target` is.

    "batchmean" divides the sum by the first dim's size, and so gives the divergence per sample.
    "mean" divides by the number of entries. With `log_target`, the target holds logarithms too.

    >>> gt.kl_div(gt.tensor([[-2.0, -0.1]]), gt.tensor([[1.0, 0.0]]), reduction="batchmean").item()
    2.0
    """
    result = check(rules.kl_div, (input, target), reduction, number(log_target))
    losses: Tensor = apply(_KL_DIV_OF_LOGS if log_target else _KL_DIV, (wide(input), wide(target)))
    if reduction == "batchmean":
        return finish(losses.sum() / math.prod(input.shape[:1]), result)
    return reduced(losses, reduction, result)
