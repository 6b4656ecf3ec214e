"""Rules for `sort`, `argsort`, `topk` and `kthvalue`."""

from gradten._rules.common.operands import as_indices, require_dense, require_ordered
from gradten._rules.common.selection import Undecided, find_axis, shape_along
from gradten._rules.common.shapes import as_count
from gradten._rules.common.table import rule
from gradten._rules.common.values import UncheckedDim, as_flag, as_size
from gradten._rules.reduce.sum_mean import sum_
from gradten._spec.printing import show_item
from gradten._spec.spec import ANY_SHAPE, Axis, Dims, Spec
from gradten.errors import ShapeError

Pair = tuple[Spec, Spec]


def with_indices(values: Spec) -> Pair:
    return values, as_indices(values)


@rule
def sort(input: Spec, dim: object, descending: object = False, stable: object = True) -> Pair:
    require_dense(input)
    require_ordered(input)
    as_flag("descending", descending)
    as_flag("stable", stable)
    return with_indices(input.shaped(shape_along(input.shape, dim)))


@rule
def argsort(input: Spec, dim: object, descending: object = False, stable: object = True) -> Spec:
    return sort.function(input, dim, descending, stable)[1]


@rule
def topk(
    input: Spec, k: object, dim: object, largest: object = True, sorted: object = True
) -> Pair:
    require_dense(input)
    require_ordered(input)
    as_flag("largest", largest)
    as_flag("sorted", sorted)
    return with_indices(input.shaped(_top_shape(input.shape, k, dim)))


def _top_shape(shape: Dims, k: object, dim: object) -> Dims:
    size = as_size(k)
    try:
        index, axis = find_axis(shape, dim)
    except Undecided:
        if isinstance(dim, UncheckedDim) or not all(isinstance(item, Axis) for item in shape):
            return ANY_SHAPE
        return tuple(Axis(item.name, None) for item in shape if isinstance(item, Axis))
    if isinstance(size, int) and isinstance(axis.size, int) and size > axis.size:
        raise ShapeError(f"k is {size}, but the dim holds only {show_item(axis)}")
    return (*shape[:index], Axis(axis.name, size), *shape[index + 1 :])


@rule
def kthvalue(input: Spec, k: object, dim: object, keepdim: object = False) -> Pair:
    require_dense(input)
    as_count("k", k, 1)
    _top_shape(input.shape, k, dim)
    return with_indices(input.shaped(sum_.function(Spec(shape=input.shape), dim, keepdim).shape))
