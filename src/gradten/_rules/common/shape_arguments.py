"""Shapes as arguments: sizes by position, named dims by keyword, or one tuple or mapping."""

from gradten._rules.common.selection import Undecided
from gradten._rules.common.values import Entries, Repeated, Unknown, as_size
from gradten._spec.spec import ANY_NAME, Axis, Group, Item, Name
from gradten.errors import ArgumentError, ShapeError

Pairs = tuple[tuple[object, object], ...]

# These would silently become dims, and a later release may give them a meaning.
_RESERVED = {
    "layout": "convert the result with .to_sparse()",
    "name": "name a dim by its keyword, as in batch=32",
    "names": "name a dim by its keyword, as in batch=32",
    "seed": "pass generator=gt.Generator(seed)",
    "generator": "only random tensors take a generator",
}


def as_name(name: object) -> Name:
    """A dim's name as an argument."""
    if isinstance(name, Unknown):
        return ANY_NAME
    if name is None or (isinstance(name, str) and name):
        return name
    raise ShapeError(f"a dim's name must be a non-empty string or None, got {name!r}")


def as_item(name: Name, value: object) -> Item:
    """One of `requested_items` as part of a shape. Sizes bring no names along."""
    return (
        Group(value.var, nameless=True) if isinstance(value, Group) else Axis(name, as_size(value))
    )


def requested_dims(size: tuple[object, ...], named: Pairs) -> list[tuple[Name, object]]:
    """The names and the sizes, not yet validated, that `*size, **named` asks for."""
    requested = requested_items(size, named)
    if any(isinstance(value, Group) for _, value in requested):
        raise Undecided
    return requested


def requested_items(size: tuple[object, ...], named: Pairs) -> list[tuple[Name, object]]:
    """As `requested_dims`, but one value may be a group, for the sizes in `*x.shape[:-1]`."""
    for keyword, _ in named:
        if keyword in _RESERVED:
            raise ArgumentError(
                f"the keyword {keyword!r} is reserved", remedy=_RESERVED[str(keyword)]
            )
    pairs: list[tuple[object, object]] = [(None, value) for value in size]
    if len(size) == 1:
        if isinstance(size[0], Entries):
            pairs = list(size[0].pairs)
        elif isinstance(size[0], tuple):
            pairs = [(None, value) for value in size[0]]
        elif size[0] == Unknown():
            raise Undecided
    pairs += named
    groups = [value.group for _, value in pairs if isinstance(value, Repeated)]
    if len(groups) > 1 or None in groups:
        raise Undecided
    return [
        (as_name(name), value.group if isinstance(value, Repeated) else value)
        for name, value in pairs
    ]
