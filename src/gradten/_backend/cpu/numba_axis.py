"""Compiled operations along an axis, which see their operand as `[outer, size, inner]`."""

from __future__ import annotations

import math

import numpy as np

from gradten._backend.common import compute_dtype, numpy_dtype
from gradten._backend.cpu import buffers, compiler, numpy_reduce, pool
from gradten._backend.cpu.numpy_pointwise import store
from gradten._backend.cpu.numpy_reduce import accurate_sum
from gradten._backend.cpu.quiet import quiet
from gradten._backend.protocol import Array, ArrayType, Kernel

# As in `kernels/lanes.py`.
_VECTOR_BYTES = 128
# As in `kernels/scans.py`.
_SCAN_COLUMNS = 256
# How many elements one item of `fold_runs` adds up, along a row and down the columns.
_ROW_RUN, _COLUMN_RUN = 1024, 16
# NumPy finishes a sum once this few elements are left.
_REMAINDER = 1 << 12


def _softmax_header(name: str, x: ArrayType, axis: int, log: bool) -> bytes:
    compute = compute_dtype(x.dtype)
    shape = x.shape or (1,)
    outer, size, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    lanes = min(inner, _VECTOR_BYTES // numpy_dtype(compute).itemsize)
    kernel = compiler.address(compiler.part("softmax"), name, compute)
    lines = outer * -(-inner // lanes)
    return pool.header(kernel, lines, size * lanes) + pool.words(size, inner, log)


def softmax(x: ArrayType, axis: int, log: bool) -> Kernel:
    """See `Backend.softmax`. `x` is not empty."""
    head = _softmax_header("forward", x, axis, log)
    shape, dtype = x
    compute = compute_dtype(dtype)
    wide = numpy_dtype(compute)

    def kernel(x: Array, out: Array = None) -> Array:
        x = buffers.packed(x, compute)
        direct = out is not None and dtype == compute and out.flags.c_contiguous
        y = out if direct else buffers.empty(shape, wide)
        pool.run(head + pool.words(id(y), id(x)))
        if out is None:
            return buffers.packed(y, dtype)
        return out if direct else store(buffers.packed(y, dtype), out)

    return kernel


def softmax_backward(y: ArrayType, axis: int, log: bool) -> Kernel:
    """See `Backend.softmax_backward`. `y` is not empty."""
    head = _softmax_header("backward", y, axis, log)
    shape, dtype = y
    compute = compute_dtype(dtype)
    wide = numpy_dtype(compute)

    def kernel(gradient: Array, y: Array) -> Array:
        varies = any(gradient.strides)
        if varies:
            gradient = buffers.packed(gradient, compute)
        else:
            gradient = np.full(_VECTOR_BYTES // wide.itemsize, gradient.flat[0], wide)
        y, result = buffers.packed(y, compute), buffers.empty(shape, wide)
        pool.run(head + pool.words(id(result), id(y), id(gradient), varies))
        return buffers.packed(result, dtype)

    return kernel


def _folding(how: str, dtype: str, name: str = "fold_runs") -> int:
    return compiler.address(f"FOLD = {how!r}\n{compiler.part('folds')}", name, dtype)


def reduce(how: str, x: ArrayType, axes: tuple[int, ...], result: ArrayType) -> Kernel:
    """`Backend.reduce`, or with "squares" their sum, or with "amax" or "amin" that fold.

    `x` is not empty, there is an axis, and the result is a float.
    """
    compute = compute_dtype(result.dtype)
    wide = numpy_dtype(compute)
    extreme = how in ("amax", "amin")
    later = _folding(how if extreme else "sum", compute)
    earliest = _folding(how, compute) if how == "squares" else later
    divisor = np.array(math.prod(x.shape[axis] for axis in axes), wide)
    # Neighbouring axes are summed as one; `sizes` is the shape after the stages so far.
    stages: list[tuple[int, int, int]] = []
    sizes = list(x.shape)
    for first in (axis for axis in axes if axis - 1 not in axes):
        end = next(axis for axis in range(first, len(sizes) + 1) if axis not in axes)
        outer, size, inner = map(math.prod, (sizes[:first], sizes[first:end], sizes[end:]))
        stages.append((outer, size, inner))
        sizes[first:end] = [1] * (end - first)

    def level(fold: int, x: Array, outer: int, size: int, inner: int) -> Array:
        run = _ROW_RUN if inner == 1 else _COLUMN_RUN
        runs = -(-size // run)
        sums = buffers.empty((outer, runs, inner), wide)
        head = pool.header(fold, outer * runs, min(size, run) * inner)
        pool.run(head + pool.words(size, inner, run, id(sums), id(x)))
        return sums

    def kernel(x: Array) -> Array:
        total, fold = buffers.packed(x, compute), earliest
        for stage in stages:
            total, fold = level(fold, total, *stage), later
            while total.shape[1] > 1:
                small = total.size <= _REMAINDER and not extreme
                total = accurate_sum(total, 1) if small else level(fold, total, *total.shape)
        if how == "mean":
            np.divide(total, divisor, total)
        return buffers.packed(total, result.dtype).reshape(result.shape)

    return quiet(kernel)


def deviations(x: ArrayType, axes: tuple[int, ...]) -> Kernel:
    """`kernel(x, centre)` sums `x - centre`, and its square, over `axes`, which stay as 1.

    `x` is float32 or float64 and not empty. The two sums are stacked along a new first axis.
    """
    shape, dtype = x
    # The compiled pass takes the last run of neighbouring axes, and a plain sum takes the rest.
    start, end = max(axis for axis in axes if axis - 1 not in axes), axes[-1] + 1
    outer, size, inner = map(math.prod, (shape[:start], shape[start:end], shape[end:]))
    run = _ROW_RUN if inner == 1 else _COLUMN_RUN
    runs = -(-size // run)
    fold = _folding("sum", dtype, "fold_deviations")
    head = pool.header(fold, outer * runs, min(size, run) * inner) + pool.words(size, inner, run)
    centres_shape = (*shape[:start], *[1] * (end - start), *shape[end:])
    parts = ArrayType((2, *shape[:start], runs, *centres_shape[start + 1 :]), dtype)
    kept = ArrayType((2, *(1 if axis in axes else n for axis, n in enumerate(shape))), dtype)
    unfinished = tuple(axis + 1 for axis in axes if parts.shape[axis + 1] > 1)
    finishing = reduce if math.prod(parts.shape) > _REMAINDER else numpy_reduce.reduce
    finish = finishing("sum", parts, unfinished, kept) if unfinished else None
    allocate = buffers.allocator(parts.shape, numpy_dtype(dtype))

    def kernel(x: Array, centre: Array) -> Array:
        if centre.shape != centres_shape:
            centre = np.broadcast_to(centre, centres_shape)
        x, centre, sums = buffers.packed(x, dtype), buffers.packed(centre, dtype), allocate()
        totals, squares = sums[0], sums[1]
        pool.run(head + pool.words(id(totals), id(squares), id(x), id(centre)))
        return finish(sums) if finish else sums

    return kernel


def cumsum(x: ArrayType, axis: int, reverse: bool) -> Kernel:
    """See `OrderingBackend.scan`. `x` is a float, and not empty."""
    (shape, dtype), compute = x, compute_dtype(x.dtype)
    outer, size, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    address = compiler.address(compiler.part("scans"), "running_sums", compute)
    head = pool.header(
        address, outer * -(-inner // _SCAN_COLUMNS), size * min(inner, _SCAN_COLUMNS)
    )

    def kernel(x: Array) -> Array:
        x, sums = buffers.packed(x, compute), buffers.empty(shape, numpy_dtype(compute))
        pool.run(head + pool.words(size, inner, reverse, id(sums), id(x)))
        return buffers.packed(sums, dtype)

    return kernel
