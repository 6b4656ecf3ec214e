"""The rule of `embedding_bag`."""

from dataclasses import replace

from gradten._rules.common.fitting import exact_axes, floats, match_shapes
from gradten._rules.common.operands import require_dtype
from gradten._rules.common.shapes import index_kinds
from gradten._rules.common.table import rule
from gradten._rules.common.values import as_choice, as_flag
from gradten._rules.index.embedding import embedding
from gradten._spec import dtypes
from gradten._spec.printing import show_shape
from gradten._spec.sizes import subtract
from gradten._spec.spec import ANY_AXIS, UNCHECKED, Axis, Spec
from gradten.errors import ArgumentError, ShapeError


@rule
def embedding_bag(
    input: Spec,
    weight: Spec,
    offsets: Spec | None = None,
    per_sample_weights: Spec | None = None,
    max_norm: object = None,
    norm_type: object = 2.0,
    scale_grad_by_freq: object = False,
    mode: object = "mean",
    sparse: object = False,
    include_last_offset: object = False,
    padding_idx: object = None,
) -> Spec:
    swapped = input.dtype <= dtypes.FLOATS and weight.dtype <= dtypes.INDICES
    order = "the indices come first, then the weight" if swapped else None
    require_dtype(input, dtypes.INDICES, remedy=order)
    require_dtype(weight, dtypes.FLOATS, "weight")
    options = padding_idx, scale_grad_by_freq, sparse, max_norm, norm_type
    rows = embedding.function(weight, input, *options)
    how = as_choice("mode", mode, ("sum", "mean", "max"))
    if per_sample_weights is not None:
        # An operand of which nothing is known may be `None`.
        if how in ("mean", "max") and per_sample_weights != UNCHECKED:
            raise ArgumentError(f"per_sample_weights need mode='sum', got {how!r}")
        refusal = "per_sample_weights must have the input's shape {1}, got {0}"
        match_shapes(per_sample_weights.shape, input.shape, refusal)
        rows = floats(rows, per_sample_weights)
    if offsets is not None:
        rows = replace(rows, device=index_kinds(rows, offsets, "offsets").device)
    bags = _bags(input, offsets, as_flag("include_last_offset", include_last_offset))
    return rows.shaped((bags, exact_axes(weight, 2, "weight")[1]))


def _bags(input: Spec, offsets: Spec | None, has_end: bool | None) -> Axis:
    if input.rank not in (1, 2, None):
        raise ShapeError(
            f"input must be [bag, index], or a vector with offsets, got {show_shape(input.shape)}"
        )
    if offsets is None and input.rank == 1:
        raise ArgumentError("a vector of indices needs offsets, where each bag starts")
    if offsets is None or (offsets == UNCHECKED and input.rank == 2):
        return exact_axes(input, 2, "input")[0]
    if input.rank == 2:
        raise ArgumentError("the rows of a matrix are its bags, so it takes no offsets")
    (starts,) = exact_axes(offsets, 1, "offsets")
    if has_end and starts.size == 0:
        raise ShapeError("with include_last_offset, offsets cannot be empty")
    if offsets == UNCHECKED:
        return ANY_AXIS
    return Axis(starts.name, None if has_end is None else subtract(starts.size, int(has_end)))
