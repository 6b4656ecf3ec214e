"""Rules for the operations in `_ops/losses/margins.py`."""

from gradten._rules.common.fitting import check_positive, floats, last_axes, match_shapes, one_each
from gradten._rules.common.operands import combine, common_dtype, require_dtype
from gradten._rules.common.selection import or_unchecked, position
from gradten._rules.common.shapes import index_kinds, replace_item
from gradten._rules.common.table import rule
from gradten._rules.common.values import UNKNOWN, Unknown, as_flag, check_number
from gradten._rules.losses.common import merge_operands, reduced_losses
from gradten._rules.shape.expand import stretched_to
from gradten._spec import dtypes
from gradten._spec.printing import show_shape
from gradten._spec.spec import Dims, Spec
from gradten.errors import ArgumentError, ShapeError


@or_unchecked
def _without(shape: Dims, dim: object) -> Dims:
    return replace_item(shape, position(shape, dim))


def _with_target(losses: Spec, target: Spec) -> Spec:
    """`losses` with a target of labels such as 1 and -1, which may be integers."""
    dtype = losses.dtype if target.dtype & dtypes.SIGNED else common_dtype((losses, target))
    result = combine(losses, target, dtype=dtype)
    refusal = "target must have one entry per pair, {}, got {}"
    return result.shaped(match_shapes(losses.shape, target.shape, refusal))


@rule
def margin_ranking_loss(
    input1: Spec, input2: Spec, target: Spec, margin: object = 0.0, reduction: object = "mean"
) -> Spec:
    check_number("margin", margin)
    return reduced_losses(_with_target(merge_operands(input1, input2), target), reduction)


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
    pairs = merge_operands(input1, input2)
    return reduced_losses(_with_target(pairs.shaped(_without(pairs.shape, dim)), target), reduction)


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
    triplets = merge_operands(anchor, positive, negative)
    return reduced_losses(triplets.shaped(_without(triplets.shape, dim)), reduction)


@rule
def soft_margin_loss(input: Spec, target: Spec, reduction: object = "mean") -> Spec:
    require_dtype(input, dtypes.FLOATS)
    return reduced_losses(_with_target(input, target), reduction)


@rule
def hinge_embedding_loss(
    input: Spec, target: Spec, margin: object = 1.0, reduction: object = "mean"
) -> Spec:
    check_number("margin", margin)
    return soft_margin_loss.function(input, target, reduction)


def _examples(scores: Spec, weight: Spec | None) -> Spec:
    """One loss for each example of `[batch, class]` or `[class]`."""
    if (scores.rank or 0) > 2:
        raise ShapeError(
            f"input must be [batch, class] or [class], got {show_shape(scores.shape)}",
            remedy="flatten the other dims into the batch",
        )
    batch, (classes,) = last_axes(scores, 1, "input")
    one_each(classes, "class", weight=weight)
    return floats(scores, weight).shaped(batch)


@rule
def multi_margin_loss(
    input: Spec,
    target: Spec,
    weight: Spec | None = None,
    p: object = 1,
    margin: object = 1.0,
    reduction: object = "mean",
) -> Spec:
    if not isinstance(p, Unknown) and p not in (1, 2):
        raise ArgumentError(f"p must be 1 or 2, got {p!r}")
    check_number("margin", margin)
    losses = index_kinds(_examples(input, weight), target, "target")
    refusal = "target must have one label per example, {}, got {}"
    shape = match_shapes(losses.shape, target.shape, refusal)
    return reduced_losses(losses.shaped(shape), reduction)


@rule
def multilabel_soft_margin_loss(
    input: Spec, target: Spec, weight: Spec | None = None, reduction: object = "mean"
) -> Spec:
    pairs = _with_target(input, target)
    terms = floats(pairs, weight).shaped(pairs.shape)
    if weight is not None:
        stretched_to(weight.shape, input.shape)
    return reduced_losses(_examples(terms, None), reduction)
