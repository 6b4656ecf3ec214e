"""Rules for `repeat`, `tile` and `repeat_interleave`."""

from gradten._rules.common.operands import require_dense
from gradten._rules.common.selection import Undecided, axis_at, find_axis, or_unchecked
from gradten._rules.common.shapes import as_count, index_kinds, replace_item, spread, total_size
from gradten._rules.common.table import rule, shape_rule
from gradten._spec.printing import show_item, show_shape
from gradten._spec.sizes import agree, multiply
from gradten._spec.spec import ANY_AXIS, UNCHECKED, Axis, Dims, Spec, split
from gradten.errors import ShapeError


@shape_rule
def repeat(input: Spec, sizes: object = ()) -> Dims:
    return _tiled_shape(input.shape, sizes, every_dim=True)


@shape_rule
def tile(input: Spec, dims: object = ()) -> Dims:
    return _tiled_shape(input.shape, dims, every_dim=False)


def _tiled_shape(shape: Dims, counts: object, every_dim: bool) -> Dims:
    times = [as_count("a number of copies", value) for value in spread("sizes", counts)]
    head, group, tail = split(shape)
    if every_dim and len(times) < len(head) + len(tail):
        raise ShapeError(
            f"expected a number for each dim of {show_shape(shape)}, got {len(times)}",
            remedy="gt.tile leaves the first dims as they are",
        )
    if group and every_dim:
        shape = (*[ANY_AXIS] * (len(times) - len(tail)), *tail)
    elif group and len(times) > len(tail):
        raise Undecided
    shape = (*[Axis(None, 1)] * (len(times) - len(shape)), *shape)
    kept = len(shape) - len(times)
    axes = [axis_at(shape, kept + index) for index in range(len(times))]
    return (
        *shape[:kept],
        *(Axis(axis.name, multiply(axis.size, n)) for axis, n in zip(axes, times, strict=True)),
    )


@rule
def repeat_interleave(input: Spec, repeats: object, dim: object = None) -> Spec:
    require_dense(input)
    if isinstance(repeats, Spec) and repeats != UNCHECKED:
        input = index_kinds(input, repeats, "repeats")
    return input.shaped(_interleaved_shape(input.shape, repeats, dim))


@or_unchecked
def _interleaved_shape(shape: Dims, repeats: object, dim: object) -> Dims:
    times = None if isinstance(repeats, Spec) else as_count("repeats", repeats)
    if dim is None:
        shape, dim = (Axis(None, total_size(shape)),), 0
    place, axis = find_axis(shape, dim)
    if isinstance(repeats, Spec) and repeats.rank:
        size = axis_at(repeats.shape, 0).size
        if repeats.rank > 1 or not (size == 1 or agree(size, axis.size)):
            raise ShapeError(
                f"repeats must hold one number, or one for each of {show_item(axis)}, "
                f"got {show_shape(repeats.shape)}"
            )
    return replace_item(shape, place, Axis(axis.name, multiply(axis.size, times)))
