"""Launching the kernels of `kernels/distances.py`. See `FusedBackend.distances`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from gradten._backend.common import ceil_div
from gradten._backend.cpu import buffers, compiler, distances, pool
from gradten._backend.protocol import Array


@cache
def _launcher(name: str, dtype: str) -> Callable[..., None]:
    return pool.launcher(getattr(compiler.load_module("distances", dtype), name))


def _run(name: str, result: Array, a: Array, partners: int, *others: Array) -> Array:
    """Run a kernel in which each row of `a` meets so many `partners`."""
    (batch, n, width), dtype = a.shape, a.dtype.name
    rows = compiler.load_module("distances", dtype).ROWS_AT_ONCE
    items, grain = batch * ceil_div(n, rows), pool.grain(rows * partners * width // 16)
    _launcher(name, dtype)(items, grain, result, a, *others)
    return result


def _stacked(x: Array, batch: tuple[int, ...]) -> Array:
    """A row-major `[batch, rows, width]`."""
    whole = x if x.shape[:-2] == batch else np.broadcast_to(x, (*batch, *x.shape[-2:]))
    return buffers.row_major(whole, x.dtype.name).reshape(-1, *x.shape[-2:])


def forward(a: Array, b: Array) -> Array:
    batch, (n, width), m = (
        np.broadcast_shapes(a.shape[:-2], b.shape[:-2]),
        a.shape[-2:],
        b.shape[-2],
    )
    lanes, count = compiler.load_module("lanes", a.dtype.name).LANES, math.prod(batch)
    if m < min(n, lanes):
        return buffers.row_major(forward(b, a).mT, a.dtype.name)
    panels = buffers.empty((count, ceil_div(m, lanes), width, lanes), a.dtype)
    whole, rows = m // lanes, _stacked(b, batch)
    panels[:, :whole] = rows[:, : whole * lanes].reshape(count, whole, lanes, width).mT
    if m % lanes:
        panels[:, whole] = 0
        panels[:, whole, :, : m % lanes] = rows[:, whole * lanes :].mT
    result = buffers.empty((count, n, m), a.dtype)
    result = _run("distances", result, _stacked(a, batch), m, panels).reshape(*batch, n, m)
    # Below this distance, squares that underflowed may have been a part of the sum that matters.
    least = math.sqrt(float(np.finfo(a.dtype).smallest_normal) * width)
    if not result.item(result.argmax()) < math.inf:
        distances.mend(result, a, b, ~((result >= least) & (result < math.inf)))
    elif result.item(result.argmin()) < least:
        distances.mend(result, a, b, result < least)
    return result


def backward(gradient: Array, a: Array, b: Array, result: Array) -> tuple[Array, Array]:
    *batch, n, m = result.shape
    weights = np.divide(gradient, result, buffers.empty(result.shape, a.dtype))
    nearest, farthest = result.item(result.argmin()), result.item(result.argmax())
    if not nearest > 0:
        weights[result == 0] = 0
    left, right = _stacked(a, tuple(batch)), _stacked(b, tuple(batch))
    weights = weights.reshape(-1, n, m)
    of_a = _run("weighted_gaps", buffers.empty(left.shape, a.dtype), left, m, right, weights)
    of_b = _run("weighted_gaps", buffers.empty(right.shape, a.dtype), right, n, left, weights.mT)
    # The weight of a very near pair may have overflowed, and that of a very far one underflowed.
    if not (farthest < math.sqrt(np.finfo(a.dtype).max) and np.isfinite(of_a).all()):
        return distances.distances_backward(gradient, a, b, result)
    return of_a.reshape(*batch, n, -1), of_b.reshape(*batch, m, -1)
