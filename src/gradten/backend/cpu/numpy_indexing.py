"""Lookups by index, and their adjoints, on NumPy."""

from __future__ import annotations

import math

import numpy as np

from gradten.backend.common import compute_dtype, numpy_dtype, require_in_range
from gradten.backend.cpu.quiet import quiet
from gradten.backend.protocol import Array, ArrayType, Kernel


def embedding(weight: ArrayType, indices: ArrayType) -> Kernel:
    """See `Backend.embedding`."""
    rows = weight.shape[0]

    def kernel(weight: Array, indices: Array) -> Array:
        require_in_range(indices, rows)
        return weight.take(indices, 0)

    return kernel


def embedding_backward(
    weight: ArrayType, indices: ArrayType, padding_idx: int | None, scale_by_freq: bool
) -> Kernel:
    """See `Backend.embedding_backward`."""
    rows, width = weight.shape
    dtype, wide = numpy_dtype(weight.dtype), numpy_dtype(compute_dtype(weight.dtype))
    columns = np.arange(width)

    def kernel(gradient: Array, indices: Array) -> Array:
        lookups = indices.astype(np.intp, copy=False).reshape(-1)
        table = np.zeros((rows, width), wide)
        # `add.at` is five times as fast on flat arrays.
        targets = (lookups[:, None] * width + columns).reshape(-1)
        np.add.at(table.reshape(-1), targets, gradient.astype(wide, copy=False).reshape(-1))
        if scale_by_freq:
            used, counts = np.unique(lookups, return_counts=True)
            table[used] /= counts.astype(wide)[:, None]
        if padding_idx is not None:
            table[padding_idx] = 0
        return table.astype(dtype, copy=False)

    return quiet(kernel)


def gather(x: ArrayType, index: ArrayType, axis: int) -> Kernel:
    """See `Backend.gather`."""
    size = x.shape[axis]

    def kernel(x: Array, index: Array) -> Array:
        require_in_range(index, size)
        return np.take_along_axis(x, index, axis)

    return kernel


def scatter_add(result: ArrayType, index: ArrayType, axis: int) -> Kernel:
    """See `Backend.scatter_add`."""
    dtype, wide = numpy_dtype(result.dtype), numpy_dtype(compute_dtype(result.dtype))
    outer, inner = math.prod(result.shape[:axis]), math.prod(result.shape[axis + 1 :])
    size, picked = result.shape[axis], index.shape[axis]

    def kernel(source: Array, index: Array) -> Array:
        lines = index.reshape(outer, picked, inner) + np.arange(outer)[:, None, None] * size
        targets = (lines * inner + np.arange(inner)).reshape(-1)
        total = np.zeros(result.shape, wide)
        np.add.at(total.reshape(-1), targets, source.astype(wide, copy=False).reshape(-1))
        return total.astype(dtype, copy=False)

    return quiet(kernel)
