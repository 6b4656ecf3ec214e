"""Rules for further losses. Only their weights broadcast, and none has a default axis."""

from functools import reduce

from gradten._rules.broadcasting import broadcast
from gradten._rules.losses import cross_entropy, mse_loss
from gradten._rules.neural.fitting import check_positive, floats
from gradten._rules.operands import combine, common_dtype, require_dtype
from gradten._rules.selection import or_unchecked, position
from gradten._rules.table import register, rule
from gradten._rules.values import UNKNOWN, as_choice, as_flag, check_number
from gradten._spec import dtypes
from gradten._spec.matching import unify_shapes
from gradten._spec.printing import show_shape
from gradten._spec.spec import Dims, Spec, trailing
from gradten.errors import ShapeError


def _reduced(losses: Spec, reduction: object) -> Spec:
    return losses if reduction == "none" else mse_loss.function(losses, losses, reduction)


def _alike(*operands: Spec) -> Spec:
    """Operands of one shape and float dtype, merged."""
    return reduce(lambda a, b: mse_loss.function(a, b, "none"), operands)


@or_unchecked
def _without(shape: Dims, dim: object) -> Dims:
    index = position(shape, dim)
    return (*shape[:index], *shape[index + 1 :])


l1_loss = register("l1_loss", mse_loss.function)


@rule
def smooth_l1_loss(
    input: Spec, target: Spec, reduction: object = "mean", beta: object = 1.0
) -> Spec:
    check_positive("beta", beta, or_zero=True)
    return mse_loss.function(input, target, reduction)


@rule
def huber_loss(input: Spec, target: Spec, reduction: object = "mean", delta: object = 1.0) -> Spec:
    check_positive("delta", delta)
    return mse_loss.function(input, target, reduction)


@rule
def kl_div(
    input: Spec, target: Spec, reduction: object = "mean", log_target: object = False
) -> Spec:
    as_flag("log_target", log_target)
    how = as_choice("reduction", reduction, ("none", "sum", "mean", "batchmean"))
    return mse_loss.function(input, target, "sum" if how == "batchmean" else reduction)


@rule
def nll_loss(
    input: Spec,
    target: Spec,
    weight: Spec | None = None,
    dim: object = UNKNOWN,
    ignore_index: object = -100,
    reduction: object = "mean",
) -> Spec:
    require_dtype(target, dtypes.INDICES, "target")
    indices = Spec(False, target.layout, target.device, target.dtype & dtypes.INDICES, target.shape)
    return cross_entropy.function(
        input, indices, weight, dim=dim, ignore_index=ignore_index, reduction=reduction
    )


def _check_stretches_to(weight: Spec, losses: Spec, role: str) -> None:
    try:
        broadcast(losses.shape, weight.shape)
    except ShapeError as error:
        raise ShapeError(
            f"{role} does not fit the input: {error.reason}", remedy=error.remedy
        ) from None
    ends = zip(trailing(losses.shape)[::-1], trailing(weight.shape)[::-1], strict=False)
    longer = losses.rank is not None and (weight.rank or 0) > losses.rank
    if longer or any(own.size == 1 and given.size not in (1, None) for own, given in ends):
        raise ShapeError(
            f"{role} {show_shape(weight.shape)} would stretch the input {show_shape(losses.shape)}"
        )


@rule
def binary_cross_entropy_with_logits(
    input: Spec,
    target: Spec,
    weight: Spec | None = None,
    pos_weight: Spec | None = None,
    reduction: object = "mean",
) -> Spec:
    losses = _alike(input, target)
    result = floats(losses, weight, pos_weight).shaped(losses.shape)
    for role, scale in (("weight", weight), ("pos_weight", pos_weight)):
        if scale is not None:
            _check_stretches_to(scale, losses, role)
    return _reduced(result, reduction)


@rule
def binary_cross_entropy(
    input: Spec, target: Spec, weight: Spec | None = None, reduction: object = "mean"
) -> Spec:
    return binary_cross_entropy_with_logits.function(input, target, weight, None, reduction)


def _labelled(losses: Spec, target: Spec) -> Spec:
    """`losses` with a target of 1 and -1, which may be integers."""
    dtype = losses.dtype if target.dtype & dtypes.SIGNED else common_dtype((losses, target))
    result = combine(losses, target, dtype=dtype)
    try:
        return result.shaped(unify_shapes(losses.shape, target.shape))
    except ShapeError:
        raise ShapeError(
            f"target must have one entry per pair, {show_shape(losses.shape)}, "
            f"got {show_shape(target.shape)}"
        ) from None


@rule
def margin_ranking_loss(
    input1: Spec, input2: Spec, target: Spec, margin: object = 0.0, reduction: object = "mean"
) -> Spec:
    check_number("margin", margin)
    return _reduced(_labelled(_alike(input1, input2), target), reduction)


@rule
def cosine_embedding_loss(
    input1: Spec,
    input2: Spec,
    target: Spec,
    dim: object = UNKNOWN,
    margin: object = 0.0,
    reduction: object = "mean",
) -> Spec:
    check_number("margin", margin)
    pairs = _alike(input1, input2)
    return _reduced(_labelled(pairs.shaped(_without(pairs.shape, dim)), target), reduction)


@rule
def triplet_margin_loss(
    anchor: Spec,
    positive: Spec,
    negative: Spec,
    dim: object = UNKNOWN,
    margin: object = 1.0,
    p: object = 2.0,
    eps: object = 1e-6,
    swap: object = False,
    reduction: object = "mean",
) -> Spec:
    check_positive("margin", margin)
    check_positive("p", p)
    check_number("eps", eps)
    as_flag("swap", swap)
    triplets = _alike(anchor, positive, negative)
    return _reduced(triplets.shaped(_without(triplets.shape, dim)), reduction)
