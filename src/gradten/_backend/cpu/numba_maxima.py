"""Launching the kernel of `kernels/maxima.py`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from gradten._backend.common import numpy_dtype
from gradten._backend.cpu import buffers, compiler, pool
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._backend.retention import constant
from gradten._backend.windows import Track, Tracks


def _bounds(dim: tuple[int, ...]) -> Array:
    """The kernel's table, for a track or for the size and the windows of an adaptive pooling."""
    if not isinstance(dim, Track):
        size, windows = dim
        edges = np.arange(windows + 1, dtype=np.int64) * size
        return np.stack([edges[:-1] // windows, -(-edges[1:] // windows)], 1)
    starts = np.arange(dim.windows, dtype=np.int64) * dim.stride - dim.padding
    first = np.where(starts < 0, starts % dim.dilation, starts)
    end = np.minimum(starts + dim.span, dim.size)
    # A window that sees only padding is an empty range at a valid place.
    return np.stack([first, end], 1) * (first < end)[:, None]


def _launcher(images: ArrayType, dims: Sequence[tuple[int, ...]]) -> Callable[..., None]:
    (shape, dtype), dims = images, [(1, 1), *dims][-3:]
    kernels, volumes = compiler.load_module("maxima", dtype), (-1, *(dim[0] for dim in dims))
    tables = [constant(partial(_bounds, dim), 16 * dim[-1]) for dim in dims]
    run = pool.launcher(
        kernels.locate_maxima,
        items=math.prod(shape[:2]),
        grain=pool.grain(4 * math.prod(shape[2:])),
        dilation=kernels.Triple(*(dim.dilation if isinstance(dim, Track) else 1 for dim in dims)),
    )

    def launch(out: Array, x: Array, gradient: Array) -> None:
        deep, down, across = (table() for table in tables)
        x = buffers.row_major(x, dtype).reshape(volumes)
        run(deep=deep, down=down, across=across, result=out, x=x, gradient=gradient)

    return launch


def places_of_maxima(images: ArrayType, dims: Sequence[tuple[int, ...]]) -> Kernel:
    launch, shape = _launcher(images, dims), (*images.shape[:2], *(dim[-1] for dim in dims))

    def kernel(x: Array) -> Array:
        out = buffers.empty(shape, np.dtype(np.int64))
        launch(out, x, None)
        return out

    return kernel


def maximum_backward(images: ArrayType, tracks: Tracks) -> Kernel:
    launch = _launcher(images, tracks)

    def kernel(gradient: Array, x: Array, maxima: Array) -> Array:
        out = buffers.empty(images.shape, numpy_dtype(images.dtype))
        launch(out, x, buffers.row_major(gradient, images.dtype))
        return out

    return kernel
