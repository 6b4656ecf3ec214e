"""Rules for `unfold`, `chunk`, `split` and `unbind`."""

from functools import reduce

from gradten._rules.common.operands import require_dense
from gradten._rules.common.selection import Undecided, find_axis
from gradten._rules.common.shapes import Pieces, as_count, exceeds, replace_item
from gradten._rules.common.table import rule, shape_rule
from gradten._rules.common.values import UNKNOWN, Repeated, as_size
from gradten._spec.printing import show_item
from gradten._spec.sizes import Size, add, agree, floor_divide, multiply, subtract
from gradten._spec.spec import ANY_AXIS, ANY_SHAPE, Axis, Dims, Spec, join
from gradten.errors import ShapeError


@shape_rule
def unfold(input: Spec, dimension: object, size: object, step: object) -> Dims:
    size, step = as_count("size", size), as_count("step", step, 1)
    place, axis = find_axis(input.shape, dimension)
    if exceeds(size, axis.size):
        raise ShapeError(f"a window of {size} does not fit {show_item(axis)}")
    windows = add(floor_divide(subtract(axis.size, size), step), 1)
    return (*replace_item(input.shape, place, Axis(axis.name, windows)), Axis(None, size))


# Nobody unpacks more pieces than this, so a longer tuple would only slow the checker down.
_SPELLED_OUT = 32


def _cut_axis(input: Spec, dim: object) -> tuple[int | None, Axis]:
    require_dense(input)
    try:
        return find_axis(input.shape, dim)
    except Undecided:
        return None, ANY_AXIS


def _piece(input: Spec, place: int | None, *axes: Axis) -> Spec:
    return input.shaped(ANY_SHAPE if place is None else replace_item(input.shape, place, *axes))


def _copies(piece: Spec, number: Size) -> Pieces:
    spelled_out = isinstance(number, int) and number <= _SPELLED_OUT
    return (piece,) * number if spelled_out and isinstance(number, int) else Repeated(piece)


@rule
def chunk(input: Spec, chunks: object, dim: object = 0) -> Pieces:
    number = as_count("chunks", chunks, 1)
    place, axis = _cut_axis(input, dim)
    if isinstance(axis.size, int) and isinstance(number, int) and axis.size % number:
        raise ShapeError(
            f"{show_item(axis)} cannot be cut into {number} equal chunks",
            remedy="use .split(size), whose last piece may be smaller, or .split([sizes])",
        )
    return _copies(_piece(input, place, Axis(axis.name, floor_divide(axis.size, number))), number)


@rule
def split(input: Spec, split_size_or_sections: object, dim: object = 0) -> Pieces:
    place, axis = _cut_axis(input, dim)

    def piece(size: Size) -> Spec:
        return _piece(input, place, Axis(axis.name, size))

    wanted = split_size_or_sections
    if isinstance(wanted, Repeated) or wanted == UNKNOWN:
        return Repeated(piece(None))
    if isinstance(wanted, tuple):
        if any(isinstance(size, Repeated) for size in wanted):
            return Repeated(piece(None))
        sizes = [as_size(size) for size in wanted]
        total = reduce(add, sizes, as_size(0))
        if not agree(total, axis.size):
            raise ShapeError(f"the sections add up to {total}, not to {show_item(axis)}")
        return tuple(map(piece, sizes))
    size = as_count("the size of a piece", wanted, 1)
    whole = floor_divide(axis.size, size)
    if size == 1 or (whole is not None and multiply(whole, size) == axis.size):
        return _copies(piece(size), whole)
    if not (isinstance(axis.size, int) and isinstance(size, int) and isinstance(whole, int)):
        return Repeated(piece(None))
    full, last = piece(size), piece(axis.size % size)
    return (full,) * whole + (last,) if whole < _SPELLED_OUT else Repeated(join([full, last]))


@rule
def unbind(input: Spec, dim: object = 0) -> Pieces:
    place, axis = _cut_axis(input, dim)
    return _copies(_piece(input, place), axis.size)
