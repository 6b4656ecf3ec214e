"""Rules for reading and replacing the elements that a tensor points to."""

from dataclasses import replace

from gradten._rules.broadcasting import broadcast
from gradten._rules.operands import combine, common_device, require_dense, require_dtype
from gradten._rules.selection import axis_at, or_unchecked, position
from gradten._rules.structure.common import (
    as_count,
    first_name,
    indexed,
    of_rank,
    replaced,
    total_size,
)
from gradten._rules.structure.indexing import indexed_shape
from gradten._rules.structure.joining import Pieces, joined_dim, members
from gradten._rules.structure.views import stretched_to
from gradten._rules.table import rule
from gradten._rules.values import Repeated, Unknown, as_flag, check_fits, check_number
from gradten._spec import dtypes
from gradten._spec.matching import unify_shapes
from gradten._spec.printing import count, show_shape
from gradten._spec.spec import ANY_NAME, ANY_SHAPE, UNCHECKED, Axis, Dims, Spec, split
from gradten.errors import ShapeError

_INT64 = dtypes.only(dtypes.int64)
_SUMMABLE = dtypes.FLOATS | dtypes.SIGNED


def _same_rank(shape: Dims, index: Dims) -> tuple[Dims, Dims]:
    ranks = [len(dims) for dims in (shape, index) if split(dims)[1] is None]
    if len(set(ranks)) > 1:
        raise ShapeError(
            f"the index must have {count(ranks[0], 'dim')}, as the input has, got {ranks[1]}",
            remedy="add the missing dim, as with index[:, None]" if ranks[1] < ranks[0] else None,
        )
    return (of_rank(shape, ranks[0]), of_rank(index, ranks[0])) if ranks else (shape, index)


@or_unchecked
def _along(shape: Dims, dim: object, index: Dims, stretch: bool) -> Dims:
    """The shape that `index` picks along `dim`. The other dims must agree, or else `stretch`."""
    shapes = _same_rank(shape, index)
    selector = joined_dim(shapes, dim)
    places = [position(dims, selector) for dims in shapes]
    own, picked = (axis_at(dims, place) for dims, place in zip(shapes, places, strict=True))
    a, b = (replaced(dims, i, Axis(None, 1)) for dims, i in zip(shapes, places, strict=True))
    try:
        others = broadcast(a, b) if stretch else unify_shapes(a, b)
    except ShapeError:
        raise ShapeError(
            f"outside dim {dim!r}, the index {show_shape(index)} must match {show_shape(shape)}",
            remedy=None if stretch else "stretch the index with .expand, or slice the input",
        ) from None
    axis = Axis(first_name(picked.name, own.name), picked.size)
    return replaced(others, position(others, selector), axis)


@rule
def gather(input: Spec, dim: object, index: Spec) -> Spec:
    return indexed(input, index).shaped(_along(input.shape, dim, index.shape, stretch=False))


@rule
def take_along_dim(input: Spec, indices: Spec, dim: object = None) -> Spec:
    result = indexed(input, indices, "indices")
    if dim is None:
        return result.shaped((Axis(None, total_size(indices.shape)),))
    return result.shaped(_along(input.shape, dim, indices.shape, stretch=True))


@rule
def index_select(input: Spec, dim: object, index: Spec) -> Spec:
    return indexed(input, index).shaped(_selected(input.shape, dim, index.shape))


@or_unchecked
def _selected(shape: Dims, dim: object, index: Dims) -> Dims:
    if sum(isinstance(item, Axis) for item in index) > 1:
        raise ShapeError(
            f"the index must be a vector, got {show_shape(index)}", remedy="use x[index] or gather"
        )
    place = position(shape, dim)
    # A named index says what the picks are, as in `x[index]`: edges, say, and no longer nodes.
    picks = next((item.name if isinstance(item, Axis) else ANY_NAME for item in index), None)
    name = first_name(ANY_NAME if len(index) > 1 else picks, axis_at(shape, place).name)
    return replaced(shape, place, Axis(name, total_size(index)))


@rule
def masked_select(input: Spec, mask: Spec) -> Spec:
    require_dense(input, mask)
    require_dtype(mask, dtypes.BOOLS, "mask")
    broadcast(input.shape, mask.shape)
    return replace(input, device=common_device([input, mask]), shape=(Axis(None, None),))


@rule
def nonzero(input: Spec, as_tuple: object = False) -> Spec | Pieces | None:
    result = combine(input, dtype=_INT64)
    separate, found = as_flag("as_tuple", as_tuple), Axis(None, None)
    if not separate:
        return None if separate is None else result.shaped((found, Axis(None, input.rank)))
    vector = result.shaped((found,))
    return Repeated(vector) if input.rank is None else (vector,) * max(input.rank, 1)


@rule
def one_hot(input: Spec, num_classes: object = -1) -> Spec:
    require_dtype(input, dtypes.INDICES, remedy="convert it with .to(gt.int64)")
    inferred = type(num_classes) is int and num_classes == -1
    classes = None if inferred else as_count("num_classes", num_classes, 1)
    result = combine(input, dtype=_INT64)
    return (
        result if input.shape == ANY_SHAPE else result.shaped((*input.shape, Axis(None, classes)))
    )


def _written(input: Spec, source: object, role: str) -> Spec:
    """The kinds of `input` with the tensor or number `source` in it."""
    if source == UNCHECKED or source == Unknown():
        return replace(input, gradient=combine(input, UNCHECKED).gradient)
    if isinstance(source, Spec):
        return combine(input, source).shaped(input.shape)
    check_number(role, source)
    check_fits(source, input.dtype)
    return input


def _scattered(input: Spec, dim: object, index: Spec, src: object) -> Spec:
    result = _written(indexed(input, index), src, "src")
    _along(input.shape, dim, index.shape, stretch=False)
    if isinstance(src, Spec):
        _require_shape(src, index.shape, "src must have the index's shape")
    return result


def _require_shape(source: Spec, shape: Dims, demand: str) -> None:
    try:
        unify_shapes(source.shape, shape)
    except ShapeError:
        raise ShapeError(f"{demand} {show_shape(shape)}, got {show_shape(source.shape)}") from None


@rule
def scatter(input: Spec, dim: object, index: Spec, src: object) -> Spec:
    return _scattered(input, dim, index, src)


@rule
def scatter_add(input: Spec, dim: object, index: Spec, src: object) -> Spec:
    require_dtype(input, _SUMMABLE)
    return _scattered(input, dim, index, src)


@rule
def index_add(input: Spec, dim: object, index: Spec, source: Spec, alpha: object = 1) -> Spec:
    require_dtype(input, _SUMMABLE)
    check_number("alpha", alpha)
    check_fits(alpha, input.dtype)
    result = _written(indexed(input, index), source, "source")
    _require_shape(source, _unnamed_at(input.shape, dim, index.shape), "source must have the shape")
    return result


@or_unchecked
def _unnamed_at(shape: Dims, dim: object, index: Dims) -> Dims:
    """The source's dim may count other things than the input's, such as edges for nodes."""
    picked = _selected(shape, dim, index)
    place = position(shape, dim)
    return replaced(picked, place, replace(axis_at(picked, place), name=None))


@rule
def index_put(input: Spec, indices: object, values: object, accumulate: object = False) -> Spec:
    if as_flag("accumulate", accumulate):
        require_dtype(input, _SUMMABLE)
    specs, counted = members(indices)
    require_dense(input, *specs)
    result = _written(replace(input, device=common_device([input, *specs])), values, "values")
    if counted:
        check_values(values, indexed_shape(input.shape, tuple(specs)))
    return result


def check_values(values: object, picked: Dims) -> None:
    """The `values` must broadcast to the shape of the elements that they replace."""
    if isinstance(values, Spec):
        stretched_to(values.shape, picked)
