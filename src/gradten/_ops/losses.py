"""The losses, composed from other operations. A loss never broadcasts."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from gradten._core.arguments import frozen, number
from gradten._core.boundary import public
from gradten._core.dispatch import Derivative, Joint, Plan, apply, check, operation
from gradten._core.fusing import declined, is_offered
from gradten._core.storage import Meta, is_tensor
from gradten._formulas.likelihood import LOGIT_GRADIENT
from gradten._ops.arithmetic import log, where
from gradten._ops.lookup import gather_op
from gradten._ops.movement import nameless, relabel, view_as
from gradten._ops.pointwise import like_first, pointwise
from gradten._ops.softmax import log_softmax, softmax
from gradten._ops.statistics.multiplying import times
from gradten._ops.structure.primitives import counting
from gradten._rules import losses as rules
from gradten._rules.selection import position
from gradten._rules.table import Rule
from gradten._spec import dtypes
from gradten.errors import OutOfRangeError

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import DimLike, Tensor

__all__ = [
    "cross_entropy",
    "mse_loss",
    "one_hot_error",
    "probability_cross_entropy",
    "squared_error",
]

_PICK = gather_op("cross_entropy")


@operation(rules.cross_entropy)
def _PLAIN_CROSS_ENTROPY(
    result: Meta, x: Meta, labels: Meta, weight: None, dim: object, ignored: int, reduction: str
) -> Plan:
    """The common case in one step: class indices, no weights, no smoothing, and a reduction."""
    axis, mean = position(x.spec.shape, dim), reduction == "mean"
    if axis == len(x.shape) - 1 and x.size:
        whole = x.backend.fused.cross_entropy(x.array_type, ignored, mean)
        if whole is not None:
            return Plan(whole, joint=_at_once(result, axis, ignored, reduction))
    if x.dtype.itemsize == 2:
        return declined()  # The steps below would each round.
    scores = x.backend.softmax(x.array_type, axis, True)
    likelihood = x.backend.negative_log_likelihood(x.array_type, axis, ignored, mean)

    def derivative(gradient: Tensor, logits: Tensor, gold: Tensor) -> Tensor:
        gold = view_as(gold, (*gold.shape[:axis], 1, *gold.shape[axis:]))
        counted = gold != ignored
        share = where(counted, gradient / counted.sum() if mean else gradient, 0)
        classes = counting(x, x.shape, axis)
        return apply(_LOGIT_GRADIENT, (softmax(logits, axis), classes, gold, share), (axis,))

    return Plan(lambda x, labels: likelihood(scores(x), labels), Derivative(derivative, (0, 1)))


@operation(Rule("backward", lambda p, index, label, g, axis: like_first(p, g)))
def _LOGIT_GRADIENT(result: Meta, p: Meta, index: Meta, label: Meta, g: Meta, axis: int) -> Plan:
    # The indices are compared as floats.
    compute = "float64" if p.shape[axis] > 2**24 else None
    return pointwise(LOGIT_GRADIENT, result, p, index, label, g, compute=compute)


def _at_once(result: Meta, axis: int, ignored: int, reduction: str) -> Joint:
    options = ignored, reduction == "mean"

    def backward(gradient: Tensor, wanted: object, x: Tensor, labels: Tensor) -> list[Tensor]:
        return [apply(_CROSS_ENTROPY_BACKWARD, (gradient, x, labels), options)]

    def composed(x: Tensor, labels: Tensor) -> Tensor:
        losses, count = _cross_entropies(x, labels, None, axis, ignored, 0.0)
        return _finish(losses, result, reduction, count)

    return Joint(backward, (0, 1), composed)


@operation(Rule("backward", lambda gradient, x, *_: x))
def _CROSS_ENTROPY_BACKWARD(
    result: Meta, gradient: Meta, x: Meta, labels: Meta, ignored: int, mean: bool
) -> Plan:
    return Plan(x.backend.fused.cross_entropy_backward(x.array_type, ignored, mean))


def _wide(x: Tensor) -> Tensor:
    """An operand without names; a 16-bit float as float32, so that the loss is rounded once."""
    narrow = x.dtype.is_floating_point and x.dtype.itemsize == 2
    return nameless(x.to(dtypes.float32) if narrow else x)


def _finish(losses: Tensor, result: Meta, reduction: str, count: Tensor | None = None) -> Tensor:
    if reduction == "mean":
        losses = losses.mean() if count is None else losses.sum() / count
    elif reduction == "sum":
        losses = losses.sum()
    return relabel(losses.to(result.dtype), result.names)


def _along(weight: Tensor, axis: int, rank: int) -> Tensor:
    return view_as(_wide(weight), tuple(len(weight) if i == axis else 1 for i in range(rank)))


@public
def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """`(input - target) ** 2`, reduced by "mean", "sum" or "none".

    >>> gt.mse_loss(gt.tensor([1.0, 3.0]), gt.tensor([1.0, 1.0])).item()
    2.0
    """
    result = check(rules.mse_loss, (input, target), reduction)
    return _finish((_wide(input) - _wide(target)) ** 2, result, reduction)


@public
def squared_error(input: Tensor, target: Tensor, *, reduction: str = "sum") -> Tensor:
    """NiuTensor's `(input - target) ** 2 / 2`, summed.

    >>> gt.squared_error(gt.tensor([1.0, 3.0]), gt.tensor([1.0, 0.0])).item()
    4.5
    """
    result = check(rules.squared_error, (input, target), reduction)
    return _finish(0.5 * (_wide(input) - _wide(target)) ** 2, result, reduction)


@public
def one_hot_error(input: Tensor, target: Tensor, *, reduction: str = "sum") -> Tensor:
    """NiuTensor's `squared_error` over only the entries where `target` is at least 1.

    >>> gt.one_hot_error(gt.tensor([0.5, 0.5]), gt.tensor([1.0, 0.0])).item()
    0.125
    """
    result = check(rules.one_hot_error, (input, target), reduction)
    gold = _wide(target)
    return _finish(0.5 * where(gold >= 1, _wide(input) - gold, 0) ** 2, result, reduction)


@public
def cross_entropy(
    input: Tensor,
    target: Tensor,
    dim: DimLike,
    *,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross entropy of logits, whose classes lie along `dim`.

    `target` holds class indices, with the input's other dims, or probabilities, with all of them.
    The other arguments are PyTorch's.

    >>> loss = gt.cross_entropy(gt.zeros(batch=2, label=4), gt.tensor([0, 3]), "label")
    >>> round(loss.item(), 4)
    1.3863
    """
    selector, ignored, smoothing = frozen(dim), number(ignore_index), number(label_smoothing)
    plain = weight is None and smoothing == 0 and _is_plain(input, target, reduction)
    options = None, selector, ignored, reduction
    if plain and input._meta.dtype.itemsize > 2:
        return apply(_PLAIN_CROSS_ENTROPY, (input, target), options)
    operands = (input, target, weight)
    result = check(rules.cross_entropy, operands, selector, ignored, reduction, smoothing)
    if plain and is_offered(_PLAIN_CROSS_ENTROPY, (input, target), options):
        return apply(_PLAIN_CROSS_ENTROPY, (input, target), options)
    axis = position(input._meta.spec.shape, selector)
    try:
        losses, count = _cross_entropies(input, target, weight, axis, ignored, smoothing)
    except OutOfRangeError as error:
        error.operands = tuple(rules.cross_entropy.operands(input._meta.spec, target._meta.spec))
        raise
    return _finish(losses, result, reduction, count)


def _is_plain(input: object, target: object, reduction: object) -> bool:
    return (
        is_tensor(input)
        and is_tensor(target)
        and target._meta.dtype is dtypes.int64
        and type(reduction) is str
        and reduction != "none"
    )


def _cross_entropies(
    input: Tensor, target: Tensor, weight: Tensor | None, axis: int, ignored: int, smoothing: float
) -> tuple[Tensor, Tensor | None]:
    """Each position's loss, and what their mean divides by, if that is not their number."""
    classes = max(input.shape[axis], 1)
    scores = log_softmax(_wide(input), axis)
    if weight is not None:
        scores = times(scores, _along(weight, axis, input.ndim))
    if target.dtype.is_floating_point:
        gold = _wide(target) * (1 - smoothing) + smoothing / classes if smoothing else _wide(target)
        # A class that is masked by a logit of minus infinity, and has the target 0, adds nothing.
        return -times(scores, gold).sum(axis), None

    labels = nameless(target).to(dtypes.int64)
    counted = labels != ignored
    labels = labels * counted
    picked = _pick(scores, labels, axis)
    if smoothing:
        picked = picked * (1 - smoothing) + scores.sum(axis) * (smoothing / classes)
    count = counted.sum()
    if weight is not None:
        weights = _pick(_wide(weight), view_as(labels, (math.prod(labels.shape),)), None)
        count = where(counted, view_as(weights, labels.shape), 0).sum()
    return where(counted, -picked, 0), count


def _pick(x: Tensor, labels: Tensor, axis: int | None) -> Tensor:
    """The entry of `x` that each label selects along `axis`, or from a vector."""
    shape = labels.shape
    index = labels if axis is None else view_as(labels, (*shape[:axis], 1, *shape[axis:]))
    return view_as(apply(_PICK, (x, index), (axis or 0,)), shape)


@public
def probability_cross_entropy(
    input: Tensor,
    target: Tensor,
    dim: DimLike,
    *,
    weight: Tensor | None = None,
    padding: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """NiuTensor's cross entropy of probabilities: `-sum(weight * target * log(input), dim)`.

    `padding` has the input's other dims, and scales each position's loss; "mean" divides by the
    number of positions where it is not 0. A term whose target is 0 is 0, even if the input is 0.

    >>> p, gold = gt.tensor([0.25, 0.75]), gt.tensor([1.0, 0.0])
    >>> round(gt.probability_cross_entropy(p, gold, 0).item(), 4)
    1.3863
    """
    selector = frozen(dim)
    operands = (input, target, weight, padding)
    result = check(rules.probability_cross_entropy, operands, selector, reduction)
    axis = position(input._meta.spec.shape, selector)
    p, gold = _wide(input), _wide(target)
    if weight is not None:
        gold = gold * _along(weight, axis, input.ndim)
    count = None
    if padding is not None:
        scale = _wide(padding)
        gold = gold * view_as(scale, (*scale.shape[:axis], 1, *scale.shape[axis:]))
        count = (scale != 0).sum()
    terms = gold * log(where((gold == 0) * (p == 0), 1, p))
    return _finish(-terms.sum(axis), result, reduction, count)
