"""Rules for diagonals, coordinate grids, sliding windows and blocks of pixels."""

from gradten._rules.operands import common_device, common_dtype, require_dense
from gradten._rules.selection import Undecided, axis_at, or_unchecked, position, positions
from gradten._rules.structure.common import (
    BoundsError,
    as_count,
    as_int,
    exceeds,
    of_rank,
    opened,
    replaced,
    require_rank,
    total_size,
)
from gradten._rules.structure.extents import from_end
from gradten._rules.structure.joining import Pieces, members
from gradten._rules.table import rule
from gradten._rules.values import Repeated, Unknown, as_choice
from gradten._spec.printing import show_item, show_shape
from gradten._spec.sizes import Size, add, floor_divide, multiply, subtract
from gradten._spec.spec import (
    ANY_AXIS,
    ANY_NAME,
    ANY_SHAPE,
    UNCHECKED,
    Axis,
    Dims,
    Loose,
    Spec,
    join,
)
from gradten.errors import ShapeError


@rule
def diagonal(input: Spec, offset: object = 0, dim1: object = 0, dim2: object = 1) -> Spec:
    require_dense(input)
    return input.shaped(_diagonal(input.shape, as_int("offset", offset), dim1, dim2))


@or_unchecked
def _diagonal(shape: Dims, offset: Size, dim1: object, dim2: object) -> Dims:
    places = positions(shape, (dim1, dim2))
    rows, columns = (axis_at(shape, place) for place in places)
    below = from_end(offset)
    height = add(rows.size, offset) if below else rows.size
    width = columns.size if below else subtract(columns.size, offset)
    size = None
    if below is not None:
        if exceeds(0, height) or exceeds(0, width):
            raise BoundsError(f"{show_shape((rows, columns))} has no diagonal {offset}")
        size = height if height == width or exceeds(width, height) else None
        size = width if exceeds(height, width) else size
    names = rows.name, columns.name
    name = rows.name if rows.name == columns.name else None
    if None not in names and any(isinstance(each, Loose) for each in names):
        name = ANY_NAME
    return (*(item for i, item in enumerate(shape) if i not in places), Axis(name, size))


@rule
def diag_embed(input: Spec, offset: object = 0, dim1: object = -2, dim2: object = -1) -> Spec:
    require_dense(input)
    require_rank(input.shape, 1)
    return input.shaped(_embedded(input.shape, as_int("offset", offset), dim1, dim2))


@or_unchecked
def _embedded(shape: Dims, offset: Size, dim1: object, dim2: object) -> Dims:
    if isinstance(dim1, str) or isinstance(dim2, str):
        raise ShapeError("dim1 and dim2 are new dims, so they are given by index")
    if shape == ANY_SHAPE:
        return shape
    *rest, last = opened(shape, 0, 1)
    below = from_end(offset)
    extra = None if below is None else multiply(offset, -1 if below else 1)
    new = Axis(None, add(total_size((last,)), extra))
    result = tuple(rest)
    if (dim1, dim2) in ((-2, -1), (-1, -2)):
        return (*result, new, new)
    if not all(isinstance(item, Axis) for item in result):
        raise Undecided
    for place in sorted(positions((*result, new, new), (dim1, dim2))):
        result = (*result[:place], new, *result[place:])
    return result


@rule
def diag(input: Spec, diagonal: object = 0) -> Spec:
    require_dense(input)
    offset = as_int("diagonal", diagonal)
    if input.rank is None:
        return input.shaped(ANY_SHAPE)
    if input.rank not in (1, 2):
        raise ShapeError(
            f"expected a vector or a matrix, got {show_shape(input.shape)}",
            remedy="for a batch, use gt.diagonal or gt.diag_embed",
        )
    if input.rank == 1:
        return input.shaped(_embedded(input.shape, offset, -2, -1))
    return input.shaped(_diagonal(input.shape, offset, 0, 1))


@rule
def meshgrid(tensors: object = (), indexing: object = "ij") -> Pieces:
    order = as_choice("indexing", indexing, ("ij", "xy"))
    only = tensors[0] if isinstance(tensors, tuple) and len(tensors) == 1 else None
    listed = isinstance(only, tuple | Unknown) or only == UNCHECKED
    specs, counted = members(only if listed else tensors)
    require_dense(*specs)
    common_device(specs)
    common_dtype(specs)
    for x in specs:
        if x.shape == () or sum(isinstance(item, Axis) for item in x.shape) > 1:
            raise ShapeError(f"expected vectors, got {show_shape(x.shape)}")
    if not counted:
        return Repeated(join(specs).shaped(ANY_SHAPE))
    axes = [axis_at(of_rank(x.shape, 1), 0) for x in specs]
    if order != "ij" and len(axes) > 1:
        axes[:2] = [axes[1], axes[0]] if order else [ANY_AXIS] * 2
    return tuple(x.shaped(axes) for x in specs)


@rule
def unfold(input: Spec, dimension: object, size: object, step: object) -> Spec:
    require_dense(input)
    extent = as_count("size", size), as_count("step", step, 1)
    return input.shaped(_unfolded(input.shape, dimension, *extent))


@or_unchecked
def _unfolded(shape: Dims, dim: object, size: Size, step: Size) -> Dims:
    place = position(shape, dim)
    axis = axis_at(shape, place)
    if exceeds(size, axis.size):
        raise ShapeError(f"a window of {size} does not fit {show_item(axis)}")
    windows = add(floor_divide(subtract(axis.size, size), step), 1)
    return (*replaced(shape, place, Axis(axis.name, windows)), Axis(None, size))


@rule
def pixel_shuffle(input: Spec, upscale_factor: object) -> Spec:
    return _shuffled(input, as_count("upscale_factor", upscale_factor, 1), up=True)


@rule
def pixel_unshuffle(input: Spec, downscale_factor: object) -> Spec:
    return _shuffled(input, as_count("downscale_factor", downscale_factor, 1), up=False)


def _shuffled(input: Spec, factor: Size, up: bool) -> Spec:
    require_dense(input)
    require_rank(input.shape, 3)
    if input.shape == ANY_SHAPE:
        return input
    shape = opened(input.shape, 0, 3)
    channels, rows, columns = (axis_at(shape, index) for index in (-3, -2, -1))
    of_channels, of_pixels = (_divided, _multiplied) if up else (_multiplied, _divided)
    block = of_channels(channels, multiply(factor, factor))
    return input.shaped((*shape[:-3], block, of_pixels(rows, factor), of_pixels(columns, factor)))


def _multiplied(axis: Axis, factor: Size) -> Axis:
    return Axis(axis.name, multiply(axis.size, factor))


def _divided(axis: Axis, factor: Size) -> Axis:
    if isinstance(axis.size, int) and isinstance(factor, int) and axis.size % factor:
        raise ShapeError(f"{show_item(axis)} cannot be divided by {factor}")
    return Axis(axis.name, floor_divide(axis.size, factor))
