"""Rules for joining tensors, and for cutting one into pieces."""

from collections.abc import Sequence
from functools import reduce
from typing import TypeAlias

from gradten._rules.operands import combine, require_dense
from gradten._rules.selection import Undecided, axis_at, or_unchecked, position
from gradten._rules.structure.common import as_count, gap, of_rank, replaced
from gradten._rules.table import rule
from gradten._rules.values import UNKNOWN, Repeated, Unknown, as_size
from gradten._spec.matching import unify_shapes
from gradten._spec.printing import count, show_item, show_shape
from gradten._spec.sizes import Size, add, agree, floor_divide, multiply
from gradten._spec.spec import (
    ANY_AXIS,
    ANY_NAME,
    ANY_SHAPE,
    UNCHECKED,
    Axis,
    Dims,
    Loose,
    Name,
    Spec,
    join,
)
from gradten._spec.spec import split as split_shape
from gradten.errors import ArgumentError, ShapeError

Pieces: TypeAlias = tuple[Spec, ...] | Repeated

# Nobody unpacks more pieces than this, so a longer tuple would only slow the checker down.
_SPELLED_OUT = 32


def members(tensors: object) -> tuple[list[Spec], bool]:
    """The specs in a sequence of tensors, and whether each stands for exactly one tensor."""
    if isinstance(tensors, Unknown) or tensors == UNCHECKED:
        return [UNCHECKED], False
    if isinstance(tensors, Spec):
        raise ArgumentError("expected a sequence of tensors, got one tensor", remedy="write [x, y]")
    items = tensors if isinstance(tensors, tuple) else (tensors,)
    if not items:
        raise ArgumentError("expected at least one tensor")
    specs = []
    for item in items:
        spec = item.item if isinstance(item, Repeated) else item
        if not isinstance(spec, Spec | Unknown):
            raise ArgumentError(f"expected a sequence of tensors, got {spec!r} in it")
        specs.append(spec if isinstance(spec, Spec) else UNCHECKED)
    return specs, not any(isinstance(item, Repeated) for item in items)


@rule
def cat(tensors: object, dim: object = 0) -> Spec:
    specs, counted = members(tensors)
    return combine(*specs).shaped(_concatenated([x.shape for x in specs], dim, counted))


def joined_dim(shapes: Sequence[Dims], dim: object) -> int:
    """The index that `dim` stands for, from the end if it lies behind a group.

    One operand with the name is enough, since an unnamed dim fits any.
    """
    if type(dim) is int:
        return dim
    named = [s for s in shapes if any(isinstance(a, Axis) and a.name == dim for a in s)]
    if not named and any(_may_have(shape, dim) for shape in shapes):
        raise Undecided
    shape = (named or shapes)[0]
    index = position(shape, dim)
    return index if index < len(split_shape(shape)[0]) else index - len(shape)


def _may_have(shape: Dims, dim: object) -> bool:
    try:
        position(shape, dim)
    except Undecided:
        return True
    except ShapeError:
        return False
    return True


@or_unchecked
def _concatenated(shapes: list[Dims], dim: object, counted: bool) -> Dims:
    ranks = sorted({len(shape) for shape in shapes if split_shape(shape)[1] is None})
    if len(ranks) > 1:
        raise ShapeError(f"the tensors differ in rank: {ranks[0]} and {count(ranks[1], 'dim')}")
    if ranks == [0]:
        raise ShapeError("0-d tensors have no dim to join along", remedy="use gt.stack")
    if ranks:
        shapes = [of_rank(shape, ranks[0]) for shape in shapes]
    index = joined_dim(shapes, dim)
    joined: list[Axis] = []
    others = ANY_SHAPE
    for number, shape in enumerate(shapes):
        try:
            place = position(shape, index)
            joined.append(axis_at(shape, place))
            blanked = replaced(shape, place, ANY_AXIS)
        except Undecided:
            joined.append(ANY_AXIS)
            blanked = ANY_SHAPE
        try:
            others = unify_shapes(others, blanked) if number else blanked
        except ShapeError:
            rival = _rival(shapes[:number], index, blanked)
            raise ShapeError(
                f"shapes differ outside dim {dim!r}: {show_shape(rival)} and {show_shape(shape)}",
                remedy=_renaming(rival, blanked),
            ) from None
    size = reduce(add, (axis.size for axis in joined)) if counted else None
    name = _joined_name([axis.name for axis in joined], counted)
    return replaced(others, position(others, index), Axis(name, size))


def _renaming(wanted: Dims, given: Dims) -> str | None:
    """The remedy if only names clash, as after resizing one image to match another."""
    pairs = [
        (a, b)
        for a, b in zip(wanted, given, strict=False)
        if isinstance(a, Axis) and isinstance(b, Axis)
    ]
    if len(wanted) != len(given) or not all(agree(a.size, b.size) for a, b in pairs):
        return None
    changes = ", ".join(
        f'{b.name}="{a.name}"'
        for a, b in pairs
        if isinstance(a.name, str) and isinstance(b.name, str) and a.name != b.name
    )
    # A name that both have means swapped dims, which renaming would only hide.
    swapped = any(a.name == b.name != c.name for a, _ in pairs for c, b in pairs if b.name)
    if swapped or not changes:
        return None
    return f"only the names differ: if these are the same dims, use .rename({changes})"


def _rival(earlier: list[Dims], index: int, blanked: Dims) -> Dims:
    """The earlier shape that clashes with `blanked`. An unnamed first one may not be it."""
    for shape in earlier:
        try:
            unify_shapes(replaced(shape, position(shape, index), ANY_AXIS), blanked)
        except Undecided:
            continue
        except ShapeError:
            return shape
    return earlier[0]


def _joined_name(names: list[Name], counted: bool) -> Name:
    known = {name for name in names if isinstance(name, str)}
    if not counted and len(set(names)) > 1:
        return ANY_NAME  # The list that brings a name may be empty.
    if len(known) > 1:
        return None
    if any(isinstance(name, Loose) for name in names):
        return ANY_NAME
    return known.pop() if known else None


@rule
def stack(tensors: object, dim: object = 0) -> Spec:
    specs, counted = members(tensors)
    result = combine(*specs)
    shape = reduce(unify_shapes, (x.shape for x in specs))
    return result.shaped(inserted(shape, dim, len(specs) if counted else None))


@or_unchecked
def inserted(shape: Dims, dim: object, size: Size) -> Dims:
    """`shape` with a new dim of `size`."""
    if shape == ANY_SHAPE:
        return shape
    place = gap(shape, dim)
    return (*shape[:place], Axis(None, size), *shape[place:])


def _cut_axis(input: Spec, dim: object) -> tuple[int | None, Axis]:
    require_dense(input)
    try:
        place = position(input.shape, dim)
        return place, axis_at(input.shape, place)
    except Undecided:
        return None, ANY_AXIS


def _piece(input: Spec, place: int | None, *axes: Axis) -> Spec:
    return input.shaped(ANY_SHAPE if place is None else replaced(input.shape, place, *axes))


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
