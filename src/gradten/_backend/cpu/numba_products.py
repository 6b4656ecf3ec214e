"""Compiled matrix products.

They run on the same threads as every other kernel. BLAS has threads of its own, which go on
spinning after a product, and take the cores from the kernel that follows it.
"""

from __future__ import annotations

import math
import struct
from functools import cache, partial

import numpy as np

from gradten._backend.common import compute_dtype, numpy_dtype, require_addressable
from gradten._backend.cpu import buffers, compiler, pool, threads
from gradten._backend.cpu.quiet import silence
from gradten._backend.protocol import Array, ArrayType, Kernel

# A block of the right operand, which stays in the second-level cache.
_DEPTH, _ROW_BYTES = 256, 1024
# A block of the result, which is added to several times, stays in the third-level cache.
_ROWS = 1024
# Up to this many rows, the right operand is read where it lies, a few of its rows at a time.
_FEW_ROWS, _FEW_DEPTH = 6, 8
_SHORTEST_SWEEP, _MOST_SWEEPS = 96, 16
_TASK_PRODUCTS = 1 << 18


def block_functions(dtype: str) -> list[int]:
    """The addresses of the functions in `kernels/blocks.py`, as arguments of a job."""
    source = compiler.part("blocks")
    return [compiler.address(source, name, dtype) for name in ("multiply", "copy_block")]


def evenly(size: int, parts: int, unit: int) -> int:
    """The least multiple of `unit` that covers `size` in so many parts."""
    return -(-size // (parts * unit)) * unit


def _block(batch: int, m: int, n: int, k: int, itemsize: int, team: int) -> tuple[int, int, int]:
    """The rows, columns and depth of a block. Only the depth has an effect on the result."""
    panel = compiler.processor().panel_bytes // itemsize
    depth = _FEW_DEPTH if m <= _FEW_ROWS else evenly(k, -(-k // _DEPTH), 16)
    widest = _ROW_BYTES * _DEPTH // max(depth, _DEPTH // 16) // itemsize
    down, across = -(-m // _ROWS), -(-n // widest)
    work = batch * max(m, 16) * n * k
    wanted = 1 if team == 1 else min(2 * team, work // _TASK_PRODUCTS)
    # Until the threads have equal shares, cut the longer side: each block copies its operands.
    while batch * down * across < wanted or (
        wanted > 1 and batch * down * across < 8 * team and batch * down * across % team
    ):
        if m // down > max(2 * n // across, 48) or (n <= across * panel and m // down > 12):
            down += 1
        elif n > across * panel:
            across += 1
        else:
            break
    return evenly(m, down, 6), evenly(n, across, panel), depth


def _sweep(m: int, n: int, k: int, dtype: str) -> Kernel:
    """Threads share out the rows of `b`, since pieces of rows are read at half the speed."""
    run = evenly(k, min(_MOST_SWEEPS, k // _SHORTEST_SWEEP), 4)
    runs, address = -(-k // run), compiler.address(compiler.part("products"), "sweep", dtype)
    head = pool.header(address, runs, run * n) + pool.words(run)
    allocate = buffers.allocator((runs, m, n), numpy_dtype(dtype))

    def kernel(a: Array, b: Array, bias: Array, out: Array) -> Array:
        terms = allocate()
        pool.run(head + pool.words(id(terms), id(a), id(b), 0 if bias is None else id(bias)))
        return silence().run(np.add.reduce, terms, 0, None, out)

    return kernel


def _product(shape: tuple[int, ...], k: int, dtype: str) -> Kernel:
    """`kernel(a, b, bias)` for matrices or batches of them in `dtype`; the bias may be `None`."""
    *leading, m, n = shape
    batch, wide = math.prod(leading), numpy_dtype(dtype)
    item, allocate, pack = wide.itemsize, buffers.allocator(shape, wide), struct.Struct("4q").pack

    @cache
    def head(by_dots: bool, team: int) -> bytes:
        rows, columns, depth = _block(batch, m, n, k, item, team)
        address = compiler.address(
            compiler.part("products"), "dots" if by_dots else "product", dtype
        )
        items = batch * -(-m // rows) * -(-n // columns)
        grain = max(1, _TASK_PRODUCTS // (max(min(rows, m), 16) * min(columns, n) * k))
        functions = [0, 0] if by_dots else block_functions(dtype)
        return pool.words(address, items, grain, *functions, rows, columns, depth)

    sweep = cache(partial(_sweep, m, n, k, dtype))
    sweeps = m <= _FEW_ROWS and not leading and k >= _SHORTEST_SWEEP

    def kernel(a: Array, b: Array, bias: Array) -> Array:
        if sweeps and b.strides[1] == item != b.strides[0]:
            return sweep()(a, b, bias, allocate())
        c = allocate()
        by_dots = m <= _FEW_ROWS and a.strides[-1] == item == b.strides[-2]
        job = pack(id(c), id(a), id(b), 0 if bias is None else id(bias))
        pool.run(head(by_dots, threads.get_num_threads()) + job)
        return c

    return kernel


def matmul(a: ArrayType, b: ArrayType, result: ArrayType) -> Kernel:
    """See `Backend.matmul`; `kernel(a, b, bias)` adds a bias to each row. Nothing is empty."""
    dtype = compute_dtype(result.dtype)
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
            a, b = buffers.converted(a, dtype), buffers.converted(b, dtype)
        a, b = a.reshape(left), b.reshape(right)
        if not swapped:
            c = product(a, b, None if bias is None else buffers.packed(bias, dtype))
        elif bias is None:
            c = product(b.mT, a.mT, None)
        else:
            c = product(b.mT, a.mT, buffers.packed(bias.repeat(m), dtype))
        return (buffers.converted(c, result.dtype) if narrow else c).reshape(result.shape)

    return kernel
