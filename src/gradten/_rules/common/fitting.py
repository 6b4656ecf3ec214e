"""Taking operands apart by rank, and checking that their dims and options fit."""

from gradten._rules.common.operands import combine, common_device, common_dtype, require_dtype
from gradten._rules.common.values import check_number
from gradten._spec import dtypes
from gradten._spec.matching import unify_shapes
from gradten._spec.printing import count, show_item, show_shape
from gradten._spec.sizes import agree
from gradten._spec.spec import ANY_AXIS, ANY_SHAPE, Axis, Dims, Spec, split
from gradten._spec.unify import names_clash, unify_axes
from gradten.errors import ArgumentError, ShapeError


def floats(input: Spec, *others: Spec | None) -> Spec:
    """The kinds of a result of dense operands of one float dtype. Some may be absent."""
    require_dtype(input, dtypes.FLOATS)
    result = combine(input, *[x for x in others if x is not None])
    require_dtype(result, dtypes.FLOATS, "the operands")
    return result


def floats_or_complex(input: Spec, *others: Spec | None) -> Spec:
    """`floats`, for an operation that takes one complex dtype too."""
    require_dtype(input, dtypes.INEXACT)
    result = combine(input, *[x for x in others if x is not None])
    require_dtype(result, dtypes.INEXACT, "the operands")
    return result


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


def exact_axes(x: Spec, rank: int, role: str) -> list[Axis]:
    """The dims of an operand that must have `rank` of them."""
    return list(exactly(x.shape, rank, role))


def last_axes(x: Spec, rank: int, role: str) -> tuple[Dims, list[Axis]]:
    """Any leading dims, and the last `rank`."""
    _, leading, last = around(x.shape, 0, rank, role)
    return leading, list(last)


def maybe_batched(x: Spec, *words: str) -> tuple[Dims, list[Axis]]:
    """The batch dim, if there is one, and one dim for each of `words`."""
    head, group, tail = split(x.shape)
    known, rank = len(head) + len(tail), len(words)
    if known > rank + 1 or (group is None and known < rank):
        layout = ", ".join(words)
        raise ShapeError(
            f"input must be [batch, {layout}] or [{layout}], got {show_shape(x.shape)}"
        )
    return last_axes(x.shaped(head + tail) if known > rank else x, rank, "input")


def fits(a: Axis, b: Axis) -> bool:
    return agree(a.size, b.size) and not names_clash(a.name, b.name)


def require_fit(what: str, a: Axis, b: Axis, remedy: str | None = None) -> None:
    """Refuse two dims, together called `what`, that differ in size or name."""
    if not fits(a, b):
        raise ShapeError(f"{what} differ: {show_item(a)} and {show_item(b)}", remedy=remedy)


def one_each(axis: Axis, noun: str, **vectors: Spec | None) -> None:
    """Refuse a vector that lacks one entry for each `noun` along `axis`."""
    for role, vector in vectors.items():
        if vector is not None and not fits(axis, exact_axes(vector, 1, role)[0]):
            raise ShapeError(
                f"{role} must have one entry per {noun}, {show_shape((axis,))}, "
                f"got {show_shape(vector.shape)}"
            )


def check_probability(name: str, value: object) -> None:
    check_number(name, value)
    if isinstance(value, int | float) and not 0 <= value <= 1:
        raise ArgumentError(f"{name} must be between 0 and 1, got {value}")


def check_positive(name: str, value: object, *, or_zero: bool = False) -> None:
    check_number(name, value)
    if isinstance(value, int | float) and not (value >= 0 if or_zero else value > 0):
        raise ArgumentError(f"{name} must be {'at least' if or_zero else 'above'} 0, got {value}")


def same_dim(a: Axis, b: Axis, role: str) -> Axis:
    """What two dims that must be the same have in common. Neither is stretched."""
    require_fit(role, a, b)
    return unify_axes(a, b)


def match_shapes(a: Dims, b: Dims, refusal: str, remedy: str | None = None) -> Dims:
    """What two shapes that must be the same have in common. `refusal` has a `{}` for each."""
    try:
        return unify_shapes(a, b)
    except ShapeError:
        raise ShapeError(refusal.format(show_shape(a), show_shape(b)), remedy=remedy) from None


def require_alike(a: Spec, b: Spec) -> None:
    """Refuse two tensors that differ in device, dtype or shape."""
    common_device([a, b])
    common_dtype([a, b])
    unify_shapes(a.shape, b.shape)
