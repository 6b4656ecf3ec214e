"""Integer arguments, and small edits of shapes that may be known only in part."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeAlias

from gradten._rules.common.operands import common_device, require_dense, require_dtype
from gradten._rules.common.selection import Undecided, or_unchecked, position
from gradten._rules.common.values import UNKNOWN, Repeated, Unknown, number_type
from gradten._spec import dtypes
from gradten._spec.printing import count
from gradten._spec.sizes import Poly, Size, is_python_int, product, subtract
from gradten._spec.spec import (
    ANY_AXIS,
    ANY_NAME,
    ANY_SHAPE,
    UNCHECKED,
    Axis,
    Dims,
    Group,
    Item,
    Loose,
    Name,
    Spec,
    split,
)
from gradten.errors import ArgumentError, OutOfRangeError, ShapeError


class BoundsError(ShapeError, OutOfRangeError):
    """An index does not fit a dim. Either the index or the shape may be at fault."""


def as_int(name: str, value: object) -> Size:
    """An integer argument of either sign, or `None` if its value is not known."""
    if isinstance(value, Unknown):
        return None
    if isinstance(value, Poly) or is_python_int(value):
        return value
    raise ArgumentError(f"{name} must be an int, got {value!r}")


def as_count(name: str, value: object, least: int = 0) -> Size:
    number = as_int(name, value)
    if isinstance(number, int) and number < least:
        raise ArgumentError(f"{name} must be at least {least}, got {number}")
    return number


def as_items(name: str, value: object) -> tuple[object, ...]:
    """The items of a sequence argument, whose length must be known."""
    if isinstance(value, Unknown | Repeated):
        raise Undecided
    if not isinstance(value, tuple):
        raise ArgumentError(f"{name} must be a tuple or a list, got {value!r}")
    if any(isinstance(item, Repeated) for item in value):
        raise Undecided
    return value


def spread(name: str, values: object) -> tuple[object, ...]:
    """The items of `*values`, which may also come as one sequence."""
    items = as_items(name, values)
    if len(items) == 1:
        (only,) = items
        is_item = only != UNKNOWN and (number_type(only) is not None or only == Unknown(str))
        if isinstance(only, tuple) or (isinstance(only, Unknown) and not is_item):
            return as_items(name, only)
    return items


def exceeds(a: Size, b: Size) -> bool:
    """Whether `a` is greater than `b`, whatever the variables are."""
    difference = subtract(a, b)
    return isinstance(difference, int) and difference > 0


def total_size(shape: Iterable[Item]) -> Size:
    return product(item.size if isinstance(item, Axis) else None for item in shape)


def replace_item(shape: Dims, index: int, *items: Item) -> Dims:
    return (*shape[:index], *items, *shape[index + 1 :])


def one_group(items: Iterable[Item]) -> Dims:
    """`items` as a shape: two groups and all between them become one unchecked group."""
    shape = tuple(items)
    groups = [index for index, item in enumerate(shape) if isinstance(item, Group)]
    return shape if len(groups) < 2 else (*shape[: groups[0]], Group(), *shape[groups[-1] + 1 :])


def open_group(shape: Dims, left: int, right: int) -> Dims:
    """`shape` with at least `left` dims before its group and `right` after it, if it has a group.

    A dim that is taken from the group is unchecked. The group may be empty, and then that dim is
    really one from the group's other side, so such dims are no longer known either.
    """
    head, group, tail = split(shape)
    more_left, more_right = max(left - len(head), 0), max(right - len(tail), 0)
    if group is None or not (more_left or more_right):
        return shape
    head = head[: max(len(head) - more_right, left)]
    tail = tail[max(min(more_left, len(tail) - right), 0) :]
    return (*head, *[ANY_AXIS] * more_left, Group(), *[ANY_AXIS] * more_right, *tail)


def of_rank(shape: Dims, rank: int) -> Dims:
    """`shape`, of a tensor that must have `rank` dims. The caller checks a known rank."""
    head, group, tail = split(shape)
    if group is None:
        return shape
    return (*head, *[ANY_AXIS] * (rank - len(head) - len(tail)), *tail)


def require_rank(shape: Dims, least: int) -> None:
    if split(shape)[1] is None and len(shape) < least:
        raise ShapeError(f"input must have at least {count(least, 'dim')}, got {len(shape)}")


def gap(shape: Dims, dim: object) -> int:
    """Where a new dim goes: an index counts in the result, and a name goes in front of that dim."""
    if not is_python_int(dim):
        return position(shape, dim)
    head, group, tail = split(shape)
    if group is None and not -len(shape) - 1 <= dim <= len(shape):
        raise ShapeError(f"a new dim cannot go at {dim} among {count(len(shape), 'dim')}")
    if group is not None and not -len(tail) - 1 <= dim <= len(head):
        raise Undecided
    return dim % (len(shape) + 1)


def first_name(preferred: Name, fallback: Name) -> Name:
    """`preferred`, or `fallback` if `preferred` is `None`."""
    if preferred is None:
        return fallback
    return ANY_NAME if isinstance(preferred, Loose) and fallback is not None else preferred


def index_kinds(input: Spec, index: Spec, role: str = "index") -> Spec:
    """The kinds of what the integer tensor `index` picks from `input`."""
    require_dense(input, index)
    require_dtype(index, dtypes.INDICES, role, remedy="convert it with .to(gt.int64)")
    return replace(input, device=common_device([input, index]))


Pieces: TypeAlias = tuple[Spec, ...] | Repeated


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


def joined_dim(shapes: Sequence[Dims], dim: object) -> int:
    """The index of `dim` in these shapes, counted from the end if the dim follows a group.

    One shape that has the name is enough, since an unnamed dim matches any name.
    """
    if is_python_int(dim):
        return dim
    named = [s for s in shapes if any(isinstance(a, Axis) and a.name == dim for a in s)]
    if not named and any(_may_have(shape, dim) for shape in shapes):
        raise Undecided
    shape = (named or shapes)[0]
    index = position(shape, dim)
    return index if index < len(split(shape)[0]) else index - len(shape)


def _may_have(shape: Dims, dim: object) -> bool:
    try:
        position(shape, dim)
    except Undecided:
        return True
    except ShapeError:
        return False
    return True


@or_unchecked
def insert_axis(shape: Dims, dim: object, size: Size) -> Dims:
    """`shape` with a new dim of `size`."""
    if shape == ANY_SHAPE:
        return shape
    place = gap(shape, dim)
    return (*shape[:place], Axis(None, size), *shape[place:])
