"""Launching the kernels of `kernels/channel_norms.py`. See `FusedBackend.normalize_groups`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gradten._backend.common import numpy_dtype
from gradten._backend.cpu import buffers, compiler, pool
from gradten._backend.cpu.quiet import quiet
from gradten._backend.fused import GroupNormalization
from gradten._backend.protocol import Array, Kernel

SHORTEST_ROW = 8
"""Shorter rows leave most lanes idle, and pointwise kernels along the channels are faster."""


def _launcher(name: str, sizes: GroupNormalization, **fixed: float) -> Callable[..., None]:
    (batch, channels, size), dtype = sizes.rows, sizes.x.dtype
    rows = batch * channels // sizes.all_groups
    return pool.launcher(
        getattr(compiler.load_module("channel_norms", dtype), name),
        items=sizes.all_groups,
        grain=pool.grain(rows * size),
        size=size,
        channels=channels,
        rows=rows,
        row_step=1 if sizes.groups else channels,
        group_step=rows if sizes.groups else 1,
        **fixed,
    )


def _packed(dtype: str, *arrays: Array) -> list[Array]:
    return [None if array is None else buffers.row_major(array, dtype) for array in arrays]


def normalize(sizes: GroupNormalization) -> Kernel:
    (shape, dtype), run = sizes.x, _launcher("normalize", sizes, eps=sizes.eps)
    allocate, table = buffers.allocator(shape, numpy_dtype(dtype)), (4, sizes.all_groups)

    def kernel(*arrays: Array) -> Array:
        x, weight, bias = _packed(dtype, *arrays)
        y, statistics = allocate(), np.empty(table, dtype)
        run(result=y, x=x, weight=weight, bias=bias, statistics=statistics)
        return y, statistics

    return kernel


def normalize_backward(sizes: GroupNormalization) -> Kernel:
    (shape, dtype), run = sizes.x, _launcher("normalize_backward", sizes)
    allocate = buffers.allocator(shape, numpy_dtype(dtype))

    def kernel(*arrays: Array) -> Array:
        gradient, x, weight, statistics = _packed(dtype, *arrays)
        out, sums = allocate(), np.empty((2, *shape[:2]), dtype)
        run(result=out, x=x, weight=weight, statistics=statistics, gradient=gradient, sums=sums)
        return out, *np.add.reduce(sums, 1, np.float64).astype(dtype)

    return quiet(kernel)
