"""Matrix products on NumPy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gradten._backend.common import compute_dtype, numpy_dtype, require_addressable
from gradten._backend.cpu import buffers
from gradten._backend.cpu.quiet import quiet, silence
from gradten._backend.protocol import Array, ArrayType, Kernel

# `dot` costs half of `matmul` to call. It is used if no array has this many elements.
_DOT_LIMIT = 1 << 14


def matmul(a: ArrayType, b: ArrayType, result: ArrayType) -> Kernel:
    """See `Backend.matmul`."""
    dtype, wide = numpy_dtype(result.dtype), numpy_dtype(compute_dtype(result.dtype))
    require_addressable(result.shape, wide.itemsize)
    matrices = max(len(a.shape), len(b.shape)) == 2
    if matrices and dtype == wide and max(math.prod(x.shape) for x in (a, b, result)) < _DOT_LIMIT:
        return lambda a, b: silence().run(a.dot, b)
    left, shape = a.shape, result.shape
    if len(a.shape) > 2 >= len(b.shape):
        # One tall product is several times as fast as a batch of short ones against one matrix.
        left = math.prod(a.shape[:-1]), a.shape[-1]
        shape = left[0], *b.shape[1:]

    def kernel(a: Array, b: Array) -> Array:
        product = buffers.empty(shape, wide)
        np.matmul(_for_blas(a, wide).reshape(left), _for_blas(b, wide), product)
        return product.astype(dtype, copy=False).reshape(result.shape)

    return quiet(kernel)


def _for_blas(x: Array, dtype: np.dtype[Any]) -> Array:
    """Copy an array with a zero stride, such as the gradient of a sum, so that BLAS can take it."""
    return x.astype(dtype, "C") if 0 in x.strides[-2:] else x.astype(dtype, copy=False)
