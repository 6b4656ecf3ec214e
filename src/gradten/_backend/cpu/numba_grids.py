"""Launching the kernels of `kernels/grids.py` and `kernels/grid_channels.py`."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from gradten._backend.common import ceil_div, numpy_dtype
from gradten._backend.cpu import buffers, compiler, pool
from gradten._backend.cpu.copying import fill
from gradten._backend.fused import Resampling
from gradten._backend.protocol import Array, Kernel

# Each group of channels finds the corners anew, so a group has at least this many.
_LEAST_GROUP = 8


def _in_lanes(sizes: Resampling) -> bool:
    """Whether the channels fill enough lanes, and the places repay transposing the images."""
    _, channels, *plane = sizes.x.shape
    return channels >= 8 and 2 * sizes.points >= math.prod(plane)


def _launcher(name: str, sizes: Resampling, **fixed: int) -> Callable[..., None]:
    """`run(x, samples, places, **others)`. Unless `fixed` has `items`, an item is a block."""
    (batch, channels, *plane), dtype = sizes.x
    kernels = compiler.load_module("grid_channels" if _in_lanes(sizes) else "grids", dtype)
    depth, height, width = (1, *plane)[-3:]
    blocks = {
        "items": batch * ceil_div(sizes.points, kernels.BLOCK),
        "grain": pool.grain(kernels.BLOCK * (channels + 4) * sizes.taps**sizes.rank),
    }
    launch = pool.launcher(
        getattr(kernels, f"{name}_{sizes.rank}_{sizes.taps}"),
        copy_block=compiler.address(compiler.load_module("blocks", dtype).copy_block),
        depth=depth,
        height=height,
        width=width,
        channel_bytes=math.prod(plane) * numpy_dtype(dtype).itemsize,
        **blocks | fixed,
    )

    def run(x: Array, samples: Array, places: tuple[Array, ...], **others: Array) -> None:
        x = np.moveaxis(x, 1, -1) if _in_lanes(sizes) else x
        x, samples, *along = (buffers.row_major(array, dtype) for array in (x, samples, *places))
        launch(x=x, samples=samples, deep=along[0], down=along[-2], across=along[-1], **others)

    return run


def resample(sizes: Resampling) -> Kernel:
    run = _launcher("resample", sizes)

    def kernel(x: Array, *places: Array) -> Array:
        out = buffers.empty(sizes.result, x.dtype)
        run(x, out, places)
        return out

    return kernel


def _to_input_in_lanes(sizes: Resampling) -> Kernel:
    (batch, channels, *plane), dtype = sizes.x
    lanes = compiler.load_module("lanes", dtype).LANES
    items, grain = batch * ceil_div(channels, lanes), pool.grain(sizes.points * lanes)
    run = _launcher("to_input", sizes, items=items, grain=grain, group_size=lanes)

    def kernel(gradient: Array, *places: Array) -> Array:
        zeros = fill(buffers.empty((batch, *plane, channels), numpy_dtype(dtype)), 0)
        out = np.moveaxis(zeros, -1, 1)
        run(out, gradient, places)
        return buffers.copy(out, dtype)

    return kernel


def resample_to_input(sizes: Resampling) -> Kernel:
    if _in_lanes(sizes):
        return _to_input_in_lanes(sizes)
    batch, channels = sizes.x.shape[:2]
    group_size = max(_LEAST_GROUP, ceil_div(channels, ceil_div(16, batch)))
    run = _launcher(
        "to_input",
        sizes,
        items=batch * ceil_div(channels, group_size),
        grain=pool.grain(sizes.points * group_size * sizes.taps**sizes.rank),
        group_size=group_size,
    )

    def kernel(gradient: Array, *places: Array) -> Array:
        out = buffers.empty(sizes.x.shape, gradient.dtype)
        run(out, gradient, places)
        return out

    return kernel


def resample_to_places(sizes: Resampling) -> Kernel:
    run = _launcher("to_places", sizes)

    def kernel(gradient: Array, x: Array, *places: Array) -> Array:
        out = buffers.empty((len(x), sizes.rank, sizes.points), x.dtype)
        run(x, gradient, places, result=out)
        return out

    return kernel
