"""Rules for `amax`, `amin`, `argmax`, `argmin`, `max` and `min`."""

from contextlib import suppress

from gradten._rules.common.broadcasting import broadcast
from gradten._rules.common.operands import as_indices, combine, require_dense, require_ordered
from gradten._rules.common.selection import Undecided, positions, reduced_shape, require_one_dim
from gradten._rules.common.table import register
from gradten._rules.common.values import as_flag
from gradten._rules.reduce.sorting import Pair, with_indices
from gradten._spec.printing import show_item
from gradten._spec.spec import Axis, Spec
from gradten.errors import ArgumentError, ShapeError


def extreme(input: Spec, dim: object = None, keepdim: object = False) -> Spec:
    """The rule of a reduction that picks an element, and so needs one."""
    require_dense(input)
    require_ordered(input)
    shape = reduced_shape(input.shape, dim, keepdim)
    with suppress(Undecided):
        everything = dim is None or not input.shape
        for index in range(len(input.shape)) if everything else positions(input.shape, dim):
            item = input.shape[index]
            if isinstance(item, Axis) and item.size == 0:
                raise ShapeError(f"there is nothing to pick from a dim of {show_item(item)}")
    return input.shaped(shape)


def extreme_index(input: Spec, dim: object = None, keepdim: object = False) -> Spec:
    require_one_dim(dim)
    return as_indices(extreme(input, dim, keepdim))


amax = register("amax", extreme)
amin = register("amin", extreme)
argmax = register("argmax", extreme_index)
argmin = register("argmin", extreme_index)


def whole_or_along(input: Spec, dim: object, keepdim: object) -> Spec | Pair:
    if dim is None:
        if as_flag("keepdim", keepdim):
            raise ArgumentError("keepdim needs a dim")
        return extreme(input)
    require_one_dim(dim)
    return with_indices(extreme(input, dim, keepdim))


def _largest(
    input: Spec, other: object = None, dim: object = None, keepdim: object = False
) -> Spec | Pair | None:
    if isinstance(dim, Spec) and other is None:
        other, dim = dim, None
    if other is None:
        return whole_or_along(input, dim, keepdim)
    if dim is not None or as_flag("keepdim", keepdim):
        raise ArgumentError("a second tensor takes neither dim nor keepdim")
    if not isinstance(other, Spec):
        return None
    require_ordered(input, other)
    return combine(input, other).shaped(broadcast(input.shape, other.shape))


max_ = register("max", _largest)
min_ = register("min", _largest)
