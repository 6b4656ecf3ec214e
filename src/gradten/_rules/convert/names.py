"""Rules for `named`, `rename`, `unnamed` and `align_as`."""

from gradten._rules.common.selection import Undecided, axes_of, axis_at, position, positions
from gradten._rules.common.shape_arguments import Pairs, as_name
from gradten._rules.common.table import rule, shape_rule
from gradten._rules.common.values import Repeated, Unknown
from gradten._spec.matching import align, with_any_name, without_name
from gradten._spec.printing import count, show_shape
from gradten._spec.spec import ANY_SHAPE, Axis, Dims, Group, Loose, Spec
from gradten.errors import ArgumentError, ShapeError


def loosen_names(shape: Dims) -> Dims:
    return tuple(map(with_any_name, shape))


def with_names(x: Spec, names: object) -> Spec:
    """`x` with one name, or `None`, for each dim."""
    if isinstance(names, Unknown | Repeated):
        return x.shaped(loosen_names(x.shape))
    if not isinstance(names, tuple):
        raise ArgumentError(f"names must be a tuple with an entry for each dim, got {names!r}")
    if any(isinstance(name, Repeated) for name in names):
        return x.shaped(loosen_names(x.shape))
    wanted = tuple(Axis(as_name(name), None) for name in names)
    try:
        pairs, _ = align(wanted, x.shape)
    except ShapeError:
        known = sum(isinstance(item, Axis) for item in x.shape)
        raise ShapeError(f"got {count(len(names), 'name')} for {count(known, 'dim')}") from None
    return x.shaped(Axis(new.name, old.size) for new, old in pairs)


@rule
def named(input: Spec, names: tuple[object, ...] = ()) -> Spec:
    return with_names(input, names)


@rule
def rename(input: Spec, names: Pairs = ()) -> Spec:
    shape = list(input.shape)
    decided = True
    for old, new in names:
        name = None if isinstance(new, Repeated) else as_name(new)
        try:
            index = position(input.shape, old)
            shape[index] = Axis(name, axis_at(input.shape, index).size)
        except Undecided:
            decided = False
    return input.shaped(shape if decided else loosen_names(input.shape))


@rule
def unnamed(input: Spec) -> Spec:
    return input if input.shape == ANY_SHAPE else input.shaped(map(without_name, input.shape))


_NAME_THEM = "name the dims with .named(...)"


@shape_rule
def align_as(input: Spec, other: Spec) -> Dims:
    try:
        placed = dict(zip(aligned_places(input.shape, other.shape), input.shape, strict=True))
    except Undecided:
        return tuple(Axis(axis.name, None) for axis in axes_of(other.shape))
    return tuple(
        placed.get(index, Axis(item.name, 1)) if isinstance(item, Axis) else Group()
        for index, item in enumerate(other.shape)
    )


def aligned_places(shape: Dims, target: Dims) -> list[int]:
    """Where in `target` each dim of `shape` stands."""
    names = [axis.name for axis in axes_of(shape)]
    if None in names:
        raise ShapeError(f"every dim needs a name, got {show_shape(shape)}", remedy=_NAME_THEM)
    return positions(target, tuple(Unknown(str) if isinstance(n, Loose) else n for n in names))
