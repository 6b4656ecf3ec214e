"""Launching the kernels of `kernels/keys.py` and `kernels/radix.py`. No array is empty."""

from __future__ import annotations

import math
from collections.abc import Callable
from types import ModuleType

import numpy as np

from gradten._backend.common import FLOATS, ceil_div, compute_dtype, numpy_dtype, split_shape
from gradten._backend.cpu import buffers, compiler, pool
from gradten._backend.protocol import Array, ArrayType, Kernel

MOST_TOP = 128
"""The most ranks that `top` finds."""

_INT64 = np.dtype(np.int64)


def _wide(dtype: str) -> str:
    """The dtype of 4 or 8 bytes in which the kernels read elements."""
    return compute_dtype(dtype) if dtype in FLOATS or dtype == "int64" else "int32"


def _module(dtype: str) -> ModuleType:
    return compiler.load_module("keys", f"float{_wide(dtype)[-2:]}")


def _launcher(
    name: str, dtype: str, flip: bool, nan_is_highest: bool, **fields: object
) -> Callable[..., None]:
    kernels = _module(dtype)
    return pool.launcher(
        getattr(kernels, name),
        floats=dtype in FLOATS,
        flip=-flip,
        nan_key=kernels.HIGHEST if nan_is_highest else kernels.LOWEST,
        **fields,
    )


def keys(x: ArrayType, descending: bool) -> Kernel:
    """`kernel(x)` gives row-major int32s or int64s that ascend in the order of a sort."""
    wide, count = _wide(x.dtype), math.prod(x.shape)
    fields = {"items": count, "grain": pool.grain(1), "size": 1}
    run = _launcher("make_keys", x.dtype, descending, not descending, **fields)
    allocate = buffers.allocator(x.shape, numpy_dtype(f"int{wide[-2:]}"))

    def kernel(array: Array) -> Array:
        out = allocate()
        run(result=out, x=buffers.row_major(array, wide))
        return out

    return kernel


def _by_rows(x: ArrayType, rank: int) -> dict[str, int]:
    size = x.shape[-1]
    return {"items": math.prod(x.shape[:-1]), "grain": pool.grain(size), "size": size, "rank": rank}


def top(x: ArrayType, descending: bool, count: int) -> Kernel:
    """`kernel(x)` is the first `count` of the indices that sort the last axis."""
    run = _launcher("find_top", x.dtype, not descending, descending, **_by_rows(x, count))
    allocate, wide = buffers.allocator((*x.shape[:-1], count), _INT64), _wide(x.dtype)

    def kernel(array: Array) -> Array:
        out = allocate()
        run(result=out, x=buffers.row_major(array, wide))
        return out

    return kernel


def ranked(x: ArrayType, descending: bool, rank: int) -> Kernel:
    """`kernel(x)` is `rank : rank + 1` of the indices that sort the last axis."""
    run = _launcher("locate", x.dtype, descending, not descending, **_by_rows(x, rank))
    allocate, wide = buffers.allocator((*x.shape[:-1], 1), _INT64), _wide(x.dtype)
    make_keys = keys(x, descending)

    def kernel(array: Array) -> Array:
        array, out = buffers.row_major(array, wide), allocate()
        partitioned = make_keys(array)
        partitioned.partition(rank)
        run(result=out, x=array, partitioned=partitioned)
        return out

    return kernel


def sort_in_place(numbers: Array, ignored_bits: int) -> None:
    """A stable sort of a row-major array of int64s along its last axis, by their higher bits."""
    size = numbers.shape[-1]
    digit_bits = max(8, min(size.bit_length() - 2, 11))
    spare = buffers.empty(numbers.shape, _INT64)
    run = pool.launcher(compiler.load_module("radix").sort_rows)
    run(numbers.size // size, pool.grain(8 * size), size, ignored_bits, digit_bits, numbers, spare)


def track(x: ArrayType, axis: int, largest: bool, running: bool) -> Kernel:
    """`OrderingBackend.pick` with the axis kept, or if `running`, `OrderingBackend.leaders`.

    The positions along the axis must fit in an int32.
    """
    outer, size, inner = split_shape(x.shape, axis, axis + 1)
    columns = min(inner, _module(x.dtype).STRIP_COLUMNS)
    fields = {"items": outer * ceil_div(inner, columns), "grain": pool.grain(size * columns)}
    run = _launcher("track", x.dtype, not largest, True, size=size, inner=inner, **fields)
    shape = x.shape if running else (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    allocate, wide = buffers.allocator(shape, _INT64), _wide(x.dtype)

    def kernel(array: Array) -> Array:
        out = allocate()
        run(result=out, x=buffers.row_major(array, wide), running=running)
        return out

    return kernel


def search(rows: ArrayType, values: ArrayType, right: bool) -> Kernel:
    """See `OrderingBackend.searchsorted`. The two have one dtype, and NaN is the largest value."""
    count, length = math.prod(rows.shape[:-1]), rows.shape[-1]
    size = math.prod(values.shape) // count
    piece = min(size, _module(rows.dtype).SEARCHES_AT_ONCE)
    fields = {
        "items": count * ceil_div(size, piece),
        "grain": pool.grain(piece * length.bit_length()),
    }
    run = _launcher("search", rows.dtype, False, True, size=size, length=length, **fields)
    make_keys, wide = keys(rows, False), _wide(rows.dtype)
    allocate = buffers.allocator(values.shape, _INT64)

    def kernel(table: Array, array: Array) -> Array:
        out = allocate()
        run(result=out, x=buffers.row_major(array, wide), right=right, table=make_keys(table))
        return out

    return kernel
