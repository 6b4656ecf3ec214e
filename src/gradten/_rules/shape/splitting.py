"""Rules for `unfold`, `chunk`, `split`, `tensor_split` and `unbind`."""

from functools import reduce
from itertools import pairwise

from gradten._rules.common.operands import require_dense, require_dtype
from gradten._rules.common.selection import Undecided, find_axis
from gradten._rules.common.shapes import (
    Pieces,
    as_count,
    as_int,
    exceeds,
    replace_item,
    require_rank,
)
from gradten._rules.common.table import Rule, alias, rule, shape_rule
from gradten._rules.common.values import UNKNOWN, Repeated, as_size
from gradten._spec import dtypes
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


def _clipped(bound: Size, size: Size) -> Size:
    """Where the bound of a slice lies in a dim."""
    if isinstance(bound, int) and isinstance(size, int):
        return slice(bound).indices(size)[1]
    return bound if bound == 0 or bound == size else None


@rule
def tensor_split(input: Spec, indices_or_sections: object, dim: object = 0) -> Pieces:
    place, axis = _cut_axis(input, dim)

    def piece(size: Size) -> Spec:
        return _piece(input, place, Axis(axis.name, size))

    wanted = indices_or_sections
    if isinstance(wanted, Spec):
        require_dtype(wanted, dtypes.INDICES, "indices_or_sections")
        if (wanted.rank or 0) > 1:
            raise ShapeError(f"the indices must be a vector, got {wanted.rank} dims")
        cuts = getattr(wanted.shape[0], "size", None) if wanted.rank == 1 else None
        return _copies(piece(None), add(cuts, 1))
    if isinstance(wanted, Repeated) or wanted == UNKNOWN:
        return Repeated(piece(None))
    if isinstance(wanted, tuple):
        if any(isinstance(cut, Repeated) for cut in wanted):
            return Repeated(piece(None))
        inner = [None if isinstance(cut, Spec) else as_int("an index", cut) for cut in wanted]
        bounds = [_clipped(bound, axis.size) for bound in (0, *inner, axis.size)]
        sizes = [subtract(end, start) for start, end in pairwise(bounds)]
        return tuple(piece(max(size, 0) if isinstance(size, int) else size) for size in sizes)
    number = as_count("the number of sections", wanted, 1)
    least = floor_divide(axis.size, number)
    if least is not None and multiply(least, number) == axis.size:
        return _copies(piece(least), number)
    if isinstance(axis.size, int) and isinstance(number, int) and number <= _SPELLED_OUT:
        return tuple(piece(len(range(i, axis.size, number))) for i in range(number))
    return _copies(piece(None), number)


def _split_along(input: Spec, wanted: object, dim: object, least_rank: int) -> Pieces:
    """`tensor_split`, in which a number of sections must divide the dim."""
    require_rank(input.shape, least_rank)
    pieces, (_, axis) = tensor_split.function(input, wanted, dim), _cut_axis(input, dim)
    if isinstance(axis.size, int) and isinstance(wanted, int) and axis.size % wanted:
        raise ShapeError(
            f"{show_item(axis)} cannot be cut into {wanted} equal sections",
            remedy="use tensor_split, whose sections may differ by one",
        )
    return pieces


@rule
def hsplit(input: Spec, indices_or_sections: object) -> Pieces:
    dim = 0 if input.rank == 1 else 1 if len(input.shape) > 2 or input.rank else UNKNOWN
    return _split_along(input, indices_or_sections, dim, 1)


@rule
def vsplit(input: Spec, indices_or_sections: object) -> Pieces:
    return _split_along(input, indices_or_sections, 0, 2)


@rule
def dsplit(input: Spec, indices_or_sections: object) -> Pieces:
    return _split_along(input, indices_or_sections, 2, 3)


def _split_tensor(input: Spec, split_size: object, dim: object = 0) -> Pieces:
    return split.function(input, split_size, dim)


split_tensor = Rule("split", _split_tensor)
alias("split_tensor", split_tensor)
