"""Losses on classes and distributions: the cross entropies, `nll_loss` and `kl_div`."""

from __future__ import annotations

import math
from functools import partial

from gradten._core import batching
from gradten._core.arguments import freeze, number, operand
from gradten._core.dispatch import Derivative, Joint, Op, Plan, apply, check, operation
from gradten._core.fusing import declined_plan, is_offered
from gradten._core.interception import validate
from gradten._core.storage import Meta, is_tensor
from gradten._core.type_aliases import DimLike, Tensor
from gradten._formulas.losses import classification as formulas
from gradten._formulas.losses.classification import LOGIT_GRADIENT
from gradten._ops.compose import conform, drop_names, finish, fuse, is_within, prepare
from gradten._ops.create.primitives import positions_along, repeat_number
from gradten._ops.index.primitives import Lookup, gather_op
from gradten._ops.losses.common import finish_losses, reduce_losses
from gradten._ops.pointwise.lowering import like_first, pointwise
from gradten._ops.pointwise.where import where
from gradten._ops.recipes import pure
from gradten._ops.reduce.prod import safe_mul
from gradten._ops.reduce.softmax import log_softmax, softmax
from gradten._ops.shape.primitives import to_shape
from gradten._rules.common.selection import position
from gradten._rules.common.table import Rule
from gradten._rules.losses import classification as rules
from gradten._spec import dtypes
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "kl_div",
    "nll_loss",
    "probability_cross_entropy",
]

_PICK = gather_op("cross_entropy")


@operation(rules.cross_entropy)
def _PLAIN_CROSS_ENTROPY(
    result: Meta, x: Meta, labels: Meta, weight: None, dim: object, ignored: int, reduction: str
) -> Plan:
    """The common case in one step: class indices, no weights, no smoothing, and a reduction."""
    axis, mean = position(x.spec.shape, dim), reduction == "mean"
    joint = _at_once(result, axis, ignored, reduction)
    assert joint.composed
    batch = batching.composed(joint.composed)
    if axis == len(x.shape) - 1 and x.size:
        whole = x.backend.fused.cross_entropy(x.array_type, ignored, mean)
        if whole is not None:
            return Plan(whole, joint=joint, batch=batch)
    if x.dtype.itemsize == 2:
        return declined_plan()  # Each step below would round to 16 bits.
    scores = x.backend.softmax(x.array_type, axis, True)
    likelihood = x.backend.negative_log_likelihood(
        x.array_type, axis, ignored, mean, "cross_entropy"
    )

    derivative = Derivative(partial(_logit_gradient, axis, ignored, mean), (0, 1))
    return Plan(lambda x, labels: likelihood(scores(x), labels), derivative, batch=batch)


def _logit_gradient(
    axis: int, ignored: int, mean: bool, gradient: Tensor, logits: Tensor, gold: Tensor
) -> Tensor:
    gold = to_shape(gold, (*gold.shape[:axis], 1, *gold.shape[axis:]))
    counted = gold != ignored
    share = where(counted, gradient / counted.sum() if mean else gradient, 0)
    classes = positions_along(logits._meta, logits._meta.shape, axis)
    return apply(_LOGIT_GRADIENT, (softmax(logits, axis), classes, gold, share), (axis,))


@operation(Rule("backward", lambda p, index, label, g, axis: like_first(p, g)))
def _LOGIT_GRADIENT(result: Meta, p: Meta, index: Meta, label: Meta, g: Meta, axis: int) -> Plan:
    # The indices are compared as floats.
    compute = "float64" if index.size > 2**24 else None
    return pointwise(LOGIT_GRADIENT, result, p, index, label, g, compute=compute)


def _at_once(result: Meta, axis: int, ignored: int, reduction: str) -> Joint:
    options = ignored, reduction == "mean"

    def backward(gradient: Tensor, wanted: object, x: Tensor, labels: Tensor) -> list[Tensor]:
        return [apply(_CROSS_ENTROPY_BACKWARD, (gradient, x, labels), options)]

    def composed(x: Tensor, labels: Tensor) -> Tensor:
        losses, count = _cross_entropies(x, labels, None, axis, ignored, 0.0)
        return conform(reduce_losses(losses, reduction, count), result)

    return Joint(backward, (0, 1), composed)


@operation(Rule("backward", lambda gradient, x, *_: x))
def _CROSS_ENTROPY_BACKWARD(
    result: Meta, gradient: Meta, x: Meta, labels: Meta, ignored: int, mean: bool
) -> Plan:
    def composed(g: Tensor, logits: Tensor, gold: Tensor) -> Tensor:
        last = len(x.shape) - 1
        return _logit_gradient(last, ignored, mean, prepare(g), prepare(logits), gold).to(x.dtype)

    kernel = x.backend.fused.cross_entropy_backward(x.array_type, ignored, mean)
    return Plan(kernel, batch=batching.composed(composed))


def _along(weight: Tensor, axis: int, rank: int) -> Tensor:
    return to_shape(prepare(weight), tuple(len(weight) if i == axis else 1 for i in range(rank)))


@pure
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
    selector, ignored, smoothing = freeze(dim), number(ignore_index), number(label_smoothing)
    plain = weight is None and smoothing == 0 and _is_plain(input, target, reduction)
    options = None, selector, ignored, reduction
    if plain and input._meta.dtype.itemsize > 2:
        return apply(_PLAIN_CROSS_ENTROPY, (input, target), options)
    operands = (input, target, weight)
    result = check(rules.cross_entropy, operands, selector, ignored, reduction, smoothing)
    if plain and is_offered(_PLAIN_CROSS_ENTROPY, (input, target), options):
        return apply(_PLAIN_CROSS_ENTROPY, (input, target), options)
    axis = position(input._meta.spec.shape, selector)
    losses, count = _cross_entropies(input, target, weight, axis, ignored, smoothing)
    return conform(reduce_losses(losses, reduction, count), result)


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
    scores = log_softmax(prepare(input), axis)
    if weight is not None:
        scores = safe_mul(scores, _along(weight, axis, input.ndim))
    if target.dtype.is_floating_point:
        gold = (
            prepare(target) * (1 - smoothing) + smoothing / classes
            if smoothing
            else prepare(target)
        )
        # A class that is masked by a logit of minus infinity, and has the target 0, adds nothing.
        return -safe_mul(scores, gold).sum(axis), None

    labels = drop_names(target).to(dtypes.int64)
    counted = labels != ignored
    labels = labels * counted
    picked = _pick(_PICK, scores, labels, axis)
    if smoothing:
        picked = picked * (1 - smoothing) + scores.sum(axis) * (smoothing / classes)
    count = counted.sum()
    if weight is not None:
        count = where(counted, _pick(_PICK, prepare(weight), labels, None), 0).sum()
    return where(counted, -picked, 0), count


def _pick(gather: Op, x: Tensor, labels: Tensor, axis: int | None) -> Tensor:
    """The entry of `x` that each label selects along `axis`, or from a vector."""
    shape = labels.shape
    spread = (math.prod(shape),) if axis is None else (*shape[:axis], 1, *shape[axis:])
    return to_shape(apply(gather, (x, to_shape(labels, spread)), (axis or 0,)), shape)


_weighted_log = fuse(formulas.WEIGHTED_LOG)


@pure
def probability_cross_entropy(
    input: Tensor,
    target: Tensor,
    dim: DimLike,
    *,
    weight: Tensor | None = None,
    padding: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The cross entropy of probabilities: `-sum(weight * target * log(input), dim)`.

    `padding` has the input's other dims, and scales each position's loss; "mean" divides by the
    number of positions where it is not 0. A term whose target is 0 is 0, even if the input is 0.
    This loss comes from NiuTensor, a C++ tensor library.

    >>> p, gold = gt.tensor([0.25, 0.75]), gt.tensor([1.0, 0.0])
    >>> round(gt.probability_cross_entropy(p, gold, 0).item(), 4)
    1.3863
    """
    selector = freeze(dim)
    operands = (input, target, weight, padding)
    result = check(rules.probability_cross_entropy, operands, selector, reduction)
    axis = position(input._meta.spec.shape, selector)
    p, gold = prepare(input), prepare(target)
    if weight is not None:
        gold = gold * _along(weight, axis, input.ndim)
    count = None
    if padding is not None:
        scale = prepare(padding)
        gold = gold * to_shape(scale, (*scale.shape[:axis], 1, *scale.shape[axis:]))
        count = (scale != 0).sum()
    return conform(reduce_losses(-_weighted_log(p, gold).sum(axis), reduction, count), result)


_PICK_FOR_NLL = gather_op("nll_loss")
_NLL = Lookup("nll_loss")
# From this size on, filling with zeros beats comparing each class with the label.
_SCATTERED_FROM = 1 << 16
_binary_cross_entropy = fuse(formulas.BINARY_CROSS_ENTROPY)
_logistic = fuse(formulas.LOGISTIC)
_kl_terms = fuse(formulas.KL_DIV)
_kl_terms_of_logs = fuse(formulas.KL_DIV_OF_LOGS)


@operation(rules.nll_loss)
def _PLAIN_NLL(
    result: Meta, x: Meta, labels: Meta, weight: None, dim: object, ignored: int, reduction: str
) -> Plan:
    """The sum or the mean, for int64 labels without weights."""
    axis, mean = position(x.spec.shape, dim), reduction == "mean"

    def composed(scores: Tensor, gold: Tensor) -> Tensor:
        return _weighted_nll(scores, gold, None, axis, ignored, reduction, result)

    def derivative(gradient: Tensor, gold: Tensor) -> Tensor:
        gold = to_shape(gold, (*gold.shape[:axis], 1, *gold.shape[axis:]))
        counted = gold != ignored
        share = where(counted, gradient / counted.sum() if mean else gradient, 0)
        if x.size >= _SCATTERED_FROM:
            zeros = repeat_number(share, x.shape, 0)
            return _NLL.put_along(zeros, 0 - share, gold * counted, axis, add=False)
        return apply(_LABEL_GRADIENT, (share, positions_along(x, x.shape, axis), gold))

    kernel = x.backend.negative_log_likelihood(x.array_type, axis, ignored, mean, "nll_loss")
    return Plan(kernel, Derivative(derivative, (1,)), batch=batching.composed(composed))


@operation(Rule("backward", like_first))
def _LABEL_GRADIENT(result: Meta, g: Meta, index: Meta, label: Meta) -> Plan:
    # The indices are compared as floats.
    compute = "float64" if index.size > 2**24 else None
    return pointwise(formulas.LABEL_GRADIENT, result, g, index, label, compute=compute)


@pure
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
    selector, ignored = freeze(dim), number(ignore_index)
    if weight is None and _is_plain(input, target, reduction) and input._meta.dtype.itemsize > 2:
        return apply(_PLAIN_NLL, (input, target), (None, selector, ignored, reduction))
    result = check(rules.nll_loss, (input, target, weight), selector, ignored, reduction)
    axis = position(input._meta.spec.shape, selector)
    return _weighted_nll(input, target, weight, axis, ignored, reduction, result)


def _weighted_nll(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    axis: int,
    ignored: int,
    reduction: str,
    result: Meta,
) -> Tensor:
    labels = prepare(target).to(dtypes.int64)
    counted = labels != ignored
    labels = labels * counted
    losses = -_pick(_PICK_FOR_NLL, prepare(input), labels, axis)
    shares = counted
    if weight is not None:
        shares = where(counted, _pick(_PICK_FOR_NLL, prepare(weight), labels, None), 0)
    losses = where(counted, losses, 0) * shares
    if reduction == "mean":
        return finish(losses.sum() / shares.sum(), result)
    return finish_losses(losses, reduction, result)


def _require_probabilities(**operands: Tensor) -> None:
    specs = [x._meta.spec for x in operands.values()]
    for role, x in operands.items():
        # Reading the answer would make a GPU wait. There the loss is NaN instead.
        if x.device == "cpu":
            validate(partial(_refuse_improbable, role, specs), x)


def _refuse_improbable(role: str, specs: list[Spec], x: Tensor) -> None:
    if not is_within(x, 0, 1) and ((x < 0) | (x > 1)).any():
        rule = rules.binary_cross_entropy
        raise ArgumentError(
            f"{role} must lie between 0 and 1",
            remedy="logits go to binary_cross_entropy_with_logits" if role == "input" else None,
        ).during(rule.name, rule.operands(*specs))


@pure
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
    losses = _binary_cross_entropy(prepare(input), prepare(target))
    return finish_losses(losses if weight is None else losses * prepare(weight), reduction, result)


@pure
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
    boost = operand(1.0, input) if pos_weight is None else prepare(pos_weight)
    losses = _logistic(prepare(input), prepare(target), boost)
    return finish_losses(losses if weight is None else losses * prepare(weight), reduction, result)


@pure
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
    losses = (_kl_terms_of_logs if log_target else _kl_terms)(prepare(input), prepare(target))
    if reduction == "batchmean":
        return finish(losses.sum() / math.prod(input.shape[:1]), result)
    return finish_losses(losses, reduction, result)
