"""Rules for `tril`, `triu`, `trace`, `diagonal`, `diag_embed` and `diag`."""

from gradten._rules.common.extents import from_end
from gradten._rules.common.fitting import exactly
from gradten._rules.common.operands import require_dense
from gradten._rules.common.pointwise import broadcast_operands
from gradten._rules.common.selection import Undecided, axis_at, or_unchecked, positions
from gradten._rules.common.shapes import (
    BoundsError,
    as_int,
    exceeds,
    open_group,
    require_rank,
    total_size,
)
from gradten._rules.common.table import register, rule, shape_rule
from gradten._rules.reduce.sum_mean import sum_
from gradten._spec.printing import show_shape
from gradten._spec.sizes import Size, add, multiply, subtract
from gradten._spec.spec import ANY_NAME, ANY_SHAPE, Axis, Dims, Loose, Spec
from gradten.errors import ShapeError


def _triangle(input: Spec, diagonal: object = 0) -> Spec:
    as_int("diagonal", diagonal)
    if input.rank is not None and input.rank < 2:
        raise ShapeError(f"input must have at least 2 dims, got {show_shape(input.shape)}")
    return broadcast_operands(input)


tril = register("tril", _triangle)
triu = register("triu", _triangle)


@rule
def trace(input: Spec) -> Spec:
    exactly(input.shape, 2, "input", remedy="for a batch, use gt.einsum('...ii', x)")
    return sum_.function(input)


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


@shape_rule
def diag_embed(input: Spec, offset: object = 0, dim1: object = -2, dim2: object = -1) -> Dims:
    require_rank(input.shape, 1)
    offset = as_int("offset", offset)
    if isinstance(dim1, str) or isinstance(dim2, str):
        raise ShapeError("dim1 and dim2 are new dims, so they are given by index")
    if input.shape == ANY_SHAPE:
        return input.shape
    *rest, last = open_group(input.shape, 0, 1)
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
        return diag_embed.function(input, diagonal)
    return input.shaped(_diagonal(input.shape, offset, 0, 1))
