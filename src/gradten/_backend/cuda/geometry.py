"""Launch arithmetic: which variant of a kernel serves which memory, and on how many threads.

Everything here is a pure function of sizes, strides (in elements) and addresses. A *pack* is up to
16 bytes of adjacent elements, which one instruction moves. A *team* of threads shares a row.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate
from operator import mul
from typing import Literal, NamedTuple, TypeAlias

from gradten._backend.common import ceil_div

Ints: TypeAlias = tuple[int, ...]

WARP = 32
THREADS = 256
MAX_THREADS = 1024
PACK_BYTES = 16
"""The most that one load or store moves."""

ROW_BATCH = 4
"""How many loads a thread of an embedding kernel has in flight."""

REDUCE_RUN = 32
"""The most terms of a sum that one thread adds."""


class Launch(NamedTuple):
    """Blocks lie along x alone, the one axis of a grid that holds 2^31 - 1 of them."""

    blocks: int
    threads: tuple[int, int]


def power_of_two(n: int) -> int:
    """The least power of two that is at least `n`."""
    return 1 << max(n - 1, 0).bit_length()


def flat_launch(count: int) -> Launch:
    """One thread for each of `count` items."""
    return Launch(ceil_div(count, THREADS), (THREADS, 1))


def broadcast_strides(shape: Ints, strides: Ints, rank: int) -> Ints:
    """An array's strides once it is stretched to a shape of `rank` dims."""
    kept = (0 if size == 1 else stride for size, stride in zip(shape, strides, strict=True))
    return (0,) * (rank - len(shape)) + tuple(kept)


def row_major_strides(shape: Ints) -> Ints:
    """The strides of a contiguous array."""
    return tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))


class Walk(NamedTuple):
    """A row-major walk over `sizes` through several arrays, with a row of strides for each."""

    sizes: Ints
    strides: tuple[Ints, ...]


def collapse(shape: Ints, strides: Sequence[Ints]) -> Walk:
    """The same walk in as few dims as possible, but one at least. Each dim costs a division."""
    sizes: list[int] = []
    dims: list[Ints] = []
    for size, *steps in zip(shape, *strides, strict=True):
        if size == 1:
            continue
        if dims and dims[-1] == tuple(step * size for step in steps):
            dims.pop()
            size *= sizes.pop()
        sizes.append(size)
        dims.append(tuple(steps))
    if not sizes or 0 in sizes:
        # Kernels divide by the sizes, and know from their count when there is nothing to visit.
        return Walk((1,), ((1,),) * len(strides))
    return Walk(tuple(sizes), tuple(zip(*dims, strict=True)))


def is_viewable(shape: Ints, strides: Ints, wanted: Ints) -> bool:
    """Whether an array that is not empty can take the `wanted` shape without a copy."""
    boundaries = set(accumulate(wanted, mul, initial=1))
    return boundaries.issuperset(accumulate(collapse(shape, [strides]).sizes, mul))


def pack_width(walk: Walk, itemsizes: Ints, addresses: Ints) -> int:
    """How many neighbours a pointwise thread takes: a whole pack if all arrays allow it, else 1.

    The first array is the result. The others may also repeat one element along the last dim.
    """
    width = PACK_BYTES // max(itemsizes)
    if walk.strides[0][-1] != 1 or (len(walk.sizes) > 1 and walk.sizes[-1] % width):
        return 1
    for (*outer, last), itemsize, address in zip(walk.strides, itemsizes, addresses, strict=True):
        aligned = address % (width * itemsize) == 0 and all(step % width == 0 for step in outer)
        if last != 0 and not (last == 1 and aligned):
            return 1
    return width


class SoftmaxVariant(NamedTuple):
    """A traversal of softmax.cuh, whose threads each hold `packs` packs of `width` elements."""

    traversal: Literal["in_registers", "long_rows", "columns"]
    width: int
    packs: int


def softmax_launch(
    outer: int, length: int, inner: int, itemsize: int, aligned: bool
) -> tuple[SoftmaxVariant, Launch]:
    """How to normalise the middle axis of a contiguous `[outer, length, inner]`."""
    # With two inputs, this many elements leave a block of 1024 threads within 64 registers each.
    held = 8 if itemsize == 8 else 16
    if inner > 1:
        packs = held // 4
        neighbours = min(WARP, power_of_two(inner))
        depth = min(2 * THREADS // neighbours, power_of_two(ceil_div(length, packs)))
        across = max(neighbours, THREADS // depth)
        launch = Launch(ceil_div(outer * inner, across), (across, depth))
        return SoftmaxVariant("columns", 1, packs), launch

    width = PACK_BYTES // itemsize if aligned else 1
    if length > held * MAX_THREADS:
        # The loop and the exponential in double need registers of their own.
        packs = (held // 2 if itemsize == 8 else held) // width
        return SoftmaxVariant("long_rows", width, packs), Launch(outer, (MAX_THREADS, 1))

    if length % width:
        width = 1
    # A short row is spread thinly, so that its threads' loads are neighbours.
    few = max(1, held // 4 // width)
    packs = few if length <= few * width * WARP else held // width
    team = ceil_div(length, packs * width)
    if team > WARP:
        launch = Launch(outer, (ceil_div(team, WARP) * WARP, 1))
    else:
        launch = _stack_rows(outer, power_of_two(team))
    return SoftmaxVariant("in_registers", width, packs), launch


def row_launch(rows: int, width: int) -> Launch:
    """Threads that move `rows` rows of `width` words, a batch of words at a time."""
    team = max(ceil_div(width, ROW_BATCH), min(width, WARP // ROW_BATCH))
    return _stack_rows(rows, min(THREADS, power_of_two(team)))


def _stack_rows(rows: int, team: int) -> Launch:
    return Launch(ceil_div(rows, THREADS // team), (team, THREADS // team))


def row_word(width: int, strides: Ints, itemsize: int, address: int) -> int:
    """The most bytes at a time in which the rows of a matrix can be copied."""
    if strides[1] != 1:
        return itemsize
    return math.gcd(PACK_BYTES, address, width * itemsize, strides[0] * itemsize)


class ReducePass(NamedTuple):
    """`lanes` threads sum each of the `chunks` parts of an output's terms."""

    lanes: int
    chunks: int
    launch: Launch


def reduce_pass(outputs: int, terms: int, along: bool) -> ReducePass:
    """One pass of a sum. `along` says that terms lie closer in memory than outputs do."""
    if along:
        lanes = min(THREADS, power_of_two(max(ceil_div(terms, REDUCE_RUN), min(terms // 4, WARP))))
    else:
        neighbours = min(WARP, power_of_two(outputs))
        lanes = min(THREADS // neighbours, power_of_two(ceil_div(terms, REDUCE_RUN)))
    chunks = max(1, ceil_div(terms, lanes * REDUCE_RUN))
    blocks = chunks * ceil_div(outputs, THREADS // lanes)
    return ReducePass(lanes, chunks, Launch(blocks, (THREADS, 1)))
