"""Rules for the operations in `_ops/shape/reshape.py`."""

from collections.abc import Sequence

from gradten._rules.common.selection import (
    Undecided,
    axes_of,
    axis_at,
    find_axis,
    position_pair,
    positions,
)
from gradten._rules.common.shape_arguments import Pairs, as_item, requested_dims, requested_items
from gradten._rules.common.shapes import as_items, insert_axis, replace_item, total_size
from gradten._rules.common.table import register, shape_rule
from gradten._rules.common.values import Entries, Unknown, as_size
from gradten._spec import sizes
from gradten._spec.printing import count, show_item, show_shape
from gradten._spec.sizes import agree, as_variable, floor_divide, is_python_int, product
from gradten._spec.spec import ANY_NAME, Axis, Dims, Loose, Spec, split
from gradten.errors import ShapeError


@shape_rule
def reshape(input: Spec, shape: tuple[object, ...] = (), named: Pairs = ()) -> Dims:
    requested = requested_items(shape, named)
    free = [i for i, (_, value) in enumerate(requested) if is_python_int(value) and value == -1]
    if len(free) > 1:
        raise ShapeError("only one size may be -1")
    wanted = tuple(
        Axis(name, None) if index in free else as_item(name, value)
        for index, (name, value) in enumerate(requested)
    )
    (head, group, tail), (new_head, new_group, new_tail) = split(input.shape), split(wanted)
    if group is None and new_group is None:
        return _infer_size(head, list(new_head), free, input.shape, wanted)
    # A group that leads both shapes holds the same elements in each.
    if group and new_group and group.var and group.var == new_group.var and not head + new_head:
        return (
            new_group,
            *_infer_size(tail, list(new_tail), [i - 1 for i in free], input.shape, wanted),
        )
    return wanted


def _infer_size(
    source: Sequence[Axis], new: list[Axis], free: list[int], old: Dims, wanted: Dims
) -> Dims:
    """`new` with the size at `free` worked out, if it holds the elements of `source` in order."""
    total = total_size(source)
    if free:
        rest = total_size(new[: free[0]] + new[free[0] + 1 :])
        if rest == 0:
            raise ShapeError("-1 could be any size, since the other sizes hold no elements")
        if isinstance(total, int) and isinstance(rest, int) and total % rest:
            raise ShapeError(f"{count(total, 'element')} cannot be divided by {rest}")
        size = floor_divide(total, rest)
        if isinstance(size, sizes.Poly) and not sizes.is_inexact(size):
            # `seq * width // (heads * (width // heads))` is `seq`.
            plain = (a.size for a in source if as_variable(a.size) and not sizes.is_inexact(a.size))
            size = next((each for each in plain if agree(each, size)), size)
        new[free[0]] = Axis(new[free[0]].name, size)
    elif not agree(total, total_size(new)):
        each = f" for each of {show_item(old[0])}" if len(old) > len(source) else ""
        raise ShapeError(
            f"{show_shape(old)} has {total} elements{each}, but {show_shape(wanted)} "
            f"has {total_size(new)}"
        )
    _check_order(source, new)
    return tuple(new)


def _check_order(old: Sequence[Axis], new: Sequence[Axis]) -> None:
    """A name or variable on both sides must keep the number of elements before it."""

    def same(a: Axis, b: Axis) -> bool:
        if isinstance(a.name, str) and a.name == b.name:
            return True
        return as_variable(a.size) is not None and a.size == b.size

    for index, axis in enumerate(old):
        before = [total_size(new[:i]) for i, other in enumerate(new) if same(axis, other)]
        twins = sum(same(axis, other) for other in old)
        if axis.size in (1, None) or not before or twins > len(before):
            continue
        if not any(agree(total_size(old[:index]), elements) for elements in before):
            raise ShapeError(
                f"{show_shape(tuple(new))} would move {show_item(axis)}, and mix its elements",
                remedy="reshape never reorders: reshape in the same order, then transpose",
            )


@shape_rule
def flatten(input: Spec, start_dim: object = 0, end_dim: object = -1) -> Dims:
    shape = input.shape
    start, end = position_pair(shape, start_dim, end_dim)
    if start > end:
        raise ShapeError(f"start_dim {start_dim!r} comes after end_dim {end_dim!r}")
    if start == end and shape:
        return shape
    return (*shape[:start], Axis(None, total_size(shape[start : end + 1])), *shape[end + 1 :])


@shape_rule
def unsqueeze(input: Spec, dim: object) -> Dims:
    return insert_axis(input.shape, dim, 1)


@shape_rule
def squeeze(input: Spec, dim: object) -> Dims:
    chosen = positions(input.shape, dim)
    for axis in (axis_at(input.shape, index) for index in chosen):
        if isinstance(axis.size, int) and axis.size != 1:
            raise ShapeError(
                f"only a dim of size 1 can be squeezed, got {show_item(axis)}",
                remedy="pick one element with .select(dim, index), or reduce the dim",
            )
    return tuple(item for index, item in enumerate(input.shape) if index not in chosen)


@shape_rule
def unflatten(input: Spec, dim: object, sizes: object) -> Dims:
    place, axis = find_axis(input.shape, dim)
    requested = requested_dims(
        (sizes if isinstance(sizes, Entries) else as_items("sizes", sizes),), ()
    )
    free = [is_python_int(value) and value == -1 for _, value in requested]
    if not requested or sum(free) > 1:
        raise ShapeError("only one size may be -1" if requested else "expected at least one size")
    given = [
        1 if is_free else as_size(value)
        for (_, value), is_free in zip(requested, free, strict=True)
    ]
    rest = product(given)
    if any(free) and rest == 0:
        raise ShapeError("-1 could be any size, since the other sizes hold no elements")
    inferred = floor_divide(axis.size, rest) if any(free) else 1
    if not agree(product([rest, inferred]), axis.size) and (
        not any(free) or isinstance(inferred, int)
    ):
        shown = ", ".join("?" if isinstance(v, Unknown) else str(v) for _, v in requested)
        raise ShapeError(f"{show_item(axis)} cannot be split into [{shown}]")
    new = [
        Axis(name, inferred if is_free else size)
        for (name, _), size, is_free in zip(requested, given, free, strict=True)
    ]
    return replace_item(input.shape, place, *new)


@shape_rule
def reshape_as(input: Spec, other: Spec) -> Dims:
    if other.rank is not None:
        axes = axes_of(other.shape)
        keys = [Unknown(str) if isinstance(axis.name, Loose) else axis.name for axis in axes]
        values = [Unknown(int) if axis.size is None else axis.size for axis in axes]
        reshape.function(input, (Entries(tuple(zip(keys, values, strict=True))),))
    return other.shape


view = register("view", reshape.function)
view_as = register("view_as", reshape_as.function)


@shape_rule
def ravel(input: Spec) -> Dims:
    if input.rank == 1:
        return input.shape
    may_be_vector = input.rank is None and len(input.shape) <= 2
    return (Axis(ANY_NAME if may_be_vector else None, total_size(input.shape)),)


def _at_least(shape: Dims, rank: int) -> Dims:
    missing = rank - sum(isinstance(item, Axis) for item in shape)
    if missing > 0 and split(shape)[1]:
        raise Undecided
    return (*[Axis(None, 1)] * missing, *shape)


@shape_rule
def atleast_1d(input: Spec) -> Dims:
    return _at_least(input.shape, 1)


@shape_rule
def atleast_2d(input: Spec) -> Dims:
    return _at_least(input.shape, 2)
