"""Launching the kernels of `kernels/folds.py` and `kernels/scans.py`."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from types import FunctionType

import numpy as np

from gradten._backend.common import HALF_FLOATS, ceil_div, compute_dtype, numpy_dtype, split_shape
from gradten._backend.cpu import buffers, compiler, numpy_reduce, pool
from gradten._backend.cpu.memory_order import in_memory_order
from gradten._backend.protocol import Array, ArrayType, Kernel

# How many terms one item takes, along a row and down the columns: of a fold, and of `deviations`.
_LONG_ROW_RUN, _LONG_COLUMN_RUN = 2048, 128
_ROW_RUN, _COLUMN_RUN = 1024, 16
# NumPy finishes the sums of `deviations` once this few elements are left.
_REMAINDER = 1 << 12


def _fold_launcher(
    fold: FunctionType, outer: int, size: int, inner: int
) -> tuple[Callable[..., None], int]:
    """The launcher for `deviations`, and the number of runs that it leaves."""
    length = _ROW_RUN if inner == 1 else _COLUMN_RUN
    runs, grain = ceil_div(size, length), pool.grain(min(size, length) * inner)
    run = pool.launcher(
        fold, items=outer * runs, grain=grain, size=size, inner=inner, run_length=length
    )
    return run, runs


def reduce(how: str, x: ArrayType, axes: tuple[int, ...], result: ArrayType) -> Kernel:
    """`Backend.reduce`, where `how` may also be "amax", "amin", "prod", or "squares" for their sum.

    `x` is not empty, there is an axis, and the result is a float, or the int64 of a sum.
    """
    if how != "squares" and all(x.shape[axis] == 1 for axis in axes):
        return lambda x: buffers.copy(x, result.dtype).reshape(result.shape)
    return in_memory_order(partial(_reduce, how, result.dtype), x, axes, result)


def _reduce(how: str, dtype: str, x: ArrayType, axes: tuple[int, ...]) -> Kernel:
    compute = compute_dtype(dtype)
    # Each group of neighbouring axes is folded as one axis, in as many levels as that takes.
    shapes, sizes = [], list(x.shape)
    for start, end in _groups(axes):
        outer, size, inner = split_shape(sizes, start, end)
        sizes[start:end] = [1] * (end - start)
        shapes.append((outer, size, inner))
        while (size := ceil_div(size, _run_length(inner))) > 1:
            shapes.append((outer, size, inner))
    divisors = [1] * len(shapes)
    divisors[-1] = math.prod(x.shape[axis] for axis in axes) if how == "mean" else 1
    later = "sum" if how in ("mean", "squares") else how
    kinds = ["sum" if how == "mean" else how] + [later] * (len(shapes) - 1)
    # The first level reads 16-bit floats where they lie.
    is_half = x.dtype in HALF_FLOATS and compute == "float32"
    dtypes = [compiler.stored_dtype(x.dtype) if is_half else compute] + [compute] * (
        len(shapes) - 1
    )
    levels = [_level(*each) for each in zip(kinds, shapes, divisors, dtypes, strict=True)]
    converts = x.dtype != dtypes[0]

    def kernel(x: Array) -> Array:
        total = buffers.copy(x, compute) if converts else x
        for level in levels:
            total = level(total)
        return total if dtype == compute else buffers.copy(total, dtype)

    return kernel


@lru_cache(256)
def _groups(axes: tuple[int, ...]) -> list[tuple[int, int]]:
    """The start and the end of each group of neighbouring axes."""
    starts = [axis for axis in axes if axis - 1 not in axes]
    return list(zip(starts, [axis + 1 for axis in axes if axis + 1 not in axes], strict=True))


def _run_length(inner: int) -> int:
    return _LONG_ROW_RUN if inner == 1 else _LONG_COLUMN_RUN


def _level(how: str, shape: tuple[int, int, int], divisor: int, dtype: str) -> Kernel:
    """One level of a fold, for an array of any strides that can take this `shape`."""
    (outer, size, inner), folds = (
        shape,
        compiler.load_module("folds", "float64" if dtype == "int64" else dtype),
    )
    length, columns = _run_length(inner), min(inner, folds.STRIP_COLUMNS)
    runs, itemsize = ceil_div(size, length), numpy_dtype(dtype).itemsize
    run = pool.launcher(
        getattr(folds, "fold_integers" if dtype == "int64" else f"fold_{how}"),
        items=outer * runs * ceil_div(inner, columns),
        grain=pool.grain(min(size, length) * columns),
        size=size,
        inner=inner,
        run_length=length,
        divisor=divisor,
    )
    allocate = buffers.allocator((outer, runs, inner), numpy_dtype(compute_dtype(dtype)))
    dense = size * inner * itemsize, inner * itemsize

    def level(x: Array) -> Array:
        totals, strides = allocate(), dense
        if not x.flags.c_contiguous:
            with suppress(ValueError):
                x = x.reshape(shape, copy=False)
            if x.shape == shape and x.strides[2 if inner > 1 else 1] == itemsize:
                strides = x.strides[:2]
            else:
                x = buffers.copy(x, dtype)
        run(totals, x, *strides)
        return totals

    return level


def deviations(x: ArrayType, axes: tuple[int, ...]) -> Kernel:
    """`kernel(x, centre)` sums `x - centre`, and its square, over `axes`, which stay as 1.

    `x` is float32 or float64 and not empty. The two sums are stacked along a new first axis.
    """
    shape, dtype = x
    # The compiled pass takes the last group of neighbouring axes, and a plain sum the rest.
    start, end = max(axis for axis in axes if axis - 1 not in axes), axes[-1] + 1
    fold = compiler.load_module("folds", dtype).fold_deviations
    run, runs = _fold_launcher(fold, *split_shape(shape, start, end))
    centres_shape = (*shape[:start], *[1] * (end - start), *shape[end:])
    parts = ArrayType((2, *shape[:start], runs, *centres_shape[start + 1 :]), dtype)
    kept = ArrayType((2, *(1 if axis in axes else n for axis, n in enumerate(shape))), dtype)
    unfinished = tuple(axis + 1 for axis in axes if parts.shape[axis + 1] > 1)
    plan_sum = reduce if math.prod(parts.shape) > _REMAINDER else numpy_reduce.reduce
    finish = plan_sum("sum", parts, unfinished, kept) if unfinished else None
    allocate = buffers.allocator(parts.shape, numpy_dtype(dtype))

    def kernel(x: Array, centre: Array) -> Array:
        if centre.shape != centres_shape:
            centre = np.broadcast_to(centre, centres_shape)
        x, centre, sums = buffers.row_major(x, dtype), buffers.row_major(centre, dtype), allocate()
        run(result=sums[0], squares=sums[1], x=x, centres=centre)
        return finish(sums) if finish else sums

    return kernel


def scan(how: str, x: ArrayType, axis: int, reverse: bool, in_range: bool = False) -> Kernel:
    """See `OrderingBackend.scan`, or with `in_range`, `OrderingBackend.cumprod_in_range`.

    `x` is a float, and not empty.
    """
    shape, dtype = x
    outer, size, inner = split_shape(shape, axis, axis + 1)
    if how == "logcumsumexp" and inner == 1 < outer:
        # This kernel has no code for rows, so they become columns.
        columns = scan(how, ArrayType((size, outer), dtype), 0, reverse)
        return lambda x: buffers.copy(columns(x.reshape(outer, size).T).T, dtype).reshape(shape)
    compute = "float64" if how == "logcumsumexp" else compute_dtype(dtype)
    scans = compiler.load_module("scans", compute)
    if inner == 1 and how != "logcumsumexp":
        items, lines = ceil_div(outer, scans.ROWS_AT_ONCE), scans.ROWS_AT_ONCE
    else:
        lines = min(inner, scans.STRIP_COLUMNS)
        items = outer * ceil_div(inner, lines)
    sizes = {"outer": outer, "size": size, "inner": inner}
    run = pool.launcher(getattr(scans, how), items=items, grain=pool.grain(size * lines), **sizes)
    allocate = buffers.allocator(shape, numpy_dtype(compute))

    def kernel(x: Array) -> Array:
        totals, strayed = allocate(), np.zeros(1, np.int64)
        run(reverse=reverse, result=totals, x=buffers.row_major(x, compute), strayed=strayed)
        return None if in_range and strayed[0] else buffers.row_major(totals, dtype)

    return kernel
