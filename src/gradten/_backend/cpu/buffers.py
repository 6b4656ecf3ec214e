"""Reused memory for large results.

The allocator returns large arrays to the operating system, so a new one costs a page fault for
every page, which is more than most kernels cost. Results are therefore views of blocks that are
kept here. Every view of a result, however it was derived or exported, keeps a reference to its
block, so a block is free exactly when nothing else refers to it.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from gradten._backend.common import ceil_div, numpy_dtype, require_addressable
from gradten._backend.cpu.quiet import silence
from gradten._backend.protocol import Array

MAX_BYTES = 1 << 30
MAX_BLOCKS = 512
"""The most that is kept, in use or not. A dropped block lives on as long as its views do."""

# This much may always be kept. Beyond it, the limit is twice the most that was in use at once.
_ALWAYS_BYTES = 1 << 26
# Below this, the allocator reuses memory by itself.
MIN_BYTES = 1 << 16
_PAGE = 4096
_array, _references = np.ndarray, sys.getrefcount

# Each block comes with the offset of its first whole page. Both containers are replaced rather
# than changed, so no lock is needed: a lost update only forgets a block.
_Block = tuple[Array, int]
_by_age: tuple[_Block, ...] = ()
_by_size: dict[int, tuple[_Block, ...]] = {}
_most_used = 0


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


def allocator(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Callable[[], Array]:
    """A function that does `empty(shape, dtype)`, for a kernel to keep."""
    size = math.prod(shape) * dtype.itemsize
    if not MIN_BYTES <= size <= MAX_BYTES // 2:
        return partial(_allocate, shape, dtype)
    # Eight sizes to each power of two, so that similar shapes share blocks.
    step = 1 << (size.bit_length() - 4)
    size = ceil_div(size, step) * step + _PAGE

    def allocate() -> Array:
        memory, offset = _first_free(_by_size.get(size, ()), _FREE) or _new_block(size)
        return _array(shape, dtype, memory, offset)

    return allocate


def copy(array: Array, dtype: str) -> Array:
    """A row-major copy in `dtype`."""
    result = empty(array.shape, numpy_dtype(dtype))
    silence().run(np.copyto, result, array, "unsafe")
    return result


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
    _keep(())


def _allocate(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    require_addressable(shape, dtype.itemsize)
    try:
        return np.empty(shape, dtype)
    except MemoryError:
        release()
        return np.empty(shape, dtype)


def _new_block(size: int) -> _Block:
    global _most_used
    blocks = _by_age
    busy = _in_use(blocks, _UNUSED)
    sizes = [memory.size for memory, _ in blocks]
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


def _keep(blocks: tuple[_Block, ...]) -> None:
    global _by_age, _by_size
    by_size: dict[int, list[_Block]] = {}
    for block in blocks:
        by_size.setdefault(block[0].size, []).append(block)
    _by_age, _by_size = blocks, {size: tuple(group) for size, group in by_size.items()}
