"""Rules for `gather`, `take_along_dim` and `index_select`."""

from gradten._rules.common.broadcasting import broadcast
from gradten._rules.common.selection import axis_at, or_unchecked, position
from gradten._rules.common.shapes import (
    first_name,
    index_kinds,
    joined_dim,
    of_rank,
    replace_item,
    total_size,
)
from gradten._rules.common.table import comparing_sizes, rule
from gradten._spec.matching import unify_shapes
from gradten._spec.printing import count, show_shape
from gradten._spec.spec import ANY_NAME, Axis, Dims, Spec, split
from gradten.errors import ShapeError


def _same_rank(shape: Dims, index: Dims) -> tuple[Dims, Dims]:
    ranks = [len(dims) for dims in (shape, index) if split(dims)[1] is None]
    if len(set(ranks)) > 1:
        raise ShapeError(
            f"the index must have {count(ranks[0], 'dim')}, as the input has, got {ranks[1]}",
            remedy="add the missing dim, as with index[:, None]" if ranks[1] < ranks[0] else None,
        )
    return (of_rank(shape, ranks[0]), of_rank(index, ranks[0])) if ranks else (shape, index)


@or_unchecked
def gathered_shape(shape: Dims, dim: object, index: Dims, stretch: bool) -> Dims:
    """The shape that `index` picks along `dim`. The other dims must agree, or else `stretch`."""
    shapes = _same_rank(shape, index)
    selector = joined_dim(shapes, dim)
    places = [position(dims, selector) for dims in shapes]
    source, picked = (axis_at(dims, place) for dims, place in zip(shapes, places, strict=True))
    a, b = (replace_item(dims, i, Axis(None, 1)) for dims, i in zip(shapes, places, strict=True))
    try:
        others = broadcast(a, b) if stretch else unify_shapes(a, b)
    except ShapeError:
        raise ShapeError(
            f"outside dim {dim!r}, the index {show_shape(index)} must match {show_shape(shape)}",
            remedy=None if stretch else "stretch the index with .expand, or slice the input",
        ) from None
    axis = Axis(first_name(picked.name, source.name), picked.size)
    return replace_item(others, position(others, selector), axis)


@rule
def gather(input: Spec, dim: object, index: Spec) -> Spec:
    return index_kinds(input, index).shaped(
        gathered_shape(input.shape, dim, index.shape, stretch=False)
    )


@rule
def take_along_dim(input: Spec, indices: Spec, dim: object = None) -> Spec:
    result = index_kinds(input, indices, "indices")
    if dim is None:
        return result.shaped((Axis(None, total_size(indices.shape)),))
    return result.shaped(gathered_shape(input.shape, dim, indices.shape, stretch=True))


@comparing_sizes
@rule
def index_select(input: Spec, dim: object, index: Spec) -> Spec:
    return index_kinds(input, index).shaped(selected_shape(input.shape, dim, index.shape))


@or_unchecked
def selected_shape(shape: Dims, dim: object, index: Dims) -> Dims:
    if sum(isinstance(item, Axis) for item in index) > 1:
        raise ShapeError(
            f"the index must be a vector, got {show_shape(index)}", remedy="use x[index] or gather"
        )
    place = position(shape, dim)
    # A named index says what the picks are, as in `x[index]`: edges, say, and no longer nodes.
    picks = next((item.name if isinstance(item, Axis) else ANY_NAME for item in index), None)
    name = first_name(ANY_NAME if len(index) > 1 else picks, axis_at(shape, place).name)
    return replace_item(shape, place, Axis(name, total_size(index)))
