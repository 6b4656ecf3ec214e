"""Rules for the operations in `_ops/shape/transpose.py`."""

from gradten._rules.common.selection import (
    Undecided,
    axis_at,
    or_unchecked,
    position_pair,
    positions,
)
from gradten._rules.common.shapes import gap, of_rank, replace_item, spread
from gradten._rules.common.table import comparing_sizes, register, rule, shape_rule
from gradten._spec.kinds import Sparse
from gradten._spec.printing import count
from gradten._spec.sizes import is_python_int
from gradten._spec.spec import ANY_AXIS, ANY_SHAPE, Dims, Spec, split
from gradten.errors import ArgumentError, LayoutError, ShapeError


@comparing_sizes
@rule
def transpose(input: Spec, dim0: object, dim1: object) -> Spec:
    if input.layout is Sparse and input.rank not in (2, None):
        raise LayoutError(
            "only a sparse matrix can be transposed", remedy="convert it with .to_dense()"
        )
    return input.shaped(_swap_dims(input.shape, dim0, dim1))


@or_unchecked
def _swap_dims(shape: Dims, dim0: object, dim1: object) -> Dims:
    first, second = position_pair(shape, dim0, dim1)
    items = list(shape)
    if first != second:
        items[first], items[second] = axis_at(shape, second), axis_at(shape, first)
    return tuple(items)


@comparing_sizes
@rule
def mT(input: Spec) -> Spec:
    if input.rank is not None and input.rank < 2:
        raise ShapeError(f"expected at least 2 dims, got {input.rank}")
    return transpose.function(input, -2, -1)


@comparing_sizes
@rule
def T(input: Spec) -> Spec:
    if input.rank is None:
        return input.shaped(ANY_SHAPE)
    if input.rank != 2:
        remedy = "use .mT to swap the last two dims" if input.rank > 2 else None
        raise ShapeError(f"expected 2 dims, got {input.rank}", remedy=remedy)
    return transpose.function(input, 0, 1)


@rule
def swapaxes(input: Spec, axis0: object, axis1: object) -> Spec:
    return transpose.function(input, axis0, axis1)


@comparing_sizes
@shape_rule
def permute(input: Spec, dims: object = ()) -> Dims:
    shape = input.shape
    order = spread("dims", dims)
    if shape == ANY_SHAPE:
        return shape
    shape = of_rank(shape, len(order))
    if len(order) != len(shape):
        raise ShapeError(f"expected all {count(len(shape), 'dim')} in some order, got {len(order)}")
    try:
        return tuple(shape[index] for index in positions(shape, order))
    except Undecided:
        return (ANY_AXIS,) * len(order)


@shape_rule
def movedim(input: Spec, source: object, destination: object) -> Dims:
    shape = input.shape
    if split(shape)[1] is None:
        return tuple(shape[index] for index in moved_order(shape, source, destination))
    # Beside a group, only a single dim is followed.
    places = positions(shape, source)
    if len(places) != 1 or not is_python_int(destination):
        raise Undecided
    rest = replace_item(shape, places[0])
    place = gap(rest, destination)
    return (*rest[:place], shape[places[0]], *rest[place:])


def moved_order(shape: Dims, source: object, destination: object) -> list[int]:
    """The places in `shape`, which has no group, of the result's dims."""
    sources, targets = (positions(shape, dims) for dims in (source, destination))
    if len(sources) != len(targets):
        raise ArgumentError(
            f"source has {count(len(sources), 'dim')}, but destination has {len(targets)}"
        )
    order = [index for index in range(len(shape)) if index not in sources]
    for target, index in sorted(zip(targets, sources, strict=True)):
        order.insert(target, index)
    return order


@rule
def t(input: Spec) -> Spec:
    if input.rank is not None and input.rank < 2:
        return input
    return T.function(input)


adjoint = register("adjoint", mT.function)
mH = register("mH", mT.function)
H = register("H", T.function)
