"""Launching the kernels of `kernels/grids.py`. See `FusedBackend.resample`."""

from __future__ import annotations

import math
from collections.abc import Callable

from gradten._backend.common import ceil_div, numpy_dtype
from gradten._backend.cpu import buffers, compiler, pool
from gradten._backend.fused import Resampling
from gradten._backend.protocol import Array, Kernel

# Each group of channels finds the corners anew, so a group has at least this many.
_LEAST_GROUP = 8


def _launcher(name: str, sizes: Resampling, **fixed: int) -> Callable[..., None]:
    """`run(x, samples, places, **others)`. Unless `fixed` has `items`, an item is a block."""
    (batch, channels, *plane), dtype = sizes.x
    kernels = compiler.load_module("grids", dtype)
    depth, height, width = (1, *plane)[-3:]
    blocks = {
        "items": batch * ceil_div(sizes.points, kernels.BLOCK),
        "grain": pool.grain(kernels.BLOCK * (channels + 4) * sizes.taps**sizes.rank),
    }
    launch = pool.launcher(
        getattr(kernels, f"{name}_{sizes.rank}_{sizes.taps}"),
        depth=depth,
        height=height,
        width=width,
        channel_bytes=math.prod(plane) * numpy_dtype(dtype).itemsize,
        **blocks | fixed,
    )

    def run(x: Array, samples: Array, places: tuple[Array, ...], **others: Array) -> None:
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


def resample_to_input(sizes: Resampling) -> Kernel:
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
