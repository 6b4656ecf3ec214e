"""Launching the matrix products of `kernels/matmul.py`.

They run on the same threads as every other kernel. BLAS has threads of its own, which go on
spinning after a product, and take the cores from the kernel that follows it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from gradten._backend.common import (
    HALF_FLOATS,
    ceil_div,
    compute_dtype,
    numpy_dtype,
    require_addressable,
)
from gradten._backend.cpu import buffers, compiler, pool, threads
from gradten._backend.cpu.copying import copy_into
from gradten._backend.cpu.quiet import silence
from gradten._backend.protocol import Array, ArrayType, Kernel

# The size of a block of `b`, which stays in the second-level cache.
_DEPTH, _ROW_BYTES = 256, 1024
# The rows of a block of the result, which is added to several times and stays in the third level.
_ROWS = 1024
# With 16-bit floats, the float32 sums of a block must fit in the workspace.
_HALF_ROWS, _HALF_COLUMNS = 504, 256
# If `a` has no more rows than this, `b` is read where it lies, a few of its rows at a time.
_FEW_ROWS, _FEW_DEPTH = 6, 8
# Up to so many rows of `a`, a `b` of at least so many elements is not copied either.
_SOME_ROWS, _LARGE_WEIGHT, _STREAMED_DEPTH = 96, 1 << 16, 32
# Copies of the operands pay only if there are more sums than this, or shorter ones.
_MOST_LONG_SUMS, _LONG_DEPTH = 1 << 18, 128
_SHORTEST_SWEEP, _MOST_SWEEPS = 96, 16
# About how many multiplications make one task.
_TASK_PRODUCTS = 1 << 18


def block_functions(dtype: str) -> dict[str, int]:
    """The fields of a `BlockJob`."""
    blocks = compiler.load_module("blocks", dtype)
    return {name: compiler.address(getattr(blocks, name)) for name in ("multiply", "copy_block")}


@cache
def _dot_launcher(dtype: str) -> Callable[..., Callable[..., None]]:
    """`pool.launcher` for `dot_columns`, which needs neither function of a `BlockJob`."""
    kernel = compiler.load_module("matmul", dtype).dot_columns
    return partial(pool.launcher, kernel, multiply=0, copy_block=0)


@cache
def _block_launcher(dtype: str) -> Callable[..., Callable[..., None]]:
    """`pool.launcher` for the general kernel."""
    if dtype not in HALF_FLOATS:
        kernel = compiler.load_module("matmul", dtype).multiply_blocks
        return partial(pool.launcher, kernel, **block_functions(dtype))
    kernels = compiler.load_module("half_matmul", dtype)
    tiles = compiler.load_module("blocks", dtype if kernels.MULTIPLIES_PAIRS else "float32")
    return partial(
        pool.launcher,
        kernels.multiply_blocks,
        multiply=compiler.address(tiles.multiply),
        copy_block=compiler.address(compiler.load_module("blocks", "float32").copy_block),
        pack=compiler.address(kernels.pack),
    )


def part_size(size: int, parts: int, unit: int) -> int:
    """The least multiple of `unit` that covers `size` in so many parts."""
    return ceil_div(size, parts * unit) * unit


def _block_sizes(batch: int, m: int, n: int, k: int, dtype: str, team: int) -> tuple[int, int, int]:
    """The rows, columns and depth of a block. Only the depth has an effect on the result."""
    tiles = compiler.load_module("registers", dtype)
    panel = tiles.PANEL_COLUMNS
    if dtype in HALF_FLOATS:
        depth = part_size(k, ceil_div(k, 2 * _DEPTH if tiles.MULTIPLIES_PAIRS else _DEPTH), 32)
        tallest, widest = _HALF_ROWS if k > depth else _ROWS, _HALF_COLUMNS
    else:
        depth = _FEW_DEPTH if m <= _FEW_ROWS else part_size(k, ceil_div(k, _DEPTH), 16)
        tallest, widest = _ROWS, _ROW_BYTES * _DEPTH // max(depth, _DEPTH // 16) // tiles.ITEMSIZE
    down, across = ceil_div(m, tallest), ceil_div(n, widest)
    work = batch * max(m, 16) * n * k
    wanted = 1 if team == 1 else min(2 * team, work // _TASK_PRODUCTS)
    # Cut until the threads have equal shares. Each block copies its operands, and cutting the
    # longer side adds the least copying.
    while batch * down * across < wanted or (
        wanted > 1 and batch * down * across < 8 * team and batch * down * across % team
    ):
        if m // down > max(2 * n // across, 48) or (n <= across * panel and m // down > 12):
            down += 1
        elif n > across * panel:
            across += 1
        else:
            break
    return part_size(m, down, tiles.TILE_ROWS), part_size(n, across, panel), depth


def _sweep(m: int, n: int, k: int, dtype: str) -> Kernel:
    """Threads share out whole rows of `b`, since pieces of rows are read at half the speed."""
    length = part_size(k, min(_MOST_SWEEPS, k // _SHORTEST_SWEEP), 4)
    runs, sweep_rows = ceil_div(k, length), compiler.load_module("matmul", dtype).sweep_rows
    run = pool.launcher(sweep_rows, items=runs, grain=pool.grain(length * n), run_length=length)
    allocate = buffers.allocator((runs, m, n), numpy_dtype(compute_dtype(dtype)))

    def kernel(a: Array, b: Array, bias: Array, out: Array) -> Array:
        terms = allocate()
        run(terms=terms, a=a, b=b, bias=bias)
        if dtype in HALF_FLOATS:
            return copy_into(out, silence().run(np.add.reduce, terms, 0))
        return silence().run(np.add.reduce, terms, 0, None, out)

    return kernel


def _streaming(shape: tuple[int, ...], k: int, dtype: str, general: Kernel) -> Kernel:
    """`_product` by the kernels of `few_rows.py`, if the strides of `b` allow that."""
    *leading, m, n = shape
    batch, stored = math.prod(leading), numpy_dtype(dtype)
    itemsize, allocate = stored.itemsize, buffers.allocator(shape, stored)
    kernels = compiler.load_module("few_rows", dtype)
    lanes = kernels.REGISTER_LANES
    fits = (k + kernels.STRIP) * part_size(m, 1, lanes) * itemsize <= pool.WORKSPACE_BYTES
    launchers: dict[tuple[bool, int], Callable[..., None]] = {}

    def launcher(by_columns: bool, team: int) -> Callable[..., None]:
        # Each task may have to copy `a`, so the tasks are few.
        tasks = 1 if team == 1 else ceil_div(2 * team, batch)
        columns = part_size(n, tasks, lanes)
        run = launchers[by_columns, team] = pool.launcher(
            kernels.stream_columns if by_columns else kernels.stream_rows,
            items=batch * ceil_div(n, columns),
            grain=1,
            block_rows=m,
            block_columns=columns,
            block_depth=part_size(k, ceil_div(k, _DEPTH), 16) if by_columns else _STREAMED_DEPTH,
            multiply=0,
            copy_block=block_functions(dtype)["copy_block"],
        )
        return run

    def kernel(a: Array, b: Array, bias: Array) -> Array:
        by_columns = fits and b.strides[-2] == itemsize
        if not by_columns and (b.strides[-1] != itemsize or n % lanes):
            return general(a, b, bias)
        c, key = allocate(), (by_columns, threads.get_num_threads())
        (launchers.get(key) or launcher(*key))(c, a, b, bias)
        return c

    return kernel


def _long_sums(shape: tuple[int, ...], k: int, dtype: str, general: Kernel) -> Kernel:
    """`_product` without copies, if `a` is transposed and `b` is not, as in a weight's gradient."""
    *leading, m, n = shape
    batch, stored = math.prod(leading), numpy_dtype(dtype)
    itemsize, allocate = stored.itemsize, buffers.allocator(shape, stored)
    launchers: dict[int, Callable[..., None]] = {}

    def launcher(team: int) -> Callable[..., None]:
        kernels = compiler.load_module("few_rows", dtype)
        rows, columns, _ = _block_sizes(batch, m, n, k, dtype, team)
        rows = part_size(rows, 1, kernels.HEIGHT)
        run = launchers[team] = pool.launcher(
            kernels.stream_rows,
            items=batch * ceil_div(m, rows) * ceil_div(n, columns),
            grain=max(1, _TASK_PRODUCTS // (rows * columns * k)),
            block_rows=rows,
            block_columns=columns,
            block_depth=_LONG_DEPTH,
            multiply=0,
            copy_block=0,
        )
        return run

    def kernel(a: Array, b: Array, bias: Array) -> Array:
        if not a.strides[-2] == itemsize == b.strides[-1]:
            return general(a, b, bias)
        c, team = allocate(), threads.get_num_threads()
        (launchers.get(team) or launcher(team))(c, a, b, bias)
        return c

    return kernel


class _Launchers(dict[tuple[bool, int], Callable[..., None]]):
    """A product's launchers, by whether it goes by dot products and by the number of threads."""

    def __init__(self, batch: int, m: int, n: int, k: int, dtype: str) -> None:
        self._product = batch, m, n, k, dtype

    def __missing__(self, key: tuple[bool, int]) -> Callable[..., None]:
        (batch, m, n, k, dtype), (by_dots, team) = self._product, key
        rows, columns, depth = _block_sizes(batch, m, n, k, dtype, team)
        run = self[key] = (_dot_launcher if by_dots else _block_launcher)(dtype)(
            items=batch * ceil_div(m, rows) * ceil_div(n, columns),
            grain=max(1, _TASK_PRODUCTS // (max(min(rows, m), 16) * min(columns, n) * k)),
            block_rows=rows,
            block_columns=columns,
            block_depth=depth,
        )
        return run


def _product(shape: tuple[int, ...], k: int, dtype: str) -> Kernel:
    """`kernel(a, b, bias)` for matrices or batches of them in `dtype`; the bias may be `None`."""
    *leading, m, n = shape
    batch, stored = math.prod(leading), numpy_dtype(dtype)
    itemsize, allocate = stored.itemsize, buffers.allocator(shape, stored)

    launchers = _Launchers(batch, m, n, k, dtype)
    sweep: Kernel | None = None
    sweeps = m <= _FEW_ROWS and not leading and k >= _SHORTEST_SWEEP

    def kernel(a: Array, b: Array, bias: Array) -> Array:
        nonlocal sweep
        if sweeps and b.strides[1] == itemsize != b.strides[0]:
            sweep = sweep or _sweep(m, n, k, dtype)
            return sweep(a, b, bias, allocate())
        c = allocate()
        by_dots = m <= _FEW_ROWS and a.strides[-1] == itemsize == b.strides[-2]
        launchers[by_dots, threads.get_num_threads()](c=c, a=a, b=b, bias=bias)
        return c

    if m <= _FEW_ROWS or dtype in HALF_FLOATS:
        return kernel
    if m <= _SOME_ROWS and n * k >= _LARGE_WEIGHT and n >= 2 * m:
        return _streaming(shape, k, dtype, kernel)
    is_long = k >= max(2 * _LONG_DEPTH, m, n) and m * n <= _MOST_LONG_SUMS
    if is_long and n * itemsize % compiler.processor().register_bytes == 0:
        return _long_sums(shape, k, dtype, kernel)
    return kernel


def matmul(a: ArrayType, b: ArrayType, result: ArrayType) -> Kernel:
    """See `Backend.matmul`; `kernel(a, b, bias)` adds a bias to each row. Nothing is empty."""
    dtype, wide = compiler.stored_dtype(result.dtype), compute_dtype(result.dtype)
    require_addressable(result.shape, numpy_dtype(dtype).itemsize)
    k, narrow = a.shape[-1], dtype != result.dtype
    right = b.shape if len(b.shape) > 1 else (k, 1)
    # One tall product is faster than a batch of short ones against one matrix.
    left = a.shape if len(a.shape) > 1 and len(right) > 2 else (math.prod(a.shape[:-1]), k)
    batch, m, n = result.shape[: max(len(left), len(right)) - 2], left[-2], right[-1]
    # A single column is computed as a row, which has the same layout.
    swapped = n == 1 and m > 1
    product = _product((*batch, n, m) if swapped else (*batch, m, n), k, dtype)

    def kernel(a: Array, b: Array, bias: Array = None) -> Array:
        if narrow:
            a, b = buffers.copy(a, dtype), buffers.copy(b, dtype)
        a, b = a.reshape(left), b.reshape(right)
        if not swapped:
            c = product(a, b, None if bias is None else buffers.row_major(bias, wide))
        elif bias is None:
            c = product(b.mT, a.mT, None)
        else:
            c = product(b.mT, a.mT, buffers.row_major(bias.repeat(m), wide))
        return (buffers.copy(c, result.dtype) if narrow else c).reshape(result.shape)

    return kernel


def linear(x: ArrayType, transposed: ArrayType, result: ArrayType) -> Kernel:
    """See `FusedBackend.linear`. A few rows, as in decoding, go straight to their kernel."""
    product, (k, n), (shape, dtype) = matmul(x, transposed, result), transposed.shape, result
    m = math.prod(shape[:-1])
    if m > _FEW_ROWS or n == 1 or compiler.stored_dtype(dtype) != dtype:
        return lambda x, weight, bias=None: product(x, weight.T, bias)
    launchers, itemsize = _Launchers(1, m, n, k, dtype), numpy_dtype(dtype).itemsize
    allocate, wide = buffers.allocator((m, n), numpy_dtype(dtype)), compute_dtype(dtype)

    def kernel(x: Array, weight: Array, bias: Array = None) -> Array:
        a = x.reshape(m, k)
        if a.strides[1] != itemsize or weight.strides[1] != itemsize:
            return product(x, weight.T, bias)
        c, bias = allocate(), None if bias is None else buffers.row_major(bias, wide)
        launchers[True, threads.get_num_threads()](c, a, weight.T, bias)
        return c.reshape(shape)

    return kernel
