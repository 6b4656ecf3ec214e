"""What patterns and equations share: laying words over a shape, and the limit on a result."""

from collections.abc import Iterable, Sequence

from gradten._rules.common.fitting import around, exactly
from gradten._rules.common.values import Unknown
from gradten._spec.matching import check_placement
from gradten._spec.spec import ANY_SHAPE, Axis, Dims, Loose, Name, Spec
from gradten.errors import ArgumentError, ShapeError

_MAX_RANK = 64
_UNNAMED = Axis(None, 1)


def as_text(role: str, value: object) -> str | None:
    """A string argument, or `None` if it is not known."""
    if isinstance(value, Unknown):
        return None
    if not isinstance(value, str):
        raise ArgumentError(f"{role} must be a string, got {value!r}")
    return value


def lay_over(
    shape: Dims, places: Sequence[Sequence[str] | None], role: str, remedy: str | None = None
) -> tuple[tuple[Axis, ...], Dims]:
    """The dim under each place, given by its words, and those under the `None` that is `...`."""
    rest: Dims = ()
    if None in places:
        before = places.index(None)
        first, rest, last = around(shape, before, len(places) - before - 1, role, remedy=remedy)
        axes = first + last
    else:
        axes = exactly(shape, len(places), role, remedy=remedy)
    pairs: list[tuple[Name, Axis]] = [(None, item) for item in rest if isinstance(item, Axis)]
    for words, axis in zip((place for place in places if place is not None), axes, strict=True):
        # A dim whose name is unchecked may be named as its word is.
        if not isinstance(axis.name, Loose):
            pairs.append((None, axis))
            pairs += [(word, axis if word == axis.name else _UNNAMED) for word in words]
    check_placement(pairs, exempt_letters=True)
    return axes, rest


def within_limits(shape: Dims, operands: Iterable[Spec], *, all_given: bool = True) -> Dims:
    """`shape`, unless it is too large: then unchecked, or refused if the operands are all known."""
    known = all_given and all(_is_literal(x.shape) for x in operands)
    if len(shape) > _MAX_RANK:
        if known:
            raise ShapeError(f"the result would have {len(shape)} dims, more than {_MAX_RANK}")
        return ANY_SHAPE
    if known and not _is_literal(shape):
        raise ShapeError("a size of the result is too large")
    return shape


def _is_literal(shape: Dims) -> bool:
    return all(isinstance(item, Axis) and isinstance(item.size, int) for item in shape)
