"""Launching the kernel of `kernels/maxima.py`. A function gives `None` for too large a volume."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from gradten._backend.common import ceil_div, numpy_dtype
from gradten._backend.cpu import buffers, compiler, pool
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._backend.retention import constant
from gradten._backend.windows import Dims, MaxPooling, Track, Tracks, window_bounds

_FEWEST_PLANES, _SMALL_PLANE, _FEW_WINDOWS = 16, 256, 8


def suits_lanes(sizes: MaxPooling) -> bool:
    """Whether a vector is better filled with planes than with the windows of one plane."""
    rank = len(sizes.dims)
    is_small = math.prod(sizes.x.shape[-min(rank, 2) :]) <= _SMALL_PLANE
    is_many = math.prod(sizes.result[:-rank]) >= _FEWEST_PLANES
    return is_many and (is_small or sizes.result[-1] < _FEW_WINDOWS)


def _launcher(x: ArrayType, dims: Dims, to_gradient: bool) -> Callable[..., None] | None:
    channel_axis = -1 - len(dims)
    channels = (1, *x.shape)[channel_axis]
    dtype, dims = x.dtype, ((1, 1), (1, 1), *dims)[-3:]
    volume = [dim[0] for dim in dims]
    size = math.prod(volume)
    # The kernel counts places in floats.
    if size > 2 / np.finfo(dtype).eps:
        return None
    kernels, lanes = (compiler.load_module(name, dtype) for name in ("maxima", "lanes"))
    tables = [constant(partial(window_bounds, dim), 16 * dim[-1]) for dim in dims]
    # Windows may overlap, so one item must add all the gradients of a volume.
    parts = 1 if to_gradient else dims[0][-1] * dims[1][-1]
    run = pool.launcher(
        kernels.locate_maxima,
        grain=pool.grain(2 * lanes.LANES * size // parts),
        parts=parts,
        sizes=kernels.Triple(*volume),
        run_length=max(1, min(kernels.RUN, kernels.RUN * dims[2][-1] // volume[2])),
        copy_block=compiler.address(compiler.load_module("blocks", dtype).copy_block),
        dilation=kernels.Triple(*(dim.dilation if isinstance(dim, Track) else 1 for dim in dims)),
    )

    def launch(x: Array, out: Array, places: Array, gradient: Array) -> None:
        deep, down, across = (table() for table in tables)
        if channels >= _FEWEST_PLANES and x.strides[channel_axis] == x.itemsize:
            x = x.reshape(-1, channels, size)
        else:
            x = buffers.row_major(x, dtype).reshape(1, -1, size)
        items = len(x) * ceil_div(x.shape[1], lanes.LANES) * parts
        run(
            items=items,
            deep=deep,
            down=down,
            across=across,
            result=out,
            places=places,
            x=x,
            gradient=gradient,
        )

    return launch


def maxima(sizes: MaxPooling) -> Kernel | None:
    launch, located = _launcher(sizes.x, sizes.dims, False), sizes.located
    if launch is None:
        return None
    new_values = buffers.allocator(sizes.result, numpy_dtype(sizes.x.dtype))
    new_places = buffers.allocator(sizes.result, np.dtype(np.int64))

    def kernel(x: Array) -> Array:
        out, places = new_values(), new_places() if located else None
        launch(x, out, places, None)
        return (out, places) if located else out

    return kernel


def maximum_backward(images: ArrayType, tracks: Tracks) -> Kernel | None:
    launch = _launcher(images, tracks, True)
    if launch is None:
        return None

    def kernel(gradient: Array, x: Array, maxima: Array) -> Array:
        out = buffers.empty(images.shape, numpy_dtype(images.dtype))
        launch(x, out, None, buffers.row_major(gradient, images.dtype))
        return out

    return kernel
