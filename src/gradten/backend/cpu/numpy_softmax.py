"""Softmax and its logarithm on NumPy."""

from __future__ import annotations

import math

import numpy as np

from gradten.backend.common import HALF_FLOATS, compute_dtype, numpy_dtype
from gradten.backend.cpu.numpy_pointwise import store
from gradten.backend.cpu.numpy_reduce import accurate_sum
from gradten.backend.cpu.quiet import quiet, silence
from gradten.backend.protocol import Array, ArrayType, Kernel

# Up to this many elements, and rows of this length, the cost is the number of NumPy calls.
_TINY, _SHORT_ROW = 1024, 32
# With squares that sum to less, `exp` and the ratio of any two of its values are normal floats.
# Only up to `_FEW` elements is that likely enough to be worth a test.
_MILD, _FEW = 40.0**2, 256


def _one_line(x: ArrayType, log: bool) -> Kernel:
    """Softmax over all of `x`. `argmax` and `dot` cost a third of what a ufunc's `reduce` does."""
    ones = np.ones(math.prod(x.shape), x.dtype)
    subtract, divide, exp, logarithm, asarray = np.subtract, np.divide, np.exp, np.log, np.asarray

    def kernel(x: Array, out: Array) -> Array:
        y = subtract(x, x.ravel()[x.argmax(), ...])
        if log:
            total = logarithm(exp(y).ravel().dot(ones))
            return subtract(y, asarray(total), y if out is None else out)
        return divide(y, asarray(exp(y, y).ravel().dot(ones)), y if out is None else out)

    return lambda x, out=None: silence().run(kernel, x, out)


def _short_rows(x: ArrayType, log: bool) -> Kernel:
    """Softmax over a matrix's rows, without `reduce` or broadcasting, which are slow to set up."""
    rows, size = x.shape
    starts = np.arange(rows) * size
    row_of = np.arange(rows).repeat(size).reshape(x.shape)
    ones = np.ones((size, size), x.dtype)
    subtract, divide, exp, logarithm = np.subtract, np.divide, np.exp, np.log
    maxima = np.maximum.reduceat

    def kernel(x: Array, out: Array) -> Array:
        y = maxima(x.ravel(), starts)[row_of]
        subtract(x, y, y)
        if log:
            return subtract(y, logarithm(exp(y).dot(ones)), y if out is None else out)
        return divide(y, exp(y, y).dot(ones), y if out is None else out)

    return lambda x, out=None: silence().run(kernel, x, out)


def _unshifted(general: Kernel, x: ArrayType, log: bool) -> Kernel:
    """Softmax over the last axis, in half the calls if the values are too mild to need a shift."""
    size = x.shape[-1]
    ones = np.ones((size, size), x.dtype)
    divide, exp, logarithm = np.divide, np.exp, np.log
    # Without its dispatch, and the one product that does not warn of an overflow.
    squares = getattr(np.vdot, "__wrapped__", np.vdot)

    def kernel(x: Array, out: Array = None) -> Array:
        if not squares(x, x) < _MILD:
            return general(x, out)
        y = exp(x, out)
        divide(y, y.dot(ones), y)
        return logarithm(y, y) if log else y

    return kernel


def softmax(x: ArrayType, axis: int, log: bool) -> Kernel:
    """See `Backend.softmax`."""
    kernel = _shifted(x, axis, log)
    rows = axis == len(x.shape) - 1 < 2 and math.prod(x.shape) <= _FEW
    if rows and x.dtype not in HALF_FLOATS and x.shape[-1] <= 2 * _SHORT_ROW:
        return _unshifted(kernel, x, log)
    return kernel


def _shifted(x: ArrayType, axis: int, log: bool) -> Kernel:
    shape, count = x.shape, math.prod(x.shape)
    if 1 < count <= _TINY and x.dtype not in HALF_FLOATS:
        if shape[axis] == count:
            return _one_line(x, log)
        if (len(shape), axis) == (2, 1) and shape[1] <= _SHORT_ROW:
            return _short_rows(x, log)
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
