"""Reused memory for large results.

The allocator returns large arrays to the operating system, so a new one costs a page fault for
every page, which is more than most kernels cost. Results are therefore views of blocks that are
kept here. Every view of a result, however it was derived or exported, keeps a reference to its
block, so a block is free exactly when nothing else refers to it.
"""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import compress
from typing import Any

import numpy as np

from gradten._backend.common import ceil_div, numpy_dtype, require_addressable
from gradten._backend.cpu.copying import copy_into
from gradten._backend.protocol import Array


def _machine_bytes() -> int:
    try:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError, OSError):
        return 0


MAX_BYTES = min(max(1 << 30, _machine_bytes() // 8), 4 << 30)
MAX_BLOCKS = 512
"""The most that is kept, in use or not. A dropped block lives on as long as its views do."""

# This much may always be kept. Beyond it, the limit is twice the most that was in use at once.
_ALWAYS_BYTES = 1 << 26
# Below this, the allocator reuses memory by itself.
MIN_BYTES = 1 << 16
# An array may take a block of up to so many times its size, rather than a new one.
_LARGER = 8
# A block of up to so many times an array's size is a good fit, however long the array lives.
_FITTING = 2
_LINE, _PAGE = 64, 4096
_array, _references = np.ndarray, sys.getrefcount

# Each block comes with the offset of its first whole page. Both containers are replaced when the
# blocks change, so no lock is needed: a lost update only forgets a block.
_Block = tuple[Array, int]
_by_age: tuple[_Block, ...] = ()
_fitting: dict[int, tuple[_Block, ...]] = {}
_most_used = 0
# The size that each block last served, by the block's `id`.
_last_sizes: dict[int, int] = {}
# The sizes whose arrays take only blocks that fit, since one held on to a block that was needed.
# Otherwise each result that a program keeps could tie up several times its own memory.
_lasting_sizes: set[int] = set()


def _first_free(blocks: tuple[_Block, ...], references: int) -> _Block | None:
    for memory, offset in blocks:
        # `memory` is itself a reference, so two threads cannot both find the count this low.
        if _references(memory) == references:
            return memory, offset
    return None


def _in_use(blocks: tuple[_Block, ...], references: int) -> list[bool]:
    return [_references(memory) > references for memory, _ in blocks]


# The reference count of a free block, as each of those two functions sees it. That depends on the
# version of Python, so it is measured.
_UNUSED = next(n for n in range(1, 8) if not any(_in_use(((np.empty(0), 0),), n)))
_FREE = next(n for n in range(1, 8) if _first_free(((np.empty(0), 0),), n))


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Like `np.empty`."""
    return allocator(shape, dtype)()


def allocator(
    shape: tuple[int, ...], dtype: np.dtype[Any], strides: tuple[int, ...] | None = None
) -> Callable[[], Array]:
    """A function that does `empty(shape, dtype)`, for a kernel to keep.

    The array is row-major, unless `strides` from `dense_strides` are given.
    """
    size = math.prod(shape) * dtype.itemsize
    if not MIN_BYTES <= size <= MAX_BYTES // 2:
        if strides is None or strides == dense_strides(shape, dtype.itemsize):
            return partial(np.empty if 0 < size < MIN_BYTES else _allocate, shape, dtype)
        return lambda: _array(shape, dtype, _allocate(shape, dtype), 0, strides)
    # Eight sizes to each power of two, so that similar shapes share blocks.
    step = 1 << (size.bit_length() - 4)
    size = ceil_div(size, step) * step + _PAGE

    def allocate() -> Array:
        memory, offset = _first_free(
            _fitting.get(size) or _list_fitting(size), _FREE
        ) or _new_block(size)
        _last_sizes[id(memory)] = size
        return _array(shape, dtype, memory, offset, strides)

    return allocate


@lru_cache(maxsize=1024)
def dense_strides(
    shape: tuple[int, ...], itemsize: int, like: tuple[int, ...] | None = None
) -> tuple[int, ...]:
    """The strides of an array without gaps, with its dims in the order of the strides `like`."""
    order = list(range(len(shape)))
    if like:
        long = [axis for axis in order if shape[axis] > 1]
        for place, axis in zip(long, sorted(long, key=lambda a: -abs(like[a])), strict=True):
            order[place] = axis
    strides = [0] * len(shape)
    for axis in reversed(order):
        strides[axis], itemsize = itemsize, itemsize * shape[axis]
    return tuple(strides)


def lasting(shape: tuple[int, ...], dtype: np.dtype[Any], zeroed: bool = False) -> Array:
    """`empty` for an array that may live long, as a weight does, and so is not a kept block.

    A large one starts at a cache line, so that no load of a vector spans two lines. If it is
    `zeroed`, it may get pages that the system fills only when they are used.
    """
    size = math.prod(shape) * dtype.itemsize
    if size < MIN_BYTES:
        return _allocate(shape, dtype, zeroed)
    require_addressable(shape, dtype.itemsize)
    memory = _allocate((size + _LINE,), np.dtype(np.uint8), zeroed)
    return _array(shape, dtype, memory, -memory.ctypes.data % _LINE)


def copy(array: Array, dtype: str) -> Array:
    """A row-major copy in `dtype`."""
    return copy_into(empty(array.shape, numpy_dtype(dtype)), array)


def row_major(array: Array, dtype: str) -> Array:
    """`array` in row-major order and in `dtype`; a copy only if it is not so already."""
    if array.flags.c_contiguous and array.dtype == numpy_dtype(dtype):
        return array
    return copy(array, dtype)


def held_bytes() -> int:
    """The size of the blocks that are kept."""
    return sum(memory.size for memory, _ in _by_age)


def release() -> None:
    """Give up every block."""
    global _most_used
    _most_used = 0
    _lasting_sizes.clear()
    _keep(())


def _allocate(shape: tuple[int, ...], dtype: np.dtype[Any], zeroed: bool = False) -> Array:
    require_addressable(shape, dtype.itemsize)
    make = np.zeros if zeroed else np.empty
    try:
        return make(shape, dtype)
    except MemoryError:
        release()
        return make(shape, dtype)


def _new_block(size: int) -> _Block:
    global _most_used
    blocks = _by_age
    busy = _in_use(blocks, _UNUSED)
    sizes = [memory.size for memory, _ in blocks]
    for memory, _ in compress(blocks, busy):
        if memory.size == size > _FITTING * (served := _last_sizes.get(id(memory), size)):
            _lasting_sizes.add(served)
    _most_used = max(_most_used, size + sum(compress(sizes, busy)))
    excess = size + sum(sizes) - min(MAX_BYTES, max(2 * _most_used, _ALWAYS_BYTES))
    if excess > 0 or len(blocks) >= MAX_BLOCKS:
        # Free blocks go first, and before the new one comes, so that it can take their pages.
        dropped: set[int] = set()
        for index in sorted(range(len(blocks)), key=busy.__getitem__):
            if excess <= 0 and len(blocks) - len(dropped) < MAX_BLOCKS:
                break
            dropped.add(index)
            excess -= sizes[index]
        blocks = tuple([block for index, block in enumerate(blocks) if index not in dropped])
        _keep(blocks)
    memory = _allocate((size,), np.dtype(np.uint8))
    block = memory, -memory.ctypes.data % _PAGE
    _keep((*_by_age, block))
    return block


def _list_fitting(size: int) -> tuple[_Block, ...]:
    """The blocks that may serve an array of this size, with the smallest first."""
    fitting, most = _fitting, size * (_FITTING if size in _lasting_sizes else _LARGER)
    blocks = [block for block in _by_age if size <= block[0].size <= most]
    fitting[size] = found = tuple(sorted(blocks, key=lambda block: block[0].size))
    return found


def _keep(blocks: tuple[_Block, ...]) -> None:
    global _by_age, _fitting, _last_sizes
    _last_sizes = {id(memory): _last_sizes.get(id(memory), memory.size) for memory, _ in blocks}
    _by_age, _fitting = blocks, {}
