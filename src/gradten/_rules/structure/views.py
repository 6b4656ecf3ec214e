"""Rules for reordering, adding, dropping and stretching dims."""

from dataclasses import replace

from gradten._rules import movement
from gradten._rules.broadcasting import broadcast, stretches
from gradten._rules.operands import require_dense
from gradten._rules.selection import (
    Undecided,
    axes_of,
    axis_at,
    or_unchecked,
    position,
    positions,
)
from gradten._rules.shape_arguments import Pairs, as_item, requested_dims, requested_items
from gradten._rules.structure.common import as_items, first_name, gap, of_rank, replaced, spread
from gradten._rules.structure.joining import inserted
from gradten._rules.table import register, rule
from gradten._rules.values import Entries, Unknown, as_size
from gradten._spec.printing import count, show_item, show_shape
from gradten._spec.sizes import agree, floor_divide, product
from gradten._spec.spec import (
    ANY_AXIS,
    ANY_NAME,
    ANY_SHAPE,
    Axis,
    Dims,
    Group,
    Item,
    Loose,
    Name,
    Spec,
    split,
)
from gradten._spec.unify import unify_sizes
from gradten.errors import ArgumentError, ShapeError

_NAME_THEM = "name the dims with .named(...)"


@rule
def permute(input: Spec, dims: object = ()) -> Spec:
    require_dense(input)
    return input.shaped(_permuted(input.shape, dims))


@or_unchecked
def _permuted(shape: Dims, dims: object) -> Dims:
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


@rule
def movedim(input: Spec, source: object, destination: object) -> Spec:
    require_dense(input)
    return input.shaped(_moved(input.shape, source, destination))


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


@or_unchecked
def _moved(shape: Dims, source: object, destination: object) -> Dims:
    if split(shape)[1] is None:
        return tuple(shape[index] for index in moved_order(shape, source, destination))
    # Beside a group, only a single dim is followed.
    places = positions(shape, source)
    if len(places) != 1 or type(destination) is not int:
        raise Undecided
    rest = replaced(shape, places[0])
    place = gap(rest, destination)
    return (*rest[:place], shape[places[0]], *rest[place:])


@rule
def t(input: Spec) -> Spec:
    if input.rank is not None and input.rank < 2:
        return input
    return movement.T.function(input)


@rule
def unsqueeze(input: Spec, dim: object) -> Spec:
    require_dense(input)
    return input.shaped(inserted(input.shape, dim, 1))


@rule
def squeeze(input: Spec, dim: object) -> Spec:
    require_dense(input)
    return input.shaped(_squeezed(input.shape, dim))


@or_unchecked
def _squeezed(shape: Dims, dim: object) -> Dims:
    chosen = positions(shape, dim)
    for axis in (axis_at(shape, index) for index in chosen):
        if isinstance(axis.size, int) and axis.size != 1:
            raise ShapeError(
                f"only a dim of size 1 can be squeezed, got {show_item(axis)}",
                remedy="pick one element with .select(dim, index), or reduce the dim",
            )
    return tuple(item for index, item in enumerate(shape) if index not in chosen)


@rule
def unflatten(input: Spec, dim: object, sizes: object) -> Spec:
    require_dense(input)
    return input.shaped(_unflattened(input.shape, dim, sizes))


@or_unchecked
def _unflattened(shape: Dims, dim: object, sizes: object) -> Dims:
    place = position(shape, dim)
    axis = axis_at(shape, place)
    requested = requested_dims(
        (sizes if isinstance(sizes, Entries) else as_items("sizes", sizes),), ()
    )
    free = [type(value) is int and value == -1 for _, value in requested]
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
    return replaced(shape, place, *new)


def _reshape_as(input: Spec, other: Spec) -> Spec:
    require_dense(input)
    if other.rank is not None:
        axes = axes_of(other.shape)
        keys = [Unknown(str) if isinstance(axis.name, Loose) else axis.name for axis in axes]
        values = [Unknown(int) if axis.size is None else axis.size for axis in axes]
        movement.reshape.function(input, (Entries(tuple(zip(keys, values, strict=True))),))
    return input.shaped(other.shape)


view = register("view", movement.reshape.function)
reshape_as = register("reshape_as", _reshape_as)
view_as = register("view_as", _reshape_as)


@rule
def expand(input: Spec, sizes: tuple[object, ...] = (), named: Pairs = ()) -> Spec:
    require_dense(input)
    return input.shaped(_expanded(input.shape, sizes, named))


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


@or_unchecked
def _expanded(shape: Dims, sizes: tuple[object, ...], named: Pairs) -> Dims:
    requested = requested_items(sizes, named)
    for index, (_, value) in enumerate(requested):
        if isinstance(value, Group):
            # The group is new only if the sizes behind it cover all of the input's dims.
            behind = requested[index + 1 :]
            if split(shape)[1] or len(shape) > len(behind):
                raise Undecided
            front = (as_item(*pair) for pair in requested[: index + 1])
            return (*front, *_stretched(shape, behind))
    return _stretched(shape, requested)


def _stretched(shape: Dims, requested: list[tuple[Name, object]]) -> Dims:
    result = []
    for axis, (name, value) in zip(_behind(shape, len(requested)), requested, strict=True):
        keeps = type(value) is int and value == -1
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


@rule
def expand_as(input: Spec, other: Spec) -> Spec:
    require_dense(input)
    return input.shaped(stretched_to(input.shape, other.shape))


def stretched_to(shape: Dims, target: Dims) -> Dims:
    """The sizes of `target`, which `shape` must broadcast to, with the names of either."""
    if split(target)[1] is None:
        _behind(shape, len(target))
    left, right = list(shape), list(target)
    merged: list[Item] = []
    while left and right and isinstance(left[-1], Axis) and isinstance(right[-1], Axis):
        own, other = axis_at(tuple(left), -1), axis_at(tuple(right), -1)
        if not agree(own.size, 1) and not agree(own.size, other.size):
            raise _cannot_stretch(own, other)
        merged.append(Axis(first_name(other.name, own.name), other.size))
        del left[-1], right[-1]
    broadcast(shape, target)
    if left and left != right:
        right = [_perhaps_named(item) for item in right]
    return (*right, *reversed(merged))


def _perhaps_named(item: Item) -> Item:
    if isinstance(item, Group):
        return replace(item, nameless=False)
    return item if isinstance(item.name, str) else Axis(ANY_NAME, item.size)


@rule
def align_as(input: Spec, other: Spec) -> Spec:
    require_dense(input)
    return input.shaped(_aligned(input.shape, other.shape))


def aligned_places(shape: Dims, target: Dims) -> list[int]:
    """Where in `target` each dim of `shape` stands."""
    names = [axis.name for axis in axes_of(shape)]
    if None in names:
        raise ShapeError(f"every dim needs a name, got {show_shape(shape)}", remedy=_NAME_THEM)
    return positions(target, tuple(Unknown(str) if isinstance(n, Loose) else n for n in names))


@or_unchecked
def _aligned(shape: Dims, target: Dims) -> Dims:
    try:
        own = dict(zip(aligned_places(shape, target), shape, strict=True))
    except Undecided:
        return tuple(Axis(axis.name, None) for axis in axes_of(target))
    return tuple(
        own.get(index, Axis(item.name, 1)) if isinstance(item, Axis) else Group()
        for index, item in enumerate(target)
    )
