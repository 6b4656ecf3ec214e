"""Sums and means on NumPy."""

from __future__ import annotations

import math

import numpy as np

from gradten._backend.common import INEXACT, compute_dtype, numpy_dtype
from gradten._backend.cpu.quiet import quiet, silence
from gradten._backend.protocol import Array, ArrayType, Kernel, Reduction

# The longest run that is added up in order. NumPy's own pairwise sum has leaves of this size.
_RUN = 128
_add_reduce: Kernel = np.add.reduce


def accurate_sum(x: Array, axis: int) -> Array:
    """Sum floats over `axis`, which is kept.

    NumPy sums pairwise only along the axis that is innermost in memory; along any other, a float32
    sum of ones stalls at 2**24. So such an axis is summed as a tree of short runs.
    """
    size = x.shape[axis]
    if size <= _RUN or (x.flags.c_contiguous and x.strides[axis] == x.itemsize):
        return _add_reduce(x, axis, None, None, True)
    run = _RUN // 2
    before = (slice(None),) * axis
    whole = size - size % run
    runs = x[(*before, slice(whole))].reshape(
        *x.shape[:axis], size // run, run, *x.shape[axis + 1 :]
    )
    total = accurate_sum(_add_reduce(runs, axis + 1), axis)
    if whole < size:
        total += _add_reduce(x[(*before, slice(whole, None))], axis, None, None, True)
    return total


def reduce(how: Reduction, x: ArrayType, axes: tuple[int, ...], result: ArrayType) -> Kernel:
    """See `Backend.reduce`."""
    count = math.prod(x.shape[axis] for axis in axes)
    dtype, wide = numpy_dtype(result.dtype), numpy_dtype(compute_dtype(result.dtype))
    divisor = np.array(count, wide) if how == "mean" else None
    at_once = count <= _RUN or result.dtype not in INEXACT
    trailing = axes == tuple(range(len(x.shape) - len(axes), len(x.shape)))

    if how == "sum" and x.dtype == "bool" and len(axes) == len(x.shape) and count > _RUN:
        return lambda x: np.array(np.count_nonzero(x), dtype).reshape(result.shape)
    # NumPy adds a vector pairwise at any stride.
    pairwise = len(x.shape) == 1 and x.dtype == result.dtype
    if (at_once or pairwise) and how == "sum" and x.shape and dtype == wide:
        keep = len(result.shape) == len(x.shape)
        return lambda x: np.asarray(silence().run(_add_reduce, x, axes, wide, None, keep))

    def kernel(x: Array) -> Array:
        x = x.astype(wide, copy=False) if result.dtype in INEXACT else x
        if at_once or (trailing and x.flags.c_contiguous):
            total = _add_reduce(x if x.ndim else x[None], axes, wide, None, True)
        else:
            total = x
            for axis in axes:
                total = accurate_sum(total, axis)
        if divisor is not None:
            np.divide(total, divisor, total)
        return total.astype(dtype, copy=False).reshape(result.shape)

    return quiet(kernel)
