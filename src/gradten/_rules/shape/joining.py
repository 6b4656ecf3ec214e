"""Rules for the operations in `_ops/shape/joining.py`."""

from collections.abc import Callable
from functools import reduce

from gradten._rules.common.operands import combine
from gradten._rules.common.selection import Undecided, axis_at, or_unchecked, position
from gradten._rules.common.shapes import insert_axis, joined_dim, members, of_rank, replace_item
from gradten._rules.common.table import Rule, rule
from gradten._rules.shape.reshape import atleast_1d, atleast_2d
from gradten._spec.matching import unify_shapes
from gradten._spec.printing import count, show_shape
from gradten._spec.sizes import add, agree
from gradten._spec.spec import ANY_AXIS, ANY_NAME, ANY_SHAPE, Axis, Dims, Loose, Name, Spec, split
from gradten.errors import ShapeError


@rule
def cat(tensors: object, dim: object = 0) -> Spec:
    specs, counted = members(tensors)
    return combine(*specs).shaped(_concatenated_shape([x.shape for x in specs], dim, counted))


@or_unchecked
def _concatenated_shape(shapes: list[Dims], dim: object, counted: bool) -> Dims:
    ranks = sorted({len(shape) for shape in shapes if split(shape)[1] is None})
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
            blanked = replace_item(shape, place, ANY_AXIS)
        except Undecided:
            joined.append(ANY_AXIS)
            blanked = ANY_SHAPE
        try:
            others = unify_shapes(others, blanked) if number else blanked
        except ShapeError:
            rival = _rival(shapes[:number], index, blanked)
            raise ShapeError(
                f"shapes differ outside dim {dim!r}: {show_shape(rival)} and {show_shape(shape)}",
                remedy=_renaming_remedy(rival, blanked),
            ) from None
    size = reduce(add, (axis.size for axis in joined)) if counted else None
    name = _joined_name([axis.name for axis in joined], counted)
    return replace_item(others, position(others, index), Axis(name, size))


def _renaming_remedy(wanted: Dims, given: Dims) -> str | None:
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
    """The earlier shape that clashes with `blanked`. The first shape may fit both, if unnamed."""
    for shape in earlier:
        try:
            unify_shapes(replace_item(shape, position(shape, index), ANY_AXIS), blanked)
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
    return result.shaped(insert_axis(shape, dim, len(specs) if counted else None))


def _join_padded(tensors: object, pad: Rule[Spec], dim_of: Callable[[int], int]) -> Spec:
    """Join the tensors once `pad` has given each its least rank. The rank decides the dim."""
    specs, counted = members(tensors)
    shapes = [pad.function(x).shape for x in specs]
    ranks = [len(shape) for shape in shapes if split(shape)[1] is None]
    shape = _concatenated_shape(shapes, dim_of(ranks[0]), counted) if ranks else ANY_SHAPE
    return combine(*specs).shaped(shape)


@rule
def hstack(tensors: object) -> Spec:
    return _join_padded(tensors, atleast_1d, lambda rank: int(rank > 1))


@rule
def vstack(tensors: object) -> Spec:
    return _join_padded(tensors, atleast_2d, lambda rank: 0)
