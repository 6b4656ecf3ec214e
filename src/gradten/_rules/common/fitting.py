"""Taking operands apart by rank, and checking that their dims and options fit."""

from gradten._rules.common.alignment import exactly
from gradten._rules.common.operands import combine, require_dtype
from gradten._rules.common.values import check_number
from gradten._spec import dtypes
from gradten._spec.matching import align
from gradten._spec.printing import count, show_item, show_shape
from gradten._spec.sizes import agree
from gradten._spec.spec import ANY_AXIS, Axis, Dims, Group, Spec, split
from gradten._spec.unify import names_clash, unify_axes
from gradten.errors import ArgumentError, ShapeError


def floats(input: Spec, *others: Spec | None) -> Spec:
    """The kinds of a result of dense operands of one float dtype. Some may be absent."""
    require_dtype(input, dtypes.FLOATS)
    result = combine(input, *[x for x in others if x is not None])
    require_dtype(result, dtypes.FLOATS, "the operands")
    return result


def exact_axes(x: Spec, rank: int, role: str) -> list[Axis]:
    """The dims of an operand that must have `rank` of them."""
    return list(exactly(x.shape, rank, role))


def last_axes(x: Spec, rank: int, role: str) -> tuple[Dims, list[Axis]]:
    """Any leading dims, and the last `rank`."""
    try:
        pairs, leading = align((Group(), *(ANY_AXIS,) * rank), x.shape)
    except ShapeError:
        raise ShapeError(
            f"{role} must have at least {count(rank, 'dim')}, got {show_shape(x.shape)}"
        ) from None
    return leading, [axis for _, axis in pairs]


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
