"""Launching the kernels of `kernels/embedding.py`."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from functools import cache

import numpy as np

from gradten._backend.common import ceil_div, compute_dtype, numpy_dtype
from gradten._backend.cpu import buffers, compiler, pool, threads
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
            if 4 * indices.size < rows:
                check_indices(indices, rows)
                return weight[indices]
            weight = buffers.copy(weight, dtype.name)
        result = allocate()
        run(result=result, table=weight, indices=indices)
        if met_bad_index:
            check_indices(indices, rows)
        return result

    return kernel


def _rows_per_task(rows: int, lookups: int, width: int) -> int:
    """Every task reads all the indices, so a thread gets only two, and a lone thread one."""
    work, team = (rows + lookups) * width, threads.get_num_threads()
    tasks = min(work // pool.TASK_ELEMENTS, work // (16 * lookups), 2 * team if team > 1 else 1)
    return ceil_div(rows, max(1, tasks))


@cache
def _row_adder(dtype: str) -> Callable[..., None]:
    return pool.launcher(compiler.load_module("embedding", dtype).add_rows)


def add_rows(
    base: Array | None, rows: int, values: Array, targets: Array, in_place: bool = False
) -> Array:
    """A new matrix of `rows`: `base` or zeros, with each row of `values` added at its target.

    The values are float32 or float64, and the caller has checked the targets. With `in_place`, the
    result is `base` itself.
    """
    (lookups, width), dtype = values.shape, f"float{8 * values.itemsize}"
    if values.strides[1] != values.itemsize:
        repeats = not values.strides[0]
        values = buffers.copy(values[:1] if repeats else values, dtype)
        values = np.broadcast_to(values, (lookups, width)) if repeats else values
    out = base if in_place else buffers.empty((rows, width), values.dtype)
    _row_adder(dtype)(
        items=rows,
        grain=_rows_per_task(rows, lookups, width),
        lookups=lookups,
        width=width,
        gradient_stride=values.strides[0],
        result=out,
        base=base,
        gradient=values,
        indices=buffers.row_major(targets, "int64"),
    )
    return out


def sum_lookups(table: ArrayType, lookups: int, bags: int) -> Kernel:
    """See `FusedBackend.sum_lookups`."""
    (size, width), dtype = table
    run = pool.launcher(
        compiler.load_module("embedding", dtype).sum_lookups,
        items=bags,
        lookups=lookups,
        width=width,
    )

    def kernel(table: Array, weights: Array, rows: Array, targets: Array) -> Array:
        check_indices(rows, size)
        out = buffers.empty((bags, width), table.dtype)
        floats = [buffers.row_major(array, dtype) for array in (table, weights)]
        integers = [buffers.row_major(array, "int64") for array in (rows, targets)]
        run(_rows_per_task(bags, lookups, width), out, *floats, *integers)
        return out

    return kernel


def embedding_backward(
    weight: ArrayType, indices: ArrayType, padding_idx: int | None, scale_by_freq: bool
) -> Kernel:
    """See `Backend.embedding_backward`. Neither the weight nor the indices are empty."""
    rows, width = weight.shape
    lookups, wide = math.prod(indices.shape), numpy_dtype(compute_dtype(weight.dtype))

    def kernel(gradient: Array, indices: Array) -> Array:
        values = gradient.reshape(lookups, width)
        if values.dtype != wide:
            values = buffers.copy(values, wide.name)
        table = add_rows(None, rows, values, indices)
        silence().run(finish_table, table, indices, padding_idx, scale_by_freq)
        return buffers.row_major(table, weight.dtype)

    return kernel
