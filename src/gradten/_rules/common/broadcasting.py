"""Broadcasting: NumPy's, by position, with names that must agree."""

from gradten._spec.printing import show_item
from gradten._spec.sizes import (
    Poly,
    Size,
    agree,
    is_opaque,
    is_polynomial,
    may_be_one,
    size_or_one,
    variables,
)
from gradten._spec.spec import (
    ANY_AXIS,
    ANY_NAME,
    Axis,
    Dims,
    Group,
    Item,
    SlicedName,
    split,
    trailing,
)
from gradten._spec.unify import names_clash, unify_axes
from gradten.errors import ShapeError


def broadcast(a: Dims, b: Dims) -> Dims:
    """The shape of a pointwise result."""
    _check_groups_line_up(a, b)
    left, right = _insist_on_names(a, b), _insist_on_names(b, a)
    merged: list[Item] = []
    while left and right:
        x, y = left[-1], right[-1]
        if isinstance(x, Axis) and isinstance(y, Axis):
            merged.append(_broadcast_axes(x, y))
        elif isinstance(x, Group) and isinstance(y, Group) and x.var and x.var == y.var:
            merged.append(Group(x.var, x.nameless and y.nameless))
        else:
            return (*_against_group(tuple(left), tuple(right)), *reversed(merged))
        del left[-1], right[-1]
    shape = (*left, *right, *reversed(merged))
    if left or right:
        _check_unambiguous(shape, b if left else a)
    return shape


def refuse_stretching(input: Dims, other: Dims, role: str, remedy: str) -> None:
    """Refuse an operand, called `role`, that would stretch a dim of size 1 in the input."""
    for axis, given in zip(reversed(trailing(input)), reversed(trailing(other)), strict=False):
        if axis.size == 1 and given.size not in (1, None):
            reason = f"{role} would stretch the input: {show_item(given)} and {show_item(axis)}"
            raise ShapeError(reason, remedy=remedy)


def _insist_on_names(shape: Dims, other: Dims) -> list[Item]:
    """A sliced dim's name does not give way if the other operand has a dim of that name."""
    names = {item.name for item in other if isinstance(item, Axis)}
    return [
        Axis(str(item.name), item.size)
        if isinstance(item, Axis) and isinstance(item.name, SlicedName) and item.name in names
        else item
        for item in shape
    ]


def stretches(size: Size, other: Size) -> bool:
    """Whether a symbolic `size` differs from the `other` size, but may be taken for 1.

    Half of `x[:2]` has `min(2, n) // 2` elements, which is 1 unless the slice comes up short.
    """
    if is_opaque(size) and variables(size) == variables(other) and is_polynomial(size):
        return False  # `n-1` is not meant to be 1 where it meets `n`.
    return isinstance(size, Poly) and not agree(size, other) and agree(size, 1)


def _check_groups_line_up(a: Dims, b: Dims) -> None:
    """`[*batch, d]` against `[*batch]` sets `d` against the last dim of the group."""
    (_, group, after), (_, other, others_after) = split(a), split(b)
    if group and other and group.var and group.var == other.var and len(after) != len(others_after):
        raise ShapeError(
            f"{show_item(group)} does not line up with itself",
            remedy="dims line up from the right: is a keepdim=True or a [..., None] missing?",
        )


def _broadcast_axes(a: Axis, b: Axis) -> Axis:
    for stretchy, other in ((a, b), (b, a)):
        if may_be_one(stretchy.size) and a != b:
            if stretchy.size == size_or_one(other.size) and isinstance(other.name, str):
                return other
            kept = other.size if stretchy.size == size_or_one(other.size) else None
            merged = _broadcast_axes(Axis(stretchy.name, None), other)
            return merged if kept is None else Axis(merged.name, kept)
    if a.size is None and b.size is None:
        # Either may be stretched and lose its name.
        return Axis(a.name if a.name == b.name else ANY_NAME, None)
    if a.size is None or b.size is None:
        return _against_unchecked(a, b) if b.size is None else _against_unchecked(b, a)
    if (a.size == 1) != (b.size == 1):
        one, other = (a, b) if a.size == 1 else (b, a)
        # A variable may be 1 too. Then nothing is stretched, and the name stays.
        may_stay = one.name is not None and other.name is None and isinstance(other.size, Poly)
        return Axis(ANY_NAME, other.size) if may_stay else other
    for one, other in ((a, b), (b, a)):
        if stretches(one.size, other.size):
            return other
    if not agree(a.size, b.size):
        raise ShapeError(f"sizes differ: {show_item(a)} and {show_item(b)}")
    if names_clash(a.name, b.name):
        raise ShapeError(
            f"names differ: {show_item(a)} and {show_item(b)}",
            remedy="dims line up by position, from the right: transpose or rename one",
        )
    return unify_axes(a, b)


def _against_unchecked(known: Axis, other: Axis) -> Axis:
    """What a known dim and an unchecked one broadcast to in every run that succeeds.

    A variable size is lost, because it may be 1 and then be stretched.
    """
    if isinstance(known.size, int) and known.size != 1:
        stays = isinstance(known.name, str) or other.name is None
        return Axis(known.name if stays else ANY_NAME, known.size)
    return Axis(known.name if known.name == other.name else ANY_NAME, None)


def _against_group(a: Dims, b: Dims) -> Dims:
    """Broadcast two shapes of which at least one ends in a group."""
    for grouped, other in ((a, b), (b, a)):
        if all(isinstance(item, Axis) and item.size == 1 for item in other):
            front = split(grouped)[0]
            return grouped if len(other) <= len(front) else (Group(),)
    return (Group(), *(_against_unchecked(axis, ANY_AXIS) for axis in trailing(a) + trailing(b)))


def _check_unambiguous(result: Dims, shorter: Dims) -> None:
    """Refuse a shorter operand that supplies just one of two dims that look alike.

    `[n, n] / [n]` and `[n, 1] * [n]` run in NumPy, and seldom do what was meant.
    """
    given = [*[None] * (len(result) - len(shorter)), *shorter]
    axes = [
        (axis, supplied if isinstance(supplied, Axis) and supplied.size != 1 else None)
        for axis, supplied in zip(result, given, strict=True)
        if isinstance(axis, Axis) and axis.size not in (1, None)
    ]
    for axis, supplied in axes:
        for twin, twin_supplied in axes:
            if supplied is None or supplied.size is None or twin_supplied is not None:
                continue
            if _look_alike(axis, supplied, twin):
                raise ShapeError(
                    f"it is unclear which of two dims {show_item(supplied)} lines up with",
                    remedy="say which: index the shorter operand with [None, :] or [:, None]",
                )


def _look_alike(axis: Axis, supplied: Axis, twin: Axis) -> bool:
    if isinstance(axis.name, str) and axis.name == twin.name:
        return True
    if not isinstance(axis.size, Poly) or axis.size != twin.size:
        return False
    # An unchecked name might tell them apart, but a mere word of the signature does not.
    if ANY_NAME in (supplied.name, twin.name):
        return False
    return not names_clash(supplied.name, twin.name)
