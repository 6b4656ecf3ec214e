"""Rules for the losses on classes and distributions. Only their weights broadcast."""

from gradten._rules.common.broadcasting import broadcast
from gradten._rules.common.fitting import check_probability, floats, match_shapes
from gradten._rules.common.operands import combine, common_dtype, require_dtype
from gradten._rules.common.selection import Undecided, or_unchecked, position
from gradten._rules.common.shapes import as_int, replace_item
from gradten._rules.common.table import rule
from gradten._rules.common.values import UNKNOWN, as_choice, as_flag, check_fits
from gradten._rules.losses.common import merge_operands, reduced_losses, same_shape
from gradten._spec import dtypes
from gradten._spec.printing import show_shape
from gradten._spec.spec import ANY_SHAPE, Dims, Spec, trailing
from gradten.errors import ArgumentError, DTypeError, ShapeError

_WITHOUT_CLASSES = "must have the input's dims without the class dim, {}, got {}"


@or_unchecked
def _positions(shape: Dims, dim: object, weight: Spec | None) -> Dims:
    """`shape` without its class dim, which `weight` must fit."""
    if weight is not None and weight.rank not in (1, None):
        raise ShapeError(f"weight must have 1 dim, got {show_shape(weight.shape)}")
    index = position(shape, dim)
    if weight is not None:
        refusal = "weight must have one entry per class, {}, got {}"
        match_shapes(shape[index : index + 1], weight.shape, refusal)
    return replace_item(shape, index)


@rule
def cross_entropy(
    input: Spec,
    target: Spec,
    weight: Spec | None = None,
    dim: object = UNKNOWN,
    ignore_index: object = -100,
    reduction: object = "mean",
    label_smoothing: object = 0.0,
) -> Spec:
    require_dtype(input, dtypes.FLOATS)
    floats = [input] if weight is None else [input, weight]
    may_be_soft = bool(target.dtype & dtypes.FLOATS)
    may_be_index = bool(target.dtype & dtypes.INDICES)
    if not may_be_soft and not may_be_index:
        raise DTypeError("target must hold class indices (int64 or int32) or float probabilities")
    dtype = common_dtype(floats if may_be_index else [*floats, target])
    result = combine(*floats, target, dtype=dtype)
    check_probability("label_smoothing", label_smoothing)
    as_int("ignore_index", ignore_index)
    check_fits(ignore_index, dtypes.only(dtypes.int64))
    if not may_be_index and isinstance(ignore_index, int) and ignore_index >= 0:
        raise ArgumentError(
            f"ignore_index={ignore_index} needs class indices, but target holds probabilities",
            remedy="to leave a class out, give it a weight of 0",
        )
    shape = _positions(input.shape, dim, weight)
    if not may_be_soft:
        shape = match_shapes(shape, target.shape, f"target {_WITHOUT_CLASSES}")
    elif not may_be_index:
        refusal = "a target of probabilities must have the input's dims, {}, got {}"
        shape = _without(match_shapes(input.shape, target.shape, refusal), input.shape, dim)
    else:
        shape = ANY_SHAPE
    return reduced_losses(result.shaped(shape), reduction)


@or_unchecked
def _without(merged: Dims, shape: Dims, dim: object) -> Dims:
    """`merged` without the dim that `dim` selects in `shape`."""
    index = position(shape, dim)
    if len(merged) != len(shape):
        raise Undecided
    return replace_item(merged, index)


@rule
def probability_cross_entropy(
    input: Spec,
    target: Spec,
    weight: Spec | None = None,
    padding: Spec | None = None,
    dim: object = UNKNOWN,
    reduction: object = "mean",
) -> Spec:
    require_dtype(input, dtypes.FLOATS)
    floats = [x for x in (input, target, weight) if x is not None]
    if padding is not None and not padding.dtype & dtypes.BOOLS:
        floats.append(padding)
    result = combine(*floats, *([padding] if padding else []), dtype=common_dtype(floats))
    _positions(input.shape, dim, weight)
    shape = _without(same_shape(input.shape, target.shape), input.shape, dim)
    if padding is not None:
        shape = match_shapes(shape, padding.shape, f"padding {_WITHOUT_CLASSES}")
    return reduced_losses(result.shaped(shape), reduction)


@rule
def kl_div(
    input: Spec, target: Spec, reduction: object = "mean", log_target: object = False
) -> Spec:
    as_flag("log_target", log_target)
    how = as_choice("reduction", reduction, ("none", "sum", "mean", "batchmean"))
    return reduced_losses(merge_operands(input, target), "sum" if how == "batchmean" else reduction)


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
    if longer or any(axis.size == 1 and given.size not in (1, None) for axis, given in ends):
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
    losses = merge_operands(input, target)
    result = floats(losses, weight, pos_weight).shaped(losses.shape)
    for role, scale in (("weight", weight), ("pos_weight", pos_weight)):
        if scale is not None:
            _check_stretches_to(scale, losses, role)
    return reduced_losses(result, reduction)


@rule
def binary_cross_entropy(
    input: Spec, target: Spec, weight: Spec | None = None, reduction: object = "mean"
) -> Spec:
    return binary_cross_entropy_with_logits.function(input, target, weight, None, reduction)
