"""Repeating, padding and reordering the elements along dims."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gradten._core.arguments import frozen, number
from gradten._core.boundary import public
from gradten._core.checks import SizedByValues
from gradten._core.dispatch import Plan, apply, check, operation, reveal
from gradten._core.storage import Meta, is_tensor
from gradten._ops.movement import relabel, view_as
from gradten._ops.structure.primitives import (
    Lookup,
    constant,
    joined,
    labelled,
    part,
    placed,
    stretched,
    windowed,
    windowing,
)
from gradten._rules.selection import position, positions
from gradten._rules.structure import repeating as rules
from gradten._rules.structure.common import spread
from gradten._spec import dtypes
from gradten.errors import AllocationError, TensorError

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import DimLike, DimsLike, Tensor

_LOOKUP = Lookup("repeat_interleave")
_CHECK_REPEATS = SizedByValues(rules.repeat_interleave)


def _tiled(x: Tensor, result: Meta) -> Tensor:
    sizes = (1,) * (len(result.shape) - len(x._meta.shape)) + x._meta.shape
    single: list[int] = []
    copies: list[int] = []
    for size, total in zip(sizes, result.shape, strict=True):
        single += [1, size] if total != size else [size]
        copies += [total // size, size] if total != size else [size]
    spaced = view_as(x, tuple(single))
    return labelled(view_as(stretched(spaced, tuple(copies)), result.shape), result)


@public
def repeat(x: Tensor, /, *sizes: int | Sequence[int]) -> Tensor:
    """Whole copies side by side, so many along each dim. Further numbers add dims in front.

    >>> gt.tensor([1, 2]).repeat(2, 2).tolist()
    [[1, 2, 1, 2], [1, 2, 1, 2]]
    """
    return _tiled(x, check(rules.repeat, (x,), frozen(sizes)))


@public
def tile(input: Tensor, *dims: int | Sequence[int]) -> Tensor:
    """Like `Tensor.repeat`, but fewer numbers than dims stand for the last dims.

    >>> gt.tile(gt.zeros(row=2, column=3), (2,)).shape
    (2, 6)
    """
    return _tiled(input, check(rules.tile, (input,), frozen(dims)))


@public
def repeat_interleave(input: Tensor, repeats: int | Tensor, dim: DimLike | None = None) -> Tensor:
    """Each element along `dim`, `repeats` times in a row. Without `dim`, flatten first.

    A tensor may hold one number for each element.

    >>> gt.repeat_interleave(gt.tensor([7, 8]), gt.tensor([1, 3])).tolist()
    [7, 8, 8, 8]
    """
    selector = frozen(dim)
    if is_tensor(repeats):
        check(_CHECK_REPEATS, (input, repeats), selector)
    else:
        result = check(rules.repeat_interleave, (input,), frozen(repeats), selector)
    x = view_as(input, (input._meta.size,)) if dim is None else input
    axis = 0 if dim is None else position(x._meta.spec.shape, selector)
    if is_tensor(repeats):
        indices = _run_indices(stretched(repeats, (x._meta.shape[axis],)))
        return relabel(_LOOKUP.take(x, [indices], axis), x._meta.names)
    before, after = x._meta.shape[: axis + 1], x._meta.shape[axis + 1 :]
    copies = stretched(view_as(x, (*before, 1, *after)), (*before, int(repeats), *after))
    return labelled(view_as(copies, result.shape), result)


def _run_indices(counts: Tensor) -> Tensor:
    data = reveal(counts, "repeat_interleave", sizing=True)
    try:
        indices = counts._meta.backend.slicing.run_indices(data)
    except TensorError as error:
        raise error.during("repeat_interleave", [("repeats", counts._describe())]) from None
    except MemoryError:
        raise AllocationError("cannot allocate so many repeats").during(
            "repeat_interleave"
        ) from None
    return constant(counts._meta, indices, dtypes.int64)


@public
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
    result = check(rules.pad, (input,), frozen(pad), frozen(mode), fill)
    amounts = [(int(pad[i]), int(pad[i + 1])) for i in range(0, len(pad), 2)]
    sides = [(0, 0)] * (len(result.shape) - len(amounts)) + amounts[::-1]
    if mode != "constant":
        x = view_as(input, input._meta.shape)
        for axis, (before, after) in enumerate(sides):
            x = _extended(x, axis, before, after, mode) if before or after else x
        return labelled(x, result)
    kept = [_uncut(size, *side) for size, side in zip(input._meta.shape, sides, strict=True)]
    x = windowed(input, tuple(kept)) if min(pad, default=0) < 0 else input
    starts = [max(before, 0) for before, _ in sides]
    window = tuple(range(start, start + len(r)) for start, r in zip(starts, kept, strict=True))
    return labelled(placed(x, result.shape, window, 0 if fill is None else fill), result)


def _uncut(size: int, before: int, after: int) -> range:
    return range(max(-before, 0), size - max(-after, 0))


def _extended(x: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    """Only "circular" takes the new elements from what is left after cutting, as in PyTorch."""
    shape = x._meta.shape
    size = shape[axis]
    kept = _uncut(size, before, after)
    before, after = max(before, 0), max(after, 0)
    if mode == "replicate" and size:
        left, right = (
            stretched(part(x, axis, range(edge, edge + 1)), (*shape[:axis], n, *shape[axis + 1 :]))
            for edge, n in ((0, before), (size - 1, after))
        )
    elif mode == "reflect":
        left = part(x, axis, range(before, 0, -1))
        right = part(x, axis, range(size - 2, size - 2 - after, -1))
    else:
        left, right = part(x, axis, kept[len(kept) - before :]), part(x, axis, kept[:after])
    return joined([left, part(x, axis, kept), right], axis)


@operation(rules.flip)
def _FLIP(result: Meta, x: Meta, each: object, dims: object) -> Plan:
    axes = positions(x.spec.shape, spread("dims", each or (dims,)))
    window = [range(size)[:: -1 if axis in axes else 1] for axis, size in enumerate(x.shape)]
    return windowing(x, tuple(window))


@public
def flip(input: Tensor, *each: DimsLike, dims: DimsLike | None = None) -> Tensor:
    """Reverse the elements along some dims, given one by one, as a sequence, or as `dims=`.

    >>> gt.flip(gt.arange(3, name="seq"), "seq").tolist()
    [2, 1, 0]
    """
    # A copy lies in memory as PyTorch's result does, which decides when a later reshape is a view.
    return apply(_FLIP, (input,), (frozen(each), frozen(dims))).clone()


@public
def roll(input: Tensor, shifts: int | Sequence[int], dims: DimsLike | None = None) -> Tensor:
    """Shift elements along `dims`, bringing those that fall off one end in at the other.

    Without `dims` they move along the flattened tensor.

    >>> gt.roll(gt.arange(4), 1, 0).tolist()
    [3, 0, 1, 2]
    """
    amounts, selectors = frozen(shifts), frozen(dims)
    result = check(rules.roll, (input,), amounts, selectors)
    x = view_as(input, (result.size,) if dims is None else result.shape)
    axes = [0] if dims is None else positions(result.spec.shape, selectors)
    for axis, shift in zip(
        axes, amounts if isinstance(amounts, tuple) else (amounts,), strict=True
    ):
        size = x._meta.shape[axis]
        if size and shift % size:
            middle = -shift % size
            x = joined([part(x, axis, range(middle, size)), part(x, axis, range(middle))], axis)
    return labelled(view_as(x, result.shape), result)
