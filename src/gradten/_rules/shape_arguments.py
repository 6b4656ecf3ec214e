"""Shapes as arguments: sizes by position, named dims by keyword, or one tuple or mapping."""

from gradten._rules.selection import Undecided
from gradten._rules.values import Entries, Repeated, Unknown
from gradten._spec.spec import ANY_NAME, Name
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


def requested_dims(size: tuple[object, ...], named: Pairs) -> list[tuple[Name, object]]:
    """The names and the sizes, not yet validated, that `*size, **named` asks for."""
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
    if any(isinstance(value, Repeated) for _, value in pairs):
        raise Undecided
    return [(as_name(name), value) for name, value in pairs]
