"""Matrix products on NumPy.

How BLAS rounds a product depends on how many threads share it. So BLAS is held to one thread, and
a large product is cut into parts here, by its shape alone.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gradten._backend.common import ceil_div, compute_dtype, numpy_dtype, require_addressable
from gradten._backend.cpu import buffers, chunks, threads
from gradten._backend.cpu.quiet import quiet, silence
from gradten._backend.protocol import Array, ArrayType, Kernel

_Shape = tuple[int, ...]

# `dot` costs half of `matmul` to call. It is used if no array has this many elements.
_DOT_LIMIT = 1 << 14
# OpenBLAS takes one thread for fewer multiplications than these, in a matrix and in a vector.
_SHARED_PRODUCT, _SHARED_VECTOR = 400_000, 10_000
# A part has at least so many multiplications, and so many rows or columns.
_PART_PRODUCTS, _PART_LENGTH = 1 << 24, 128


def may_be_shared(sums: int, depth: int) -> bool:
    """Whether BLAS may share out a product with so many sums, each of `depth` terms."""
    return depth >= _SHARED_VECTOR or sums * depth >= _SHARED_PRODUCT


def matmul(a: ArrayType, b: ArrayType, result: ArrayType) -> Kernel:
    """See `Backend.matmul`."""
    dtype, wide = numpy_dtype(result.dtype), numpy_dtype(compute_dtype(result.dtype))
    require_addressable(result.shape, wide.itemsize)
    matrices = max(len(a.shape), len(b.shape)) == 2
    is_small = max(math.prod(x.shape) for x in (a, b, result)) < _DOT_LIMIT
    depth = a.shape[-1]
    is_held = may_be_shared(math.prod(result.shape), depth)
    if matrices and dtype == wide and is_small and not is_held:
        return lambda a, b: silence().run(a.dot, b)
    left, shape = a.shape, result.shape
    if len(a.shape) > 2 >= len(b.shape):
        # One tall product is several times as fast as a batch of short ones against one matrix.
        left = math.prod(a.shape[:-1]), a.shape[-1]
        shape = left[0], *b.shape[1:]
    multiply = _on_any_threads(left, b.shape, shape) if is_held else np.matmul

    def kernel(a: Array, b: Array) -> Array:
        product = buffers.empty(shape, wide)
        multiply(_for_blas(a, wide).reshape(left), _for_blas(b, wide), product)
        return product.astype(dtype, copy=False).reshape(result.shape)

    return quiet(kernel)


def _on_any_threads(a: _Shape, b: _Shape, result: _Shape) -> Kernel:
    """`np.matmul`, with the same bits on any number of threads."""
    threads.find_blas()
    # A matrix with few rows or columns takes the time of reading its other operand.
    work = max(math.prod(result) * a[-1], 16 * math.prod(a), 16 * math.prod(b))
    is_stack = min(len(a), len(b)) > 1
    lengths = [*result[:-2], *(n // _PART_LENGTH for n in result[-2:])] if is_stack else [1]
    parts = max(min(max(lengths), work // _PART_PRODUCTS), 1)
    axis = lengths.index(max(lengths)) - len(lengths)
    step = ceil_div(result[axis], parts) if parts > 1 else 0

    def cut(x: Array, start: int, is_cut: bool) -> Array:
        key = (..., slice(start, start + step), *[slice(None)] * (-1 - axis))
        return x[key] if is_cut and x.ndim >= -axis and x.shape[axis] > 1 else x

    def multiply(x: Array, y: Array, out: Array) -> None:
        def part(start: int) -> None:
            np.matmul(cut(x, start, axis != -1), cut(y, start, axis != -2), cut(out, start, True))

        with threads.single_threaded_blas:
            if parts == 1:
                # As true arrays, these stay off the tape of a replay, which would not hold BLAS.
                np.matmul(np.asarray(x), np.asarray(y), out)
            else:
                chunks.share_out(part, range(0, result[axis], step), parts)

    return multiply


def _for_blas(x: Array, dtype: np.dtype[Any]) -> Array:
    """Copy an array with a zero stride, such as the gradient of a sum, so that BLAS can take it."""
    return x.astype(dtype, "C") if 0 in x.strides[-2:] else x.astype(dtype, copy=False)
