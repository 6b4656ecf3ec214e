"""Finding a dim by name or by index, in a shape that may be known only in part."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import ParamSpec

from gradten._rules.common.values import Repeated, UncheckedDim, Unknown, as_flag
from gradten._spec.matching import ADD_DECORATOR
from gradten._spec.printing import count, did_you_mean, show_shape
from gradten._spec.sizes import Poly, is_python_int, show_size
from gradten._spec.spec import ANY_SHAPE, Axis, Dims, Group, Loose, split
from gradten.errors import ShapeError

_P = ParamSpec("_P")


class Undecided(Exception):
    """Too little is known statically to go on. It is never raised on a run-time spec."""


def or_unchecked(function: Callable[_P, Dims]) -> Callable[_P, Dims]:
    """Make a function give the unchecked shape where it cannot decide."""

    @wraps(function)
    def attempt(*arguments: _P.args, **keywords: _P.kwargs) -> Dims:
        try:
            return function(*arguments, **keywords)
        except Undecided:
            return ANY_SHAPE

    return attempt


def axes_of(shape: Dims) -> tuple[Axis, ...]:
    """The dims of a shape whose rank must be known."""
    head, group, _ = split(shape)
    if group:
        raise Undecided
    return head


def axis_at(shape: Dims, index: int) -> Axis:
    """The dim at an index that `position` gave. A group there is `Undecided`."""
    item = shape[index]
    if isinstance(item, Group):
        raise Undecided
    return item


def position(shape: Dims, dim: object, *, scalar_ok: bool = False) -> int:
    """Where in `shape` the dim that `dim` selects stands.

    With `scalar_ok`, 0 and -1 select the missing dim of a 0-d tensor, as in PyTorch.
    """
    if isinstance(dim, UncheckedDim):
        dim = dim.dim
    if isinstance(dim, Unknown | Poly | Repeated):
        raise Undecided
    if isinstance(dim, str):
        return _by_name(shape, dim)
    if not is_python_int(dim):
        raise ShapeError(f"a dim is selected by a name or an index, got {dim!r}")
    head, group, tail = split(shape)
    if group:
        if -len(tail) <= dim < len(head):
            return dim % len(shape)
        raise Undecided
    rank = max(len(shape), scalar_ok)
    if not -rank <= dim < rank:
        raise ShapeError(
            f"no dim {dim} in {show_shape(shape)}, which has {count(len(shape), 'dim')}"
        )
    return dim % rank


def _by_name(shape: Dims, name: str) -> int:
    names = {i: item.name for i, item in enumerate(shape) if isinstance(item, Axis)}
    found = [index for index, other in names.items() if other == name]
    if len(found) > 1:
        raise ShapeError(
            f"{count(len(found), 'dim')} are named {name!r} in {show_shape(shape)}",
            remedy="select by index, or tell them apart with .named(...)",
        )
    if found:
        return found[0]
    if Loose(name) in names.values():
        raise ShapeError(
            f"{name!r} is a word of the signature, but no dim's name", remedy=ADD_DECORATOR
        )
    if any(isinstance(other, Loose) for other in names.values()) or any(
        isinstance(item, Group) and not item.nameless for item in shape
    ):
        raise Undecided
    known = [other for other in names.values() if isinstance(other, str)]
    remedy = did_you_mean(name, known) if known else "name the dims with .named(...)"
    if any(isinstance(item, Axis) and show_size(item.size) == name for item in shape):
        remedy = f"{name} is the size of a dim here: select it by index, or use .named(...)"
    raise ShapeError(f"no dim named {name!r} in {show_shape(shape)}", remedy=remedy)


def positions(shape: Dims, dims: object, *, scalar_ok: bool = False) -> list[int]:
    """The places of one selector or a tuple of them. Each is checked, even if one is undecided."""
    found: list[int] = []
    undecided = False
    for dim in dims if isinstance(dims, tuple) else (dims,):
        try:
            index = position(shape, dim, scalar_ok=scalar_ok)
        except Undecided:
            undecided = True
            continue
        if index in found:
            raise ShapeError(f"dim {dim!r} is selected twice")
        found.append(index)
    if undecided:
        raise Undecided
    return found


def find_axis(shape: Dims, dim: object) -> tuple[int, Axis]:
    """The place of the dim that `dim` selects, and that dim."""
    place = position(shape, dim)
    return place, axis_at(shape, place)


def position_pair(shape: Dims, first: object, second: object) -> tuple[int, int]:
    """The places of two dims, which may be the same. Each is checked, even if one is undecided."""
    with suppress(Undecided):
        position(shape, first, scalar_ok=True)
    later = position(shape, second, scalar_ok=True)
    return position(shape, first, scalar_ok=True), later


def require_one_dim(dim: object) -> None:
    if isinstance(dim, tuple):
        raise ShapeError(
            f"dim must be one name or index, got {dim!r}", remedy="flatten those dims first"
        )


def shape_along(shape: Dims, dim: object) -> Dims:
    """The shape of a result that runs along one dim and keeps it."""
    try:
        position(shape, dim, scalar_ok=True)
    except Undecided:
        if isinstance(dim, UncheckedDim):
            return ANY_SHAPE
    return shape


def require_dim(dim: object) -> None:
    if dim is None:
        raise ShapeError("dim must be a name or an index, or several, got None")


@or_unchecked
def reduced_shape(shape: Dims, dim: object, keepdim: object) -> Dims:
    """`shape` without the selected dims, or with size 1 there. `None` selects all."""
    keep = as_flag("keepdim", keepdim)
    if dim == ():
        raise ShapeError("no dim is selected", remedy="leave dim out to reduce every dim")
    chosen = range(len(shape)) if dim is None else positions(shape, dim, scalar_ok=True)
    if keep is None:
        raise Undecided
    if not keep:
        return tuple(item for index, item in enumerate(shape) if index not in chosen)
    return tuple(
        item if index not in chosen else Axis(item.name, 1) if isinstance(item, Axis) else Group()
        for index, item in enumerate(shape)
    )
