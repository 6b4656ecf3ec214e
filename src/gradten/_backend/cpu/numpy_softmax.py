"""Softmax and its logarithm on NumPy."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from gradten._backend.common import HALF_FLOATS, compute_dtype, numpy_dtype
from gradten._backend.cpu.numpy_pointwise import store
from gradten._backend.cpu.numpy_reduce import accurate_sum
from gradten._backend.cpu.quiet import quiet, silence, strict
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._backend.retention import retain

# Up to this many elements, and rows of this length, the time depends only on the number of calls.
_TINY, _SHORT_ROW = 1024, 32


def _one_row(x: ArrayType, log: bool) -> Kernel:
    """Softmax over all of `x`. `argmax` and `dot` cost a third of what a ufunc's `reduce` does."""
    ones = retain(np.ones(math.prod(x.shape), x.dtype))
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
    starts = retain(np.arange(rows) * size)
    row_of = retain(np.arange(rows).repeat(size).reshape(x.shape))
    ones = retain(np.ones((size, size), x.dtype))
    subtract, divide, exp, logarithm = np.subtract, np.divide, np.exp, np.log
    maxima = np.maximum.reduceat

    def kernel(x: Array, out: Array) -> Array:
        y = maxima(x.ravel(), starts)[row_of]
        subtract(x, y, y)
        if log:
            return subtract(y, logarithm(exp(y).dot(ones)), y if out is None else out)
        return divide(y, exp(y, y).dot(ones), y if out is None else out)

    return lambda x, out=None: silence().run(kernel, x, out)


def _without_shift(general: Kernel, x: ArrayType, log: bool) -> Kernel:
    """Softmax over the last axis, in half the calls, since the maximum is not subtracted first.

    That is as accurate, unless something overflows or underflows. Then `general` takes over.
    """
    ones = retain(np.ones((x.shape[-1],) * 2, x.dtype))
    divide, exp, logarithm = np.divide, np.exp, np.log

    def attempt(x: Array) -> Array:
        y = exp(x)
        divide(y, y.dot(ones), y)
        return logarithm(y, y) if log else y

    def kernel(x: Array, out: Array = None) -> Array:
        try:
            y = strict().run(attempt, x)
        except FloatingPointError:
            return general(x, out)
        return y if out is None else store(y, out)

    # Not every platform reports an underflow in `exp`, or an overflow in `dot`.
    limits = np.finfo(x.dtype)
    for edge in (math.log(limits.smallest_subnormal) + 2.5, math.log(limits.max) - 0.25):
        with suppress(FloatingPointError):
            strict().run(attempt, np.full(x.shape, edge, x.dtype))
            return general
    return kernel


def softmax(x: ArrayType, axis: int, log: bool) -> Kernel:
    """See `Backend.softmax`."""
    kernel = _with_shift(x, axis, log)
    few_rows = axis == len(x.shape) - 1 < 2 and math.prod(x.shape) <= _TINY
    if few_rows and x.dtype not in HALF_FLOATS and x.shape[-1] <= 2 * _SHORT_ROW:
        return _without_shift(kernel, x, log)
    return kernel


def _with_shift(x: ArrayType, axis: int, log: bool) -> Kernel:
    shape, count = x.shape, math.prod(x.shape)
    if 1 < count <= _TINY and x.dtype not in HALF_FLOATS:
        if shape[axis] == count:
            return _one_row(x, log)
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
