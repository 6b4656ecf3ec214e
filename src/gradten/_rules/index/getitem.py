"""Rules for the operations in `_ops/index/getitem.py`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from types import EllipsisType
from typing import TypeAlias

from gradten._rules.common.broadcasting import broadcast
from gradten._rules.common.extents import check_index, slice_size
from gradten._rules.common.fitting import fits
from gradten._rules.common.operands import common_device, require_dense
from gradten._rules.common.selection import Undecided, axis_at, or_unchecked
from gradten._rules.common.shapes import BoundsError, as_int, one_group, open_group
from gradten._rules.common.table import Rule, alias
from gradten._rules.common.values import UNKNOWN, Repeated, Slice, Unknown, number_type
from gradten._spec import dtypes
from gradten._spec.printing import count, show_dtype, show_shape
from gradten._spec.sizes import Size
from gradten._spec.spec import ANY_NAME, Axis, Dims, Group, Item, SlicedName, Spec, split
from gradten._spec.unify import unify_names
from gradten.errors import ArgumentError, DTypeError, ShapeError


@dataclass(frozen=True, slots=True)
class Position:
    """One int."""

    index: Size


@dataclass(frozen=True, slots=True)
class Listed:
    """Ints on the host, perhaps nested. Of their values, `samples` hold the extremes."""

    sizes: tuple[int, ...]
    samples: tuple[Size, ...]


@dataclass(frozen=True, slots=True)
class Mask:
    """Bools. Only the run time knows how many are true."""

    shape: Dims
    count: Size = None


Part: TypeAlias = Position | Listed | Mask | Slice | Spec | EllipsisType | None
"""One item of a key. A `Spec` is an integer tensor."""


def parts_of(key: object) -> list[Part]:
    """The items of a key. A list that is a whole key must come wrapped in a tuple."""
    return [_part(item) for item in (key if isinstance(key, tuple) else (key,))]


def _part(item: object) -> Part:
    if item is None or isinstance(item, Listed | Mask | Slice | EllipsisType):
        return item
    if number_type(item) is int:
        return Position(as_int("an index", item))
    if isinstance(item, Spec):
        return _tensor_part(item)
    if isinstance(item, tuple):
        return _listed_part(item)
    if item == Unknown(slice):
        return Slice(UNKNOWN, UNKNOWN, UNKNOWN)
    if isinstance(item, Unknown | Repeated):
        raise Undecided
    raise ArgumentError(
        f"an index must be an int, a slice, None, ..., a list or a tensor, got {item!r}",
        remedy="to pick along a named dim, use .select or .narrow" if type(item) is str else None,
    )


def _tensor_part(index: Spec) -> Part:
    integers, bools = index.dtype & dtypes.INDICES, index.dtype & dtypes.BOOLS
    if not integers and not bools:
        raise DTypeError(
            f"an index must have int64, int32 or bool, got {show_dtype(index.dtype)}",
            remedy="convert it with .to(gt.int64)",
        )
    if integers and bools:
        raise Undecided
    return Mask(index.shape) if bools else index


def _listed_part(items: tuple[object, ...]) -> Part:
    sizes, leaves = [len(items)], list(items)
    while leaves and all(isinstance(leaf, tuple) for leaf in leaves):
        rows = [leaf for leaf in leaves if isinstance(leaf, tuple)]
        leaves = [leaf for row in rows for leaf in row]
        sizes.append(len(rows[0]))
        if any(isinstance(leaf, Repeated) for leaf in leaves):
            raise Undecided
        if any(len(row) != sizes[-1] for row in rows):
            raise ArgumentError("the lists of an index differ in length")
    kinds = {number_type(leaf) for leaf in leaves}
    if kinds == {bool}:
        return Mask(tuple(Axis(None, size) for size in sizes))
    if not kinds <= {int}:
        raise Undecided
    return Listed(tuple(sizes), tuple(as_int("an index", leaf) for leaf in leaves))


def width(part: Part) -> int:
    """How many of the indexed tensor's dims a part stands for."""
    if isinstance(part, Mask):
        if split(part.shape)[1]:
            raise Undecided
        return len(part.shape)
    return 0 if part is None or part is ... else 1


def picks_in_place(parts: Sequence[Part]) -> bool:
    """Whether the dims of the lists and tensors stay where they are written, or else lead.

    They stay if they are neighbours. As in NumPy, an int counts as one of them.
    """
    places = [
        i for i, part in enumerate(parts) if isinstance(part, Position | Listed | Mask | Spec)
    ]
    return not places or places[-1] - places[0] == len(places) - 1


def _getitem(input: Spec, key: object) -> Spec:
    items = key if isinstance(key, tuple) else (key,)
    tensors = [input, *(item for item in items if isinstance(item, Spec))]
    require_dense(*tensors)
    return replace(input, device=common_device(tensors), shape=indexed_shape(input.shape, key))


@or_unchecked
def indexed_shape(shape: Dims, key: object) -> Dims:
    parts = parts_of(key)
    if parts.count(...) > 1:
        raise ArgumentError("an index can hold only one ...")
    if len(parts) == 1 and isinstance(parts[0], Mask) and split(parts[0].shape)[1]:
        return _masked_group(shape, parts[0].shape)
    in_place = picks_in_place(parts)
    if ... not in parts:
        parts.append(...)
    widths = [width(part) for part in parts]
    middle = parts.index(...)
    left, right = sum(widths[:middle]), sum(widths[middle:])
    if split(shape)[1] is None and left + right > len(shape):
        raise BoundsError(
            f"the index covers {count(left + right, 'dim')}, but {show_shape(shape)} has "
            f"{len(shape)}"
        )
    shape = open_group(shape, left, right)
    widths[middle] = len(shape) - left - right

    kept: list[Item] = []
    blocks: list[Dims] = []
    alone = sum(isinstance(part, Listed | Mask | Spec) for part in parts) == 1
    place = start = 0
    for part, span in zip(parts, widths, strict=True):
        covered, start = shape[start : start + span], start + span
        if part is None:
            kept.append(Axis(None, 1))
        elif isinstance(part, EllipsisType):
            kept += covered
        elif isinstance(part, Slice):
            axis = axis_at(covered, 0)
            is_cut = isinstance(axis.name, str) and part != Slice()
            name = SlicedName(axis.name) if is_cut else axis.name
            kept.append(Axis(name, slice_size(part, axis)))
        elif isinstance(part, Position):
            check_index(part.index, axis_at(covered, 0))
        else:
            blocks.append(_picked_dims(part, covered, alone))
            place = len(kept) if in_place else 0
    block = reduce(broadcast, blocks) if blocks else ()
    return one_group([*kept[:place], *block, *kept[place:]])


def _picked_dims(part: Listed | Mask | Spec, covered: Dims, alone: bool) -> Dims:
    """The dims that a list, mask or tensor puts in place of the `covered` dims.

    A tensor brings its own dims. A flat list or mask that is `alone` in the key keeps the dim's
    name.
    """
    if isinstance(part, Spec):
        return part.shape
    if isinstance(part, Mask):
        _check_mask(part.shape, covered)
        if not alone or len(covered) != 1:
            return (Axis(None, part.count),)
        name = unify_names(axis_at(covered, 0).name, axis_at(part.shape, 0).name)
        return (Axis(name, part.count),)
    axis = axis_at(covered, 0)
    for index in part.samples:
        check_index(index, axis)
    name = axis.name if alone and len(part.sizes) == 1 else None
    return tuple(Axis(name, size) for size in part.sizes)


def _check_mask(mask: Dims, covered: Dims) -> None:
    for of_mask, other in zip(mask, covered, strict=True):
        if isinstance(of_mask, Axis) and isinstance(other, Axis) and not fits(of_mask, other):
            raise ShapeError(
                f"the mask {show_shape(mask)} does not match the dims {show_shape(covered)}"
            )


def _masked_group(shape: Dims, mask: Dims) -> Dims:
    """`[*batch, d]` under a mask of `[*batch]`."""
    (head, group, _), (own_head, own_group, _) = split(shape), split(mask)
    if not (group and own_group and group.var and group.var == own_group.var):
        raise Undecided
    if len(head) != len(own_head) or len(mask) > len(shape):
        raise Undecided
    _check_mask(mask, shape[: len(mask)])
    return (Axis(None if len(mask) > 2 else ANY_NAME, None), *shape[len(mask) :])


def _iterate(input: Spec) -> Repeated:
    require_dense(input)
    if not input.shape:
        raise ArgumentError("a 0-d tensor cannot be iterated over")
    first, *rest = open_group(input.shape, 1, 0)
    return Repeated(input.shaped(rest if isinstance(first, Axis) else (Group(),)))


getitem = Rule("indexing", _getitem)
iterate = Rule("iter", _iterate)
alias("__getitem__", getitem)
alias("__iter__", iterate)
