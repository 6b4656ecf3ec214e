"""Rules for `margin_ranking_loss`, `cosine_embedding_loss` and `triplet_margin_loss`."""

from gradten._rules.common.fitting import check_positive, match_shapes
from gradten._rules.common.operands import combine, common_dtype
from gradten._rules.common.selection import or_unchecked, position
from gradten._rules.common.shapes import replace_item
from gradten._rules.common.table import rule
from gradten._rules.common.values import UNKNOWN, as_flag, check_number
from gradten._rules.losses.common import merge_operands, reduced_losses
from gradten._spec import dtypes
from gradten._spec.spec import Dims, Spec


@or_unchecked
def _without(shape: Dims, dim: object) -> Dims:
    return replace_item(shape, position(shape, dim))


def _with_target(losses: Spec, target: Spec) -> Spec:
    """`losses` with a target of 1 and -1, which may be integers."""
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
