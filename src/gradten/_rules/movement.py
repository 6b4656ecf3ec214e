"""Rules for operations that rearrange dims."""

from collections.abc import Sequence

from gradten._rules.operands import require_dense
from gradten._rules.selection import (
    Undecided,
    axis_at,
    or_unchecked,
    position,
)
from gradten._rules.shape_arguments import Pairs, as_item, requested_items
from gradten._rules.table import register, rule
from gradten._spec import sizes
from gradten._spec.kinds import Sparse
from gradten._spec.printing import count, show_item, show_shape
from gradten._spec.sizes import Size, agree, as_variable
from gradten._spec.spec import ANY_SHAPE, Axis, Dims, Spec, split
from gradten.errors import LayoutError, ShapeError


@rule
def reshape(input: Spec, shape: tuple[object, ...] = (), named: Pairs = ()) -> Spec:
    require_dense(input)
    return input.shaped(_reshaped(input.shape, shape, named))


@or_unchecked
def _reshaped(old: Dims, shape: tuple[object, ...], named: Pairs) -> Dims:
    requested = requested_items(shape, named)
    free = [i for i, (_, value) in enumerate(requested) if type(value) is int and value == -1]
    if len(free) > 1:
        raise ShapeError("only one size may be -1")
    wanted = tuple(
        Axis(name, None) if index in free else as_item(name, value)
        for index, (name, value) in enumerate(requested)
    )
    (head, group, tail), (new_head, new_group, new_tail) = split(old), split(wanted)
    if group is None and new_group is None:
        return _refilled(head, list(new_head), free, old, wanted)
    # A group that leads both shapes holds the same elements in each.
    if group and new_group and group.var and group.var == new_group.var and not head + new_head:
        return (new_group, *_refilled(tail, list(new_tail), [i - 1 for i in free], old, wanted))
    return wanted


def _refilled(
    source: Sequence[Axis], new: list[Axis], free: list[int], old: Dims, wanted: Dims
) -> Dims:
    """`new` with the size at `free` worked out, if it holds the elements of `source` in order."""
    total = _elements(source)
    if free:
        rest = _elements(new[: free[0]] + new[free[0] + 1 :])
        if rest == 0:
            raise ShapeError("-1 could be any size, since the other sizes hold no elements")
        if isinstance(total, int) and isinstance(rest, int) and total % rest:
            raise ShapeError(f"{count(total, 'element')} cannot be divided by {rest}")
        new[free[0]] = Axis(new[free[0]].name, sizes.floor_divide(total, rest))
    elif not agree(total, _elements(new)):
        each = f" for each of {show_item(old[0])}" if len(old) > len(source) else ""
        raise ShapeError(
            f"{show_shape(old)} has {total} elements{each}, but {show_shape(wanted)} "
            f"has {_elements(new)}"
        )
    _check_order(source, new)
    return tuple(new)


def _elements(axes: Sequence[Axis]) -> Size:
    return sizes.product(axis.size for axis in axes)


def _check_order(old: Sequence[Axis], new: Sequence[Axis]) -> None:
    """A name or variable on both sides must keep the number of elements before it."""

    def same(a: Axis, b: Axis) -> bool:
        if isinstance(a.name, str) and a.name == b.name:
            return True
        return as_variable(a.size) is not None and a.size == b.size

    for index, axis in enumerate(old):
        before = [_elements(new[:i]) for i, other in enumerate(new) if same(axis, other)]
        twins = sum(same(axis, other) for other in old)
        if axis.size in (1, None) or not before or twins > len(before):
            continue
        if not any(agree(_elements(old[:index]), elements) for elements in before):
            raise ShapeError(
                f"{show_shape(tuple(new))} would move {show_item(axis)}, and mix its elements",
                remedy="reshape never reorders: reshape in the same order, then transpose",
            )


@rule
def flatten(input: Spec, start_dim: object = 0, end_dim: object = -1) -> Spec:
    require_dense(input)
    return input.shaped(_flattened(input.shape, start_dim, end_dim))


@or_unchecked
def _flattened(shape: Dims, start_dim: object, end_dim: object) -> Dims:
    try:
        start = position(shape, start_dim, scalar_ok=True)
    except Undecided:
        position(shape, end_dim, scalar_ok=True)
        raise
    end = position(shape, end_dim, scalar_ok=True)
    if start > end:
        raise ShapeError(f"start_dim {start_dim!r} comes after end_dim {end_dim!r}")
    if start == end and shape:
        return shape
    merged = shape[start : end + 1]
    size = sizes.product(item.size if isinstance(item, Axis) else None for item in merged)
    return (*shape[:start], Axis(None, size), *shape[end + 1 :])


@rule
def transpose(input: Spec, dim0: object, dim1: object) -> Spec:
    if input.layout is Sparse and input.rank not in (2, None):
        raise LayoutError(
            "only a sparse matrix can be transposed", remedy="convert it with .to_dense()"
        )
    return input.shaped(_swapped(input.shape, dim0, dim1))


@or_unchecked
def _swapped(shape: Dims, dim0: object, dim1: object) -> Dims:
    try:
        first = position(shape, dim0, scalar_ok=True)
    except Undecided:
        position(shape, dim1, scalar_ok=True)
        raise
    second = position(shape, dim1, scalar_ok=True)
    items = list(shape)
    if first != second:
        items[first], items[second] = axis_at(shape, second), axis_at(shape, first)
    return tuple(items)


def _matrix_transpose(input: Spec) -> Spec:
    if input.rank is not None and input.rank < 2:
        raise ShapeError(f"expected at least 2 dims, got {input.rank}")
    return transpose.function(input, -2, -1)


def _reversed(input: Spec) -> Spec:
    if input.rank is None:
        return input.shaped(ANY_SHAPE)
    if input.rank != 2:
        remedy = "use .mT to swap the last two dims" if input.rank > 2 else None
        raise ShapeError(f"expected 2 dims, got {input.rank}", remedy=remedy)
    return transpose.function(input, 0, 1)


mT = register("mT", _matrix_transpose)
T = register("T", _reversed)
