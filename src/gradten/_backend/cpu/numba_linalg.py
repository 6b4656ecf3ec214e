"""Launching the compiled kernels for stacks of real matrices. `CpuLinalg` says what they give.

With `in_lanes`, a kernel takes a small matrix in each lane. Otherwise it takes one matrix at a
time, with a column in each lane.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from gradten._backend.common import ceil_div
from gradten._backend.cpu import buffers, compiler, pool
from gradten._backend.protocol import Array

_NAMES = {4: "float32", 8: "float64"}  # NumPy takes microseconds to give the name of a dtype.


@cache
def _launcher(name: str, dtype: str, in_lanes: bool) -> tuple[Callable[..., None], int]:
    """The function that runs a kernel, and the number of lanes."""
    lanes = compiler.load_module("lanes", dtype).LANES
    if in_lanes:
        return pool.launcher(getattr(compiler.load_module("small_matrices", dtype), name)), lanes
    kernels = compiler.load_module("substitution" if name == "solve" else "factorisations", dtype)
    copy_block = compiler.address(compiler.load_module("blocks", dtype).copy_block)
    return pool.launcher(getattr(kernels, name), copy_block=copy_block), lanes


def _run(name: str, in_lanes: bool, a: Array, result: Array, **fields: object) -> None:
    (run, lanes), (count, m, n) = _launcher(name, _NAMES[a.itemsize], in_lanes), a.shape
    if in_lanes:
        items, elements = ceil_div(count, lanes), 4 * lanes * m * n
    else:
        panels = ceil_div(result.shape[2], lanes) if name == "solve" else 1
        items, elements = count * panels, 2 * m * n if name == "solve" else m * n * (4 + n // 16)
    run(items=items, grain=pool.grain(elements), a=a, result=result, **fields)


def cholesky(a: Array, upper: bool, in_lanes: bool) -> Array:
    result = buffers.empty(a.shape, a.dtype)
    if in_lanes:
        _run("cholesky", True, a.mT if upper else a, result.mT if upper else result, second=None)
        return result
    _run("cholesky", False, a if upper else a.mT, result, second=None)
    return result if upper else result.mT


def lu(a: Array, in_lanes: bool) -> tuple[Array, Array]:
    result, pivots = buffers.empty(a.shape, a.dtype), np.empty((len(a), min(a.shape[1:])), np.int32)
    _run("lu", in_lanes, a, result, second=pivots)
    return result, pivots


def qr(a: Array, columns: int, in_lanes: bool) -> tuple[Array, ...]:
    count, m, n = a.shape
    r = buffers.empty((count, max(min(m, n), columns), n), a.dtype)
    q = buffers.empty((count, m, columns), a.dtype)
    _run("qr", in_lanes, a, r, second=q)
    return (r, q) if columns else (r,)


def solve_triangular(a: Array, b: Array, upper: bool, unit: bool, in_lanes: bool) -> Array:
    x = buffers.empty(b.shape, b.dtype)
    _run("solve", in_lanes, a, x, b=b, pivots=None, upper=upper, unit=unit, flipped=False)
    return x


def lu_solve(lu: Array, pivots: Array, b: Array, transposed: bool, in_lanes: bool) -> Array:
    """Unless `in_lanes` is set, `b` may be `None`, which stands for the identity."""
    x, pivots = (
        buffers.empty((lu if b is None else b).shape, lu.dtype),
        np.ascontiguousarray(pivots),
    )
    a = lu.mT if transposed else lu
    _run("solve", in_lanes, a, x, b=b, pivots=pivots, upper=False, unit=False, flipped=transposed)
    return x


def row_order(pivots: Array, rows: int) -> Array:
    order = np.empty((len(pivots), rows), np.int64)
    run = pool.launcher(compiler.load_module("substitution").order_rows, grain=pool.grain(8 * rows))
    run(items=len(pivots), pivots=np.ascontiguousarray(pivots), result=order)
    return order
