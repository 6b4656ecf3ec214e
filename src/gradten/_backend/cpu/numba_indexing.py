"""Compiled embedding, forward and backward."""

from __future__ import annotations

import ctypes
import math
import struct

from gradten._backend.common import compute_dtype, numpy_dtype
from gradten._backend.cpu import buffers, compiler, pool
from gradten._backend.cpu.numpy_indexing import check_indices, finish_table
from gradten._backend.cpu.quiet import silence
from gradten._backend.protocol import Array, ArrayType, Kernel


def embedding(weight: ArrayType, indices: ArrayType) -> Kernel:
    """See `Backend.embedding`. The result is not empty."""
    rows, width = weight.shape
    shape, dtype = (*indices.shape, width), numpy_dtype(weight.dtype)
    copy_rows = compiler.address(compiler.part("lookup"), "copy_rows")
    head = pool.header(copy_rows, math.prod(indices.shape), width)
    head += pool.words(rows, width * dtype.itemsize)
    allocate, pack = buffers.allocator(shape, dtype), struct.Struct("5q").pack
    # Never cleared, since threads share it: after one bad index, every call searches for them.
    met_bad_index = ctypes.c_int64()
    flag = ctypes.addressof(met_bad_index)

    def kernel(weight: Array, indices: Array) -> Array:
        indices = buffers.packed(indices, "int64")
        row_stride, stride = weight.strides
        if stride != dtype.itemsize and width > 1:
            check_indices(indices, rows)
            return weight[indices]
        result = allocate()
        pool.run(head + pack(row_stride, id(result), id(weight), id(indices), flag))
        if met_bad_index:
            check_indices(indices, rows)
        return result

    return kernel


def embedding_backward(
    weight: ArrayType, indices: ArrayType, padding_idx: int | None, scale_by_freq: bool
) -> Kernel:
    """See `Backend.embedding_backward`. Neither the weight nor the indices are empty."""
    rows, width = weight.shape
    lookups, compute = math.prod(indices.shape), compute_dtype(weight.dtype)
    wide = numpy_dtype(compute)
    # Every task reads all the indices, so there are only as many as the rows' work pays for.
    work = (rows + lookups) * width
    tasks = max(1, min(work // pool.TASK_ELEMENTS, work // (16 * lookups), 256))
    add_rows = compiler.address(compiler.part("lookup"), "add_rows", compute)
    head = pool.words(add_rows, rows, -(-rows // tasks), lookups, width)

    def kernel(gradient: Array, indices: Array) -> Array:
        varies = any(gradient.strides[:-1])
        gradient = buffers.packed(gradient if varies else gradient[(0,) * indices.ndim], compute)
        indices, table = buffers.packed(indices, "int64"), buffers.empty(weight.shape, wide)
        stride = width * wide.itemsize * varies
        pool.run(head + pool.words(stride, id(table), id(gradient), id(indices)))
        silence().run(finish_table, table, indices, padding_idx, scale_by_freq)
        return buffers.packed(table, weight.dtype)

    return kernel
