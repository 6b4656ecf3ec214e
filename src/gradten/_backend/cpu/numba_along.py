"""Launching the kernels of `kernels/along.py`. No array is empty."""

from __future__ import annotations

import ctypes
from collections.abc import Callable

import numpy as np

from gradten._backend.common import ceil_div, compute_dtype, numpy_dtype, split_shape
from gradten._backend.cpu import buffers, compiler, pool
from gradten._backend.cpu.numpy_indexing import check_indices
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._backend.slicing import Combination

# A scatter is cut into strips of at least this many columns, which fill whole cache lines.
_STRIP = 128


def in_rows(array: Array) -> Array:
    """A row-major copy of a transposed array, which a kernel would read a cache line at a time."""
    if array.ndim < 2 or array.strides[-1] <= array.itemsize or not all(array.strides):
        return array
    return buffers.row_major(array, array.dtype.name)


def _launcher(name: str, table: ArrayType, index: ArrayType, axis: int) -> Callable[..., None]:
    """`run(table, values, indices)`. Elements of any dtype of 4 or 8 bytes can be moved."""
    outer, size, inner = split_shape(table.shape, axis, axis + 1)
    picks, itemsize = index.shape[axis], numpy_dtype(table.dtype).itemsize
    # The kernel's innermost loop runs over the columns, so a single one is swapped for the picks.
    rows, columns = (picks, inner) if inner > 1 else (1, picks)
    if name == "gather":
        width = min(columns, pool.TASK_ELEMENTS)
        height = min(rows, pool.grain(width))
    else:
        strips = min(ceil_div(8, outer), max(1, inner // _STRIP))
        height, width = rows, ceil_div(columns, strips)
    # Threads share this flag, so it is never cleared: after one bad index, every call is checked.
    met_bad_index = ctypes.c_int64()
    launch = pool.launcher(
        getattr(compiler.load_module("along", f"float{8 * itemsize}"), name),
        items=outer * ceil_div(rows, height) * ceil_div(columns, width),
        grain=pool.grain(height * width),
        block_rows=height,
        block_columns=width,
        size=size,
        met_bad_index=ctypes.addressof(met_bad_index),
    )

    def run(table: Array, values: Array, indices: Array) -> None:
        table = table.reshape(outer, size, inner)
        if inner == 1:
            table = np.broadcast_to(table, (outer, size, 2))
        # A broadcast index is converted without its repeats.
        distinct = indices[tuple([slice(None if step else 1) for step in indices.strides])]
        if indices.dtype != np.int64:
            indices = np.broadcast_to(distinct.astype(np.int64), indices.shape)
        launch(table, values.reshape(outer, rows, columns), indices.reshape(outer, rows, columns))
        if met_bad_index:
            check_indices(distinct, size)

    return run


def gather(x: ArrayType, index: ArrayType, axis: int) -> Kernel:
    """See `Backend.gather`."""
    run = _launcher("gather", x, index, axis)
    reads_most = 4 * index.shape[axis] >= x.shape[axis]
    allocate = buffers.allocator(index.shape, numpy_dtype(x.dtype))

    def kernel(x: Array, index: Array) -> Array:
        out = allocate()
        run(in_rows(x) if reads_most else x, out, in_rows(index))
        return out

    return kernel


def scatter(x: ArrayType, index: ArrayType, axis: int, how: Combination) -> Kernel:
    """See `SlicingBackend.scatter`. The values for one place are combined in their order."""
    wide = compute_dtype(x.dtype)
    name = "count" if (how, wide) == ("sum", "int64") else how
    run = _launcher(f"scatter_{name}", ArrayType(x.shape, wide), index, axis)

    def kernel(base: Array, source: Array, index: Array) -> Array:
        out = buffers.copy(base, wide)
        run(out, in_rows(source.astype(wide, copy=False)), in_rows(index))
        return buffers.row_major(out, x.dtype)

    return kernel
