"""Launching the kernels of `kernels/softmax.py`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gradten._backend.common import ceil_div, compute_dtype, numpy_dtype, split_shape
from gradten._backend.cpu import buffers, compiler, pool
from gradten._backend.cpu.numpy_pointwise import store
from gradten._backend.protocol import Array, ArrayType, Kernel


def _softmax_launcher(name: str, x: ArrayType, axis: int, log: bool) -> Callable[..., None]:
    kernels = compiler.load_module("softmax", compute_dtype(x.dtype))
    outer, size, inner = split_shape(x.shape, axis, axis + 1)
    columns = min(inner, kernels.LANES)
    lines, grain = outer * ceil_div(inner, columns), pool.grain(size * columns)
    kernel = getattr(kernels, name)
    return pool.launcher(kernel, items=lines, grain=grain, size=size, inner=inner, log=log)


def softmax(x: ArrayType, axis: int, log: bool) -> Kernel:
    """See `Backend.softmax`. `x` is not empty."""
    run = _softmax_launcher("forward", x, axis, log)
    shape, dtype = x
    compute = compute_dtype(dtype)
    wide = numpy_dtype(compute)

    def kernel(x: Array, out: Array = None) -> Array:
        x = buffers.row_major(x, compute)
        direct = out is not None and dtype == compute and out.flags.c_contiguous
        y = out if direct else buffers.empty(shape, wide)
        run(result=y, x=x)
        if out is None:
            return buffers.row_major(y, dtype)
        return out if direct else store(buffers.row_major(y, dtype), out)

    return kernel


def softmax_backward(y: ArrayType, axis: int, log: bool) -> Kernel:
    """See `Backend.softmax_backward`. `y` is not empty."""
    run = _softmax_launcher("backward", y, axis, log)
    shape, dtype = y
    compute = compute_dtype(dtype)
    wide, lanes = numpy_dtype(compute), compiler.load_module("lanes", compute).LANES

    def kernel(gradient: Array, y: Array) -> Array:
        varies = any(gradient.strides)
        if varies:
            gradient = buffers.row_major(gradient, compute)
        else:
            gradient = np.full(lanes, gradient.flat[0], wide)
        y, result = buffers.row_major(y, compute), buffers.empty(shape, wide)
        run(result=result, y=y, gradient=gradient, varies=varies)
        return buffers.row_major(result, dtype)

    return kernel
