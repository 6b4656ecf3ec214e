"""Rules for the operations in `_ops/index/masks.py`."""

from dataclasses import replace

from gradten._rules.common.broadcasting import broadcast, refuse_stretching
from gradten._rules.common.operands import combine, common_device, require_dense, require_dtype
from gradten._rules.common.pointwise import as_bools, broadcast_operands
from gradten._rules.common.shapes import Pieces
from gradten._rules.common.table import comparing_sizes, rule
from gradten._rules.common.values import Repeated, as_flag
from gradten._spec import dtypes
from gradten._spec.printing import count, show_shape
from gradten._spec.spec import Axis, Dims, Spec
from gradten.errors import ShapeError


@comparing_sizes
@rule
def masked_fill(input: Spec, mask: Spec, value: object) -> Spec:
    require_dtype(mask, dtypes.BOOLS, "mask", remedy="compare it first, as with mask == 0")
    if isinstance(value, Spec) and any(isinstance(item, Axis) for item in value.shape):
        raise ShapeError(
            f"value must be a number or a 0-d tensor, got {show_shape(value.shape)}",
            remedy="select between two tensors with gt.where",
        )
    filled = broadcast_operands(input, value)
    result = combine(filled, as_bools(mask), dtype=filled.dtype)
    return result.shaped(_masked_shape(input, mask))


def _masked_shape(input: Spec, mask: Spec) -> Dims:
    """The input's own shape, to which the mask must stretch."""
    remedy = "the mask broadcasts to the input; gt.where broadcasts both ways"
    least = sum(isinstance(item, Axis) for item in mask.shape)
    if input.rank is not None and least > input.rank:
        raise ShapeError(f"mask has {count(least, 'dim')}, more than the input", remedy=remedy)
    refuse_stretching(input.shape, mask.shape, "mask", remedy)
    broadcast(input.shape, mask.shape)
    return input.shape


@rule
def masked_select(input: Spec, mask: Spec) -> Spec:
    require_dense(input, mask)
    require_dtype(mask, dtypes.BOOLS, "mask")
    broadcast(input.shape, mask.shape)
    return replace(input, device=common_device([input, mask]), shape=(Axis(None, None),))


@rule
def nonzero(input: Spec, as_tuple: object = False) -> Spec | Pieces | None:
    result = combine(input, dtype=dtypes.only(dtypes.int64))
    separate, found = as_flag("as_tuple", as_tuple), Axis(None, None)
    if not separate:
        return None if separate is None else result.shaped((found, Axis(None, input.rank)))
    vector = result.shaped((found,))
    return Repeated(vector) if input.rank is None else (vector,) * max(input.rank, 1)


@rule
def argwhere(input: Spec) -> object:
    return nonzero.function(input)


@rule
def masked_scatter(input: Spec, mask: Spec, source: Spec) -> Spec:
    return masked_fill.function(input, mask, source.shaped(()))
