"""Laying a shape that is known in part over a fixed number of places."""

from gradten._spec.printing import count, show_shape
from gradten._spec.spec import ANY_AXIS, ANY_SHAPE, Axis, Dims, split
from gradten.errors import ShapeError


def exactly(shape: Dims, rank: int, role: str, *, remedy: str | None = None) -> tuple[Axis, ...]:
    """The dims of the operand `role`, which must have `rank` of them."""
    head, group, tail = split(shape)
    missing = rank - len(head) - len(tail)
    if missing < 0 or (missing and not group):
        raise ShapeError(
            f"{role} must have {count(rank, 'dim')}, got {show_shape(shape)}", remedy=remedy
        )
    return (*head, *[ANY_AXIS] * missing, *tail)


def around(
    shape: Dims, leading: int, trailing: int, role: str, *, remedy: str | None = None
) -> tuple[tuple[Axis, ...], Dims, tuple[Axis, ...]]:
    """The `leading` first dims of the operand `role`, those between, and the `trailing` last."""
    head, group, tail = split(shape)
    if not group:
        if len(shape) < leading + trailing:
            raise ShapeError(
                f"{role} must have at least {count(leading + trailing, 'dim')}, "
                f"got {show_shape(shape)}",
                remedy=remedy,
            )
        tail = head
    first, last = head[:leading], tail[max(len(tail) - trailing, 0) :]
    if len(first) == leading and len(last) == trailing:
        return first, shape[leading : len(shape) - trailing], last
    before, after = [ANY_AXIS] * (leading - len(first)), [ANY_AXIS] * (trailing - len(last))
    return (*first, *before), ANY_SHAPE, (*after, *last)
