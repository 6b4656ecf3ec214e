"""Launching the kernels of `kernels/embedding.py`."""

from __future__ import annotations

import ctypes
import math

from gradten._backend.common import ceil_div, compute_dtype, numpy_dtype
from gradten._backend.cpu import buffers, compiler, pool
from gradten._backend.cpu.numpy_indexing import check_indices, finish_table
from gradten._backend.cpu.quiet import silence
from gradten._backend.protocol import Array, ArrayType, Kernel


def embedding(weight: ArrayType, indices: ArrayType) -> Kernel:
    """See `Backend.embedding`. The result is not empty."""
    rows, width = weight.shape
    shape, dtype = (*indices.shape, width), numpy_dtype(weight.dtype)
    allocate = buffers.allocator(shape, dtype)
    # Threads share this flag, so it is never cleared: after one bad index, every call is checked.
    met_bad_index = ctypes.c_int64()
    run = pool.launcher(
        compiler.load_module("embedding").copy_rows,
        items=math.prod(indices.shape),
        grain=pool.grain(width),
        rows=rows,
        row_bytes=width * dtype.itemsize,
        met_bad_index=ctypes.addressof(met_bad_index),
    )

    def kernel(weight: Array, indices: Array) -> Array:
        indices = buffers.row_major(indices, "int64")
        if weight.strides[1] != dtype.itemsize and width > 1:
            check_indices(indices, rows)
            return weight[indices]
        result = allocate()
        run(result=result, table=weight, indices=indices)
        if met_bad_index:
            check_indices(indices, rows)
        return result

    return kernel


def _rows_per_task(rows: int, lookups: int, width: int) -> int:
    """Every task reads all the indices, so tasks are few enough for that to be a small cost."""
    work = (rows + lookups) * width
    return ceil_div(rows, max(1, min(work // pool.TASK_ELEMENTS, work // (16 * lookups), 256)))


def sum_lookups(table: ArrayType, lookups: int, bags: int) -> Kernel:
    """See `FusedBackend.sum_lookups`."""
    (size, width), dtype = table
    run = pool.launcher(
        compiler.load_module("embedding", dtype).sum_lookups,
        items=bags,
        grain=_rows_per_task(bags, lookups, width),
        lookups=lookups,
        width=width,
    )

    def kernel(table: Array, weights: Array, rows: Array, targets: Array) -> Array:
        check_indices(rows, size)
        out = buffers.empty((bags, width), table.dtype)
        floats = [buffers.row_major(array, dtype) for array in (table, weights)]
        run(out, *floats, *[buffers.row_major(array, "int64") for array in (rows, targets)])
        return out

    return kernel


def embedding_backward(
    weight: ArrayType, indices: ArrayType, padding_idx: int | None, scale_by_freq: bool
) -> Kernel:
    """See `Backend.embedding_backward`. Neither the weight nor the indices are empty."""
    rows, width = weight.shape
    lookups, compute = math.prod(indices.shape), compute_dtype(weight.dtype)
    wide = numpy_dtype(compute)
    add_rows = compiler.load_module("embedding", compute).add_rows
    run = pool.launcher(
        add_rows,
        items=rows,
        grain=_rows_per_task(rows, lookups, width),
        lookups=lookups,
        width=width,
    )

    def kernel(gradient: Array, indices: Array) -> Array:
        varies = any(gradient.strides[:-1])
        gradient = buffers.row_major(gradient if varies else gradient[(0,) * indices.ndim], compute)
        indices, table = buffers.row_major(indices, "int64"), buffers.empty(weight.shape, wide)
        stride = width * wide.itemsize * varies
        run(gradient_stride=stride, result=table, gradient=gradient, indices=indices)
        silence().run(finish_table, table, indices, padding_idx, scale_by_freq)
        return buffers.row_major(table, weight.dtype)

    return kernel
