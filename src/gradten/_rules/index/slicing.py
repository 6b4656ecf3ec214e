"""Rules for `select` and `narrow`."""

from gradten._rules.common.extents import check_index, offset
from gradten._rules.common.selection import find_axis
from gradten._rules.common.shapes import BoundsError, as_count, as_int, exceeds, replace_item
from gradten._rules.common.table import shape_rule
from gradten._spec.printing import show_item
from gradten._spec.sizes import add
from gradten._spec.spec import Axis, Dims, Spec


@shape_rule
def select(input: Spec, dim: object, index: object) -> Dims:
    at = as_int("index", index)
    place, axis = find_axis(input.shape, dim)
    check_index(at, axis)
    return replace_item(input.shape, place)


@shape_rule
def narrow(input: Spec, dim: object, start: object, length: object) -> Dims:
    start, length = as_int("start", start), as_count("length", length)
    place, axis = find_axis(input.shape, dim)
    first = offset(start, axis.size)
    if exceeds(0, first) or exceeds(add(first, length), axis.size):
        raise BoundsError(f"{length} elements from {start} on do not fit {show_item(axis)}")
    return replace_item(input.shape, place, Axis(axis.name, length))
