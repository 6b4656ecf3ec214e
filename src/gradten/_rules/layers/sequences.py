"""Which dim of a layer's input is the batch and which the sequence, and whether the names agree."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from gradten._rules.common.fitting import exact_axes, fits
from gradten._rules.common.values import as_flag
from gradten._spec.matching import word_of
from gradten._spec.printing import show_shape
from gradten._spec.sizes import Size
from gradten._spec.spec import ANY_SHAPE, Axis, Dims, Spec, join, split
from gradten.errors import ShapeError

_BATCH_WORDS = ("batch", "batch_size")
_SEQUENCE_WORDS = ("seq", "seq_len", "sequence", "time")


class Layout(NamedTuple):
    """How a call's sequences are laid out."""

    batched: bool
    batch_first: bool

    def parts(self, x: Spec, role: str) -> tuple[tuple[Axis, ...], Axis]:
        """The batch dim, if there is one, and the sequence dim."""
        *batch, steps = exact_axes(x, 2 + self.batched, role)[:-1]
        if batch and not self.batch_first:
            batch, steps = [steps], batch[0]
        remedy = f"pass batch_first={not self.batch_first}, transpose the {role}, or rename the dim"
        if (word := word_of(steps.name)) in _BATCH_WORDS:
            raise ShapeError(
                f"the dim named {word!r} would be read as the sequence",
                remedy=remedy if batch else "2 dims are one sequence: is a dim missing?",
            )
        if batch and (word := word_of(batch[0].name)) in _SEQUENCE_WORDS:
            raise ShapeError(f"the dim named {word!r} would be read as the batch", remedy=remedy)
        return tuple(batch), steps


def in_each_layout(
    x: Spec, role: str, batch_first: object, results: Callable[[Layout], tuple[Spec, ...]]
) -> tuple[Spec, ...]:
    """Call `results` for each layout that `x` may have, and join the answers that succeed."""
    first = as_flag("batch_first", batch_first)
    head, group, tail = split(x.shape)
    known = len(head) + len(tail)
    if known > 3 or (group is None and known < 2):
        order = "batch, seq" if first else "seq, batch"
        raise ShapeError(
            f"{role} must be [{order}, feature] or [seq, feature], got {show_shape(x.shape)}"
        )
    layouts = [
        Layout(rank == 3, order)
        for rank in (3, 2)
        if rank == known or (group is not None and rank > known)
        for order in ((True, False) if first is None else (first,))
    ]
    outcomes = []
    for layout in layouts:
        with suppress(ShapeError):
            outcomes.append(results(layout))
    return tuple(map(join, zip(*outcomes, strict=True))) if outcomes else results(layouts[0])


def require_dims(x: Spec, role: str, wanted: Iterable[Axis], meaning: str) -> None:
    """Refuse `x` unless its dims fit the `wanted` ones, which `meaning` explains."""
    wanted = tuple(wanted)
    with suppress(ShapeError):
        if all(map(fits, exact_axes(x, len(wanted), role), wanted)):
            return
    raise ShapeError(
        f"{role} must be {show_shape(wanted)}, got {show_shape(x.shape)}",
        remedy=f"its dims are [{meaning}]",
    )


def packed_parts(input: Spec, batch_first: bool) -> tuple[Size, Dims]:
    """The number of the padded sequences that are to be packed, and the dims of one step."""
    if input.rank is None:
        return None, ANY_SHAPE
    if input.rank < 2:
        raise ShapeError(f"input must have dims for the steps and the batch, got {input.rank}")
    sizes = [getattr(axis, "size", None) for axis in input.shape]
    return sizes[not batch_first], tuple(Axis(None, size) for size in sizes[2:])
