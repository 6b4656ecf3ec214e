"""Launching the kernel of `kernels/depthwise.py`, which explains planes, bands and frames.

A function gives `None` for sizes that the kernel does not take.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gradten._backend.common import ceil_div, numpy_dtype
from gradten._backend.cpu import buffers, compiler, pool
from gradten._backend.cpu.quiet import quiet
from gradten._backend.protocol import Array, Kernel
from gradten._backend.retention import retain
from gradten._backend.windows import ConvSizes

_FEWEST_PLANES = 24
# About the size of a band's frame, and the most that a frame and its responses may take.
_BAND_BYTES, _MOST_BYTES = 1 << 18, 3 << 18


def _launcher(sizes: ConvSizes, dtype: str, to_filters: bool) -> Callable[..., None] | None:
    (down, across), planes = sizes.tracks, sizes.batch * sizes.inputs
    is_plain = (
        sizes.inputs == sizes.outputs == sizes.groups and min(down.padding, across.padding) >= 0
    )
    if not is_plain or planes < _FEWEST_PLANES:
        return None
    lanes, taps = compiler.load_module("lanes", dtype), down.taps * across.taps
    entry = lanes.VECTOR_BYTES
    row = entry * max(
        across.padding + across.size, (across.windows - 1) * across.stride + across.span
    )
    most_rows = max(down.span, _BAND_BYTES // (row * down.stride))
    band_rows = ceil_div(down.windows, ceil_div(down.windows, most_rows))
    frame_bytes = ((band_rows - 1) * down.stride + down.span) * row
    if frame_bytes + (band_rows * across.windows + taps) * entry > _MOST_BYTES:
        return None

    def offsets(rows: int, row_step: int, columns: int, step: int) -> Array:
        grid = np.add.outer(np.arange(rows) * row_step * row, np.arange(columns) * step * entry)
        return retain(np.pad(grid.ravel().astype(np.int64), (0, 3)))

    run = pool.launcher(
        compiler.load_module("depthwise", dtype).convolve,
        items=ceil_div(planes, lanes.LANES),
        grain=pool.grain(lanes.LANES * down.windows * across.windows * (1 + taps // 8)),
        copy_block=compiler.address(compiler.load_module("blocks", dtype).copy_block),
        to_filters=to_filters,
        down=down,
        across=across,
        band_rows=band_rows,
        frame_row=row,
        frame_bytes=frame_bytes,
        taps=offsets(down.taps, down.dilation, across.taps, across.dilation),
        windows=offsets(band_rows, down.stride, across.windows, across.stride),
    )

    def launch(images: Array, filters: Array, responses: Array) -> None:
        images = buffers.row_major(images, dtype).reshape(planes, down.size, across.size)
        run(images=images, filters=filters, responses=responses)

    return launch


def convolve(sizes: ConvSizes, dtype: str) -> Kernel | None:
    launch, wide = _launcher(sizes, dtype, False), numpy_dtype(dtype)
    if launch is None:
        return None

    def kernel(images: Array, filters: Array) -> Array:
        out, copies = (
            buffers.empty(s, wide) for s in (sizes.responses, (sizes.batch, *sizes.filters))
        )
        copies[...] = filters
        launch(images, copies, out)
        return out

    return kernel


def convolve_to_filters(sizes: ConvSizes, dtype: str) -> Kernel | None:
    launch, wide = _launcher(sizes, dtype, True), numpy_dtype(dtype)
    if launch is None:
        return None

    def kernel(responses: Array, images: Array) -> Array:
        terms = buffers.empty((sizes.batch, *sizes.filters), wide)
        launch(images, terms, buffers.row_major(responses, dtype))
        return np.add.reduce(terms, 0, np.float64).astype(dtype)

    return quiet(kernel)
