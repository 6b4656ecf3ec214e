"""Launching the compiled kernels for stacks of small matrices. `CpuLinalg` says what they give."""

from __future__ import annotations

import numpy as np

from gradten._backend.common import ceil_div
from gradten._backend.cpu import buffers, compiler, pool
from gradten._backend.protocol import Array

_NAMES = {4: "float32", 8: "float64"}  # NumPy takes microseconds to give the name of a dtype.


def _run(name: str, a: Array, **fields: object) -> None:
    kernels = compiler.load_module("small_matrices", _NAMES[a.itemsize])
    items, grain = ceil_div(len(a), kernels.LANES), pool.grain(4 * kernels.LANES * a[0].size)
    pool.launcher(getattr(kernels, name), a=a, **fields)(items=items, grain=grain)


def cholesky(a: Array, upper: bool) -> Array:
    result = buffers.empty(a.shape, a.dtype)
    _run("cholesky", a.mT if upper else a, result=result.mT if upper else result, second=None)
    return result


def lu(a: Array) -> tuple[Array, Array]:
    result, pivots = buffers.empty(a.shape, a.dtype), np.empty((len(a), min(a.shape[1:])), np.int32)
    _run("lu", a, result=result, second=pivots)
    return result, pivots


def qr(a: Array, columns: int) -> tuple[Array, ...]:
    count, m, n = a.shape
    r = buffers.empty((count, max(min(m, n), columns), n), a.dtype)
    q = buffers.empty((count, m, columns), a.dtype)
    _run("qr", a, result=r, second=q)
    return (r, q) if columns else (r,)


def solve_triangular(a: Array, b: Array, upper: bool, unit: bool) -> Array:
    x = buffers.empty(b.shape, b.dtype)
    _run("solve", a, b=b, result=x, pivots=None, upper=upper, unit=unit, flipped=False)
    return x


def solve_narrow(a: Array, x: Array, upper: bool, unit: bool) -> Array:
    """Overwrite the row-major right-hand sides `x`. An upper triangle is a lower one, backwards."""
    kernel = compiler.load_module("substitution", _NAMES[a.itemsize]).substitute_rows
    run = pool.launcher(kernel, items=len(a), grain=pool.grain(a[0].size), unit=unit)
    run(a=a[:, ::-1, ::-1] if upper else a, x=x[:, ::-1] if upper else x)
    return x


def lu_solve(lu: Array, pivots: Array, b: Array, transposed: bool) -> Array:
    x, pivots = buffers.empty(b.shape, b.dtype), np.ascontiguousarray(pivots)
    a = lu.mT if transposed else lu
    _run("solve", a, b=b, result=x, pivots=pivots, upper=False, unit=False, flipped=transposed)
    return x
