"""Softmax and its logarithm on NumPy."""

from __future__ import annotations

import numpy as np

from gradten.backend.common import compute_dtype, numpy_dtype
from gradten.backend.cpu.numpy_pointwise import store
from gradten.backend.cpu.numpy_reduce import accurate_sum
from gradten.backend.cpu.quiet import quiet
from gradten.backend.protocol import Array, ArrayType, Kernel


def softmax(x: ArrayType, axis: int, log: bool) -> Kernel:
    """See `Backend.softmax`."""
    shape = x.shape
    dtype, wide = numpy_dtype(x.dtype), numpy_dtype(compute_dtype(x.dtype))

    def kernel(x: Array, out: Array = None) -> Array:
        x = x.astype(wide, copy=False).reshape(shape or 1)
        y = x - np.maximum.reduce(x, axis, keepdims=True, initial=-np.inf)
        if log:
            y -= np.log(accurate_sum(np.exp(y), axis))
        else:
            y /= accurate_sum(np.exp(y, y), axis)
        y = y.reshape(shape)
        return y.astype(dtype, copy=False) if out is None else store(y, out)

    return quiet(kernel)


def softmax_backward(y: ArrayType, axis: int, log: bool) -> Kernel:
    """See `Backend.softmax_backward`."""
    shape = y.shape
    dtype, wide = numpy_dtype(y.dtype), numpy_dtype(compute_dtype(y.dtype))

    def kernel(gradient: Array, y: Array) -> Array:
        gradient = gradient.astype(wide, copy=False).reshape(shape or 1)
        y = y.astype(wide, copy=False).reshape(shape or 1)
        if log:
            result = gradient - np.exp(y) * accurate_sum(gradient, axis)
        else:
            result = (gradient - accurate_sum(gradient * y, axis)) * y
        return result.astype(dtype, copy=False).reshape(shape)

    return quiet(kernel)
