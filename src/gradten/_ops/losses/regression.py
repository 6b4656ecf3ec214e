"""Losses on the difference of two tensors, such as `mse_loss`. A loss never broadcasts."""

from __future__ import annotations

from gradten._core.arguments import number, operand
from gradten._core.dispatch import check
from gradten._core.type_aliases import Tensor
from gradten._formulas.losses import regression as formulas
from gradten._ops.compose import conform, fuse, prepare
from gradten._ops.losses.common import finish_losses, reduce_losses
from gradten._ops.recipes import pure
from gradten._rules.losses import regression as rules

__all__ = ["huber_loss", "l1_loss", "mse_loss", "one_hot_error", "smooth_l1_loss", "squared_error"]

_squared_gap, _half_squared_gap = fuse(formulas.SQUARED_GAP), fuse(formulas.HALF_SQUARED_GAP)
_hot_squared_gap, _gap = fuse(formulas.HOT_SQUARED_GAP), fuse(formulas.GAP)
_huber_terms, _smooth_gap = fuse(formulas.HUBER), fuse(formulas.SMOOTH_GAP)


@pure
def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """`(input - target) ** 2`, reduced by "mean", "sum" or "none".

    >>> gt.mse_loss(gt.tensor([1.0, 3.0]), gt.tensor([1.0, 1.0])).item()
    2.0
    """
    result = check(rules.mse_loss, (input, target), reduction)
    return conform(reduce_losses(_squared_gap(prepare(input), prepare(target)), reduction), result)


@pure
def squared_error(input: Tensor, target: Tensor, *, reduction: str = "sum") -> Tensor:
    """The sum of `(input - target) ** 2 / 2`, as in NiuTensor, a C++ tensor library.

    >>> gt.squared_error(gt.tensor([1.0, 3.0]), gt.tensor([1.0, 0.0])).item()
    4.5
    """
    result = check(rules.squared_error, (input, target), reduction)
    losses = _half_squared_gap(prepare(input), prepare(target))
    return conform(reduce_losses(losses, reduction), result)


@pure
def one_hot_error(input: Tensor, target: Tensor, *, reduction: str = "sum") -> Tensor:
    """`squared_error` where `target` is at least 1, as in NiuTensor, a C++ tensor library.

    >>> gt.one_hot_error(gt.tensor([0.5, 0.5]), gt.tensor([1.0, 0.0])).item()
    0.125
    """
    result = check(rules.one_hot_error, (input, target), reduction)
    losses = _hot_squared_gap(prepare(input), prepare(target))
    return conform(reduce_losses(losses, reduction), result)


@pure
def l1_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """`abs(input - target)`, reduced by "mean", "sum" or "none".

    >>> gt.l1_loss(gt.tensor([1.0, 4.0]), gt.tensor([2.0, 2.0])).item()
    1.5
    """
    result = check(rules.l1_loss, (input, target), reduction)
    a, b = prepare(input), prepare(target)
    is_complex = a.dtype.is_complex or b.dtype.is_complex
    return finish_losses(abs(a - b) if is_complex else _gap(a, b), reduction, result)


@pure
def huber_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    """Half the squared error up to an error of `delta`, and linear from there on.

    >>> gt.huber_loss(gt.tensor([1.0, 4.0]), gt.zeros(2), reduction="none", delta=2).tolist()
    [0.5, 6.0]
    """
    result = check(rules.huber_loss, (input, target), reduction, number(delta))
    losses = _huber_terms(prepare(input), prepare(target), operand(delta, input))
    return finish_losses(losses, reduction, result)


@pure
def smooth_l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """`huber_loss` with `delta=beta`, divided by `beta`; `l1_loss` if that is 0.

    >>> gt.smooth_l1_loss(gt.tensor([1.0, 4.0]), gt.zeros(2), reduction="none", beta=2).tolist()
    [0.25, 3.0]
    """
    result = check(rules.smooth_l1_loss, (input, target), reduction, number(beta))
    a, b = prepare(input), prepare(target)
    losses = _smooth_gap(a, b, operand(beta, input)) if beta else _gap(a, b)
    return finish_losses(losses, reduction, result)
