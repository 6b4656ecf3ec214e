"""Which elements of an array stand for which positions of the input.

An array does not say that. So there are several `Reading`s of its axes, and a property holds if it
holds under any of them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import combinations, product
from typing import NamedTuple, TypeAlias

import numpy as np

from gradten.testing._subject import Numbers

# The share of an array's typical size within which two results count as equal. Most kernels give
# the very same bits, but a Fourier transform, for one, spreads its rounding over all positions.
_TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float64": 1e-7, "complex128": 1e-7}
_USUAL_TOLERANCE = 3e-5

MASKING = 1e4
"""A number of this size is taken to be part of an additive mask."""


class Reading(NamedTuple):
    """Index `i` of the `axis` stands for the input's positions `first[i]` to `last[i]`."""

    axis: int
    first: Numbers
    last: Numbers


Placement: TypeAlias = Sequence[Reading]
"""A reading for each dim of the positions. A mask has several dims, and the others have one."""


def merged(axis: int, size: int, count: int) -> list[Reading]:
    """The ways in which an axis is the `count` positions, alone or merged with other dims."""
    repeats = 0 if size % count else size // count
    maps = (np.arange(size) // n % count for n in range(repeats, 0, -1) if repeats % n == 0)
    return [Reading(axis, each, each) for each in maps]


def resampled(axis: int, size: int, count: int, stride: Fraction) -> Reading:
    """An axis that moves by `stride` positions at each index, and is flush with either end."""
    index, (up, down) = np.arange(size), stride.as_integer_ratio()
    back = index[::-1]
    first = np.minimum(index * up // down, count + (-(back + 1) * up) // down)
    last = np.maximum(-(-(index + 1) * up // down) - 1, count - 1 - back * up // down)
    return Reading(axis, first.clip(0, count - 1), last.clip(0, count - 1))


def stride_between(inputs: int, outputs: int) -> Fraction:
    """The whole factor between two lengths, rounded so that an output may see more of the input."""
    ratio = Fraction(inputs, outputs)
    return Fraction(math.ceil(ratio)) if ratio >= 1 else Fraction(1, round(1 / ratio))


def placements(readings: Sequence[Sequence[Reading]]) -> Iterator[Placement]:
    """Each choice of one reading for each dim, in which no two dims are the same indices."""
    for chosen in product(*readings):
        if all(a.axis != b.axis or _are_crossed(a, b) for a, b in combinations(chosen, 2)):
            yield chosen


def _are_crossed(a: Reading, b: Reading) -> bool:
    """Whether two dims that share an axis occur in every combination."""
    columns = int(b.last.max()) + 1
    return len(np.unique(a.last * columns + b.last)) == (int(a.last.max()) + 1) * columns


def exposed(varied: Numbers, placement: Placement, rank: int) -> Numbers:
    """Which elements stand for a position that is `varied`, in a shape that broadcasts."""
    if not placement:
        return np.zeros((1,) * rank, bool)

    def along(reading: Reading, index: Numbers) -> Numbers:
        return index.reshape([-1 if axis == reading.axis else 1 for axis in range(rank)])

    *leading, final = placement
    rows = [along(reading, reading.last) for reading in leading]
    before = np.concatenate([np.zeros_like(varied[..., :1], int), varied.cumsum(-1)], -1)
    ends = before[(*rows, along(final, final.last + 1))], before[(*rows, along(final, final.first))]
    return np.asarray(ends[0] > ends[1])


def as_number(x: Numbers) -> Numbers:
    return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)


def change(a: Numbers, b: Numbers) -> Numbers:
    """By how much each element differs, or 0 where rounding could explain that."""
    is_exact, tolerance = a.dtype.kind in "biu", _TOLERANCES.get(a.dtype.name, _USUAL_TOLERANCE)
    x, y = as_number(a), as_number(b)
    with np.errstate(invalid="ignore", over="ignore"):
        gap = np.where((x == y) | (np.isnan(x) & np.isnan(y)), 0, np.abs(x - y))
        gap = np.where(np.isnan(gap), np.inf, gap)
        if is_exact or not gap.any():
            return gap
        sizes = np.nan_to_num(np.abs(x), posinf=0)
        ordinary = sizes[sizes < MASKING]
        return np.where(
            gap > tolerance * (sizes + (ordinary.mean() if ordinary.size else 0)), gap, 0
        )


def keeps_positions_apart(changed: Numbers, varied: Numbers, is_sequence: bool) -> bool:
    """Whether an intermediate array has changed only where it stands for a varied position.

    In a sequence, an element may stand for a pair of positions, as a score of attention does before
    its mask. A sequence may also be padded, cut or resampled.
    """
    for shape in _shapes_with_joined_axes(changed.shape, varied.shape[-1]):
        view, rank = changed.reshape(shape), len(shape)
        readings = [
            [r for axis, size in enumerate(shape) for r in merged(axis, size, count)]
            for count in varied.shape
        ]
        if is_sequence and varied.shape[-1] not in shape:
            readings[-1] += _shifted_readings(shape, varied.shape[-1])
        for placement in placements(readings):
            axis, *_ = final = placement[-1]
            twins = [a for a in range(axis + 1, rank) if is_sequence and shape[a] == shape[axis]]
            alone = exposed(varied, placement, rank)
            pairs = (
                exposed(varied, [*placement[:-1], final._replace(axis=a)], rank) for a in twins
            )
            for allowed in alone, *(alone | other for other in pairs):
                spread = tuple(a for a in range(rank) if allowed.shape[a] == 1)
                if not allowed.all() and not (view.any(spread, keepdims=True) & ~allowed).any():
                    return True
    return False


def _shapes_with_joined_axes(shape: tuple[int, ...], count: int) -> Iterator[tuple[int, ...]]:
    """The shape, and its forms in which two axes that the positions were split into are one."""
    yield shape
    for axis in range(len(shape) - 1):
        if shape[axis] * shape[axis + 1] == count and 1 < shape[axis] < count:
            yield (*shape[:axis], count, *shape[axis + 2 :])


def _shifted_readings(shape: tuple[int, ...], count: int) -> list[Reading]:
    found = []
    for axis, size in enumerate(shape):
        index = np.arange(size)
        maps: list[Numbers] = []
        if size != count and count // 2 < size <= 2 * count:
            maps += index, index + count - size
        if 1 < size <= (count + 1) // 2:
            maps.append(index * round(count / size))
        found += [Reading(axis, x.clip(0, count - 1), x.clip(0, count - 1)) for x in maps]
    return found
