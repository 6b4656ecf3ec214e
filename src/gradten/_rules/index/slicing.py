"""Rules for `select` and `narrow`."""

from gradten._rules.common.extents import check_index, offset
from gradten._rules.common.operands import require_dense
from gradten._rules.common.selection import axis_at, or_unchecked, position
from gradten._rules.common.shapes import BoundsError, as_count, as_int, exceeds, replace_item
from gradten._rules.common.table import rule
from gradten._spec.printing import show_item
from gradten._spec.sizes import Size, add
from gradten._spec.spec import Axis, Dims, Spec


@rule
def select(input: Spec, dim: object, index: object) -> Spec:
    require_dense(input)
    return input.shaped(_selected_shape(input.shape, dim, as_int("index", index)))


@or_unchecked
def _selected_shape(shape: Dims, dim: object, index: Size) -> Dims:
    place = position(shape, dim)
    check_index(index, axis_at(shape, place))
    return replace_item(shape, place)


@rule
def narrow(input: Spec, dim: object, start: object, length: object) -> Spec:
    require_dense(input)
    extent = as_int("start", start), as_count("length", length)
    return input.shaped(_narrowed_shape(input.shape, dim, *extent))


@or_unchecked
def _narrowed_shape(shape: Dims, dim: object, start: Size, length: Size) -> Dims:
    place = position(shape, dim)
    axis = axis_at(shape, place)
    first = offset(start, axis.size)
    if exceeds(0, first) or exceeds(add(first, length), axis.size):
        raise BoundsError(f"{length} elements from {start} on do not fit {show_item(axis)}")
    return replace_item(shape, place, Axis(axis.name, length))
