"""Rules for the operations in `_ops/shape/expand.py`."""

from dataclasses import replace
from functools import reduce

from gradten._rules.common.broadcasting import broadcast, stretches
from gradten._rules.common.operands import require_dense
from gradten._rules.common.selection import Undecided, axis_at
from gradten._rules.common.shape_arguments import Pairs, as_item, requested_items
from gradten._rules.common.shapes import Pieces, first_name, members
from gradten._rules.common.table import rule, shape_rule
from gradten._rules.common.values import Repeated, as_size
from gradten._spec.printing import count, show_item, show_shape
from gradten._spec.sizes import agree, is_python_int
from gradten._spec.spec import (
    ANY_AXIS,
    ANY_NAME,
    ANY_SHAPE,
    Axis,
    Dims,
    Group,
    Item,
    Name,
    Spec,
    join,
    split,
)
from gradten._spec.unify import unify_sizes
from gradten.errors import ShapeError


@shape_rule
def expand(input: Spec, sizes: tuple[object, ...] = (), named: Pairs = ()) -> Dims:
    shape = input.shape
    requested = requested_items(sizes, named)
    for index, (_, value) in enumerate(requested):
        if isinstance(value, Group):
            # The group is new only if the sizes behind it cover all of the input's dims.
            behind = requested[index + 1 :]
            if split(shape)[1] or len(shape) > len(behind):
                raise Undecided
            front = (as_item(*pair) for pair in requested[: index + 1])
            return (*front, *_stretch_axes(shape, behind))
    return _stretch_axes(shape, requested)


@rule
def broadcast_to(input: Spec, size: object) -> Spec:
    return expand.function(input, (size,))


def _behind(shape: Dims, rank: int) -> list[Axis | None]:
    """The dim that lies under each of `rank` dims, aligned from the right; `None` for a new one."""
    head, group, tail = split(shape)
    if len(head) + len(tail) > rank:
        raise ShapeError(f"{show_shape(shape)} cannot be expanded to {count(rank, 'dim')}")
    if group:
        return [*[ANY_AXIS] * (rank - len(tail)), *tail]
    return [*[None] * (rank - len(head)), *head]


def _stretch_axes(shape: Dims, requested: list[tuple[Name, object]]) -> Dims:
    result = []
    for axis, (name, value) in zip(_behind(shape, len(requested)), requested, strict=True):
        keeps = is_python_int(value) and value == -1
        if axis is None:
            if keeps:
                raise ShapeError("-1 keeps a dim's size, so it cannot stand for a new dim")
            result.append(Axis(name, as_size(value)))
            continue
        size = axis.size if keeps else as_size(value)
        if axis.size not in (1, None) and not stretches(axis.size, size):
            if not agree(axis.size, size):
                raise _cannot_stretch(axis, Axis(name, size))
            size = size if size is None else unify_sizes(axis.size, size)
        result.append(Axis(first_name(name, axis.name), size))
    return tuple(result)


def _cannot_stretch(axis: Axis, target: Axis) -> ShapeError:
    return ShapeError(
        f"only a dim of size 1 can be stretched, not {show_item(axis)} to {show_item(target)}",
        remedy="dims line up from the right; to copy elements, use .repeat",
    )


@shape_rule
def expand_as(input: Spec, other: Spec) -> Dims:
    return stretched_to(input.shape, other.shape)


def stretched_to(shape: Dims, target: Dims) -> Dims:
    """The sizes of `target`, which `shape` must broadcast to, with the names of either."""
    if split(target)[1] is None:
        _behind(shape, len(target))
    left, right = list(shape), list(target)
    merged: list[Item] = []
    while left and right and isinstance(left[-1], Axis) and isinstance(right[-1], Axis):
        source, other = axis_at(tuple(left), -1), axis_at(tuple(right), -1)
        if not agree(source.size, other.size) and not agree(source.size, 1):
            raise _cannot_stretch(source, other)
        merged.append(Axis(first_name(other.name, source.name), other.size))
        del left[-1], right[-1]
    broadcast(shape, target)
    if left and left != right:
        right = [_loosen_name(item) for item in right]
    return (*right, *reversed(merged))


def _loosen_name(item: Item) -> Item:
    if isinstance(item, Group):
        return replace(item, nameless=False)
    return item if isinstance(item.name, str) else Axis(ANY_NAME, item.size)


@rule
def broadcast_tensors(tensors: object = ()) -> Pieces:
    specs, counted = members(tensors)
    require_dense(*specs)
    if not counted:
        return Repeated(join(specs).shaped(ANY_SHAPE))
    shape = reduce(broadcast, (x.shape for x in specs))
    return tuple(x.shaped(shape) for x in specs)
