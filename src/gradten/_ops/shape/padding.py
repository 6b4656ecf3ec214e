"""Adding elements at the ends of dims: `pad` and `pad_sequence`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from gradten._core.arguments import freeze, number
from gradten._core.checks import check_mixed, members_of
from gradten._core.dispatch import check
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import finish
from gradten._ops.neural.blending import add_borders
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import (
    assemble,
    concatenate,
    place_in_window,
    slice_axis,
    stretch,
    take_window,
    to_shape,
)
from gradten._rules.shape import padding as rules

__all__ = ["pad", "pad_sequence"]


@pure
def pad(
    input: Tensor,
    pad: Sequence[int],
    mode: str = "constant",
    value: float | None = None,
) -> Tensor:
    """Add elements before and after the last dim, then the last but one, and so on.

    A negative amount cuts elements off. The new ones are `value` (0 unless given), or with
    `mode` "reflect" mirror those inside the edge, with "replicate" repeat the edge, and with
    "circular" come from the other end.

    >>> gt.pad(gt.tensor([1, 2, 3]), (2, 1), "reflect").tolist()
    [3, 2, 1, 2, 3, 2]
    """
    fill = number(value)
    result = check(rules.pad, (input,), freeze(pad), freeze(mode), fill)
    amounts = [(int(pad[i]), int(pad[i + 1])) for i in range(0, len(pad), 2)]
    sides = [(0, 0)] * (len(result.shape) - len(amounts)) + amounts[::-1]
    if mode != "constant":
        x = to_shape(input, input._meta.shape)
        if (padded := add_borders(x, tuple(amounts[::-1]), mode)) is not None:
            return finish(padded, result)
        for axis, (before, after) in enumerate(sides):
            x = _extend(x, axis, before, after, mode) if before or after else x
        return finish(x, result)
    kept = [_uncut(size, *side) for size, side in zip(input._meta.shape, sides, strict=True)]
    x = take_window(input, tuple(kept)) if min(pad, default=0) < 0 else input
    starts = [max(before, 0) for before, _ in sides]
    window = tuple(range(start, start + len(r)) for start, r in zip(starts, kept, strict=True))
    return finish(place_in_window(x, result.shape, window, 0 if fill is None else fill), result)


def _uncut(size: int, before: int, after: int) -> range:
    return range(max(-before, 0), size - max(-after, 0))


def _extend(x: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    """`x` padded along one axis with its own elements. A negative amount cuts elements off.

    As in PyTorch, only "circular" takes the new elements from what is left after the cut.
    """
    shape = x._meta.shape
    size = shape[axis]
    kept = _uncut(size, before, after)
    before, after = max(before, 0), max(after, 0)
    if mode == "replicate" and size:
        left, right = (
            stretch(
                slice_axis(x, axis, range(edge, edge + 1)), (*shape[:axis], n, *shape[axis + 1 :])
            )
            for edge, n in ((0, before), (size - 1, after))
        )
    elif mode == "reflect":
        left = slice_axis(x, axis, range(before, 0, -1))
        right = slice_axis(x, axis, range(size - 2, size - 2 - after, -1))
    else:
        left, right = (
            slice_axis(x, axis, kept[len(kept) - before :]),
            slice_axis(x, axis, kept[:after]),
        )
    return concatenate([left, slice_axis(x, axis, kept), right], axis)


@pure
def pad_sequence(
    sequences: Sequence[Tensor],
    batch_first: bool = False,
    padding_value: float = 0,
    padding_side: Literal["left", "right"] = "right",
) -> Tensor:
    """Pad the first dim of each tensor to the longest, and stack them as `[seq, batch, ...]`.

    >>> gt.pad_sequence([gt.tensor([4, 5, 6]), gt.tensor([7])], batch_first=True).tolist()
    [[4, 5, 6], [7, 0, 0]]
    """
    items, key = members_of(sequences)
    options = batch_first, number(padding_value), freeze(padding_side)
    result = check_mixed(rules.pad_sequence, key, *options)
    longest, windows = result.shape[int(batch_first)], []
    for number_in_batch, x in enumerate(items):
        steps = range(len(x)) if padding_side == "right" else range(longest - len(x), longest)
        leading = (number_in_batch, steps) if batch_first else (steps, number_in_batch)
        windows.append((*leading, *map(range, result.shape[2:])))
    return finish(assemble(items, result.shape, windows, number(padding_value)), result)
