"""Launching the kernels of `kernels/windows.py`, which explains frames, phases and bands.

See `WindowsBackend`. Nothing is empty. A function gives `None` for sizes that its kernel does not
take.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import product

import numpy as np

from gradten._backend.common import ceil_div, numpy_dtype
from gradten._backend.cpu import buffers, compiler, numba_depthwise, pool
from gradten._backend.cpu.numba_matmul import block_functions, part_size
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._backend.retention import retain
from gradten._backend.windows import ConvSizes, Track, Tracks, pooled_shape

# The size of a band's frame. With its results, it then stays in the first-level cache.
_BAND_BYTES = 1 << 14
# The most filters, bytes of windows, and channels times taps in one block of `convolve`.
_FILTERS, _WINDOW_BYTES, _DEPTH = 264, 1024, 192
# Kernels read whole vectors, and so up to this many bytes past a frame.
_SLACK = 256


class _Frames:
    """The layout of frames for `rows` rows of windows, or for as many as suit the cache."""

    def __init__(self, tracks: Tracks, dtype: str, rows: int | None = None) -> None:
        self._tracks, self._dtype = tracks, dtype
        (down, across), itemsize = tracks, numpy_dtype(dtype).itemsize
        self._phases = [min(track.stride, track.span) for track in tracks]
        extra_rows, extra_columns = ((track.span - 1) // track.stride for track in tracks)
        self._columns = across.windows + extra_columns
        row_bytes = math.prod(self._phases) * self._columns * itemsize
        self.band_rows = rows or min(down.windows, max(1, 2 * extra_rows, _BAND_BYTES // row_bytes))
        self.bands = ceil_div(down.windows, self.band_rows)
        self._rows = self.band_rows + extra_rows
        self.frame_bytes = row_bytes * self._rows
        self.fit_workspace = 2 * (self.frame_bytes + _SLACK) <= pool.WORKSPACE_BYTES
        taps = [[divmod(tap * t.dilation, t.stride) for tap in range(t.taps)] for t in tracks]
        offsets = [
            ((phase_down * self._phases[1] + phase_across) * self._rows + y) * self._columns + x
            for (y, phase_down), (x, phase_across) in product(*taps)
        ]
        self._offsets = retain(np.array(offsets, np.int64) * itemsize)

    def launcher(self, name: str, **fixed: object) -> Callable[..., None]:
        """`pool.launcher` for the kernel `name`, with the fields of a `FramedJob` set."""
        kernels = compiler.load_module("windows", self._dtype)
        return pool.launcher(
            getattr(kernels, name),
            down=self._tracks[0],
            across=self._tracks[1],
            phases_down=self._phases[0],
            phases_across=self._phases[1],
            frame_rows=self._rows,
            frame_columns=self._columns,
            frame_bytes=self.frame_bytes,
            offsets=self._offsets,
            fill_frame=compiler.address(kernels.fill_frame),
            **fixed,
        )


def _is_depthwise(sizes: ConvSizes) -> bool:
    """Whether each filter sees one channel, and a channel has too few for a product to pay."""
    return sizes.inputs == sizes.groups and sizes.outputs < 4 * sizes.groups


def _slide(result: ArrayType, tracks: Tracks) -> Kernel | None:
    frames = _Frames(tracks, result.dtype)
    if not frames.fit_workspace:
        return None
    items, taps = math.prod(result.shape[:2]) * frames.bands, tracks[0].taps * tracks[1].taps
    grain = pool.grain(frames.band_rows * result.shape[3] * (2 + taps // 4))
    run = frames.launcher("slide", items=items, grain=grain, band_rows=frames.band_rows)
    allocate = buffers.allocator(result.shape, numpy_dtype(result.dtype))

    def kernel(images: Array, filters: Array = None) -> Array:
        out = allocate()
        filters = None if filters is None else buffers.row_major(filters, result.dtype)
        run(result=out, images=images, filters=filters)
        return out

    return kernel


def maximum(images: ArrayType, tracks: Tracks) -> Kernel | None:
    return _slide(ArrayType(pooled_shape(images.shape, tracks), images.dtype), tracks)


def convolve(sizes: ConvSizes, dtype: str) -> Kernel | None:
    if _is_depthwise(sizes):
        in_lanes = numba_depthwise.convolve(sizes, dtype)
        return in_lanes or _slide(ArrayType(sizes.responses, dtype), sizes.tracks)
    layout, wide = _Frames(sizes.tracks, dtype, sizes.tracks[0].windows), numpy_dtype(dtype)
    planes, group_size = sizes.batch * sizes.inputs, sizes.outputs // sizes.groups
    windows, k = math.prod(sizes.responses) // sizes.outputs, math.prod(sizes.filters[1:])
    stacks, runs = ceil_div(group_size, _FILTERS), ceil_div(windows * wide.itemsize, _WINDOW_BYTES)
    # Threads need several items each. Cutting the filters costs less than cutting the windows.
    stacks = max(stacks, min(group_size // 64, ceil_div(8, runs * sizes.groups)))
    tiles = compiler.load_module("registers", dtype)
    height = part_size(group_size, stacks, tiles.TILE_ROWS)
    width = part_size(windows, runs, tiles.REGISTER_LANES)
    fill = layout.launcher(
        "fill_frames", items=planes, grain=pool.grain(layout.frame_bytes // wide.itemsize)
    )
    run = layout.launcher(
        "convolve",
        items=sizes.groups * ceil_div(group_size, height) * ceil_div(windows, width),
        grain=pool.grain(height * width * k // 16),
        block_filters=height,
        block_windows=width,
        block_depth=part_size(k, ceil_div(k, _DEPTH), 1),
        groups=sizes.groups,
        **block_functions(dtype),
    )
    allocate = buffers.allocator(sizes.responses, wide)
    allocate_frames = buffers.allocator((planes * layout.frame_bytes + _SLACK,), np.dtype(np.uint8))

    def kernel(images: Array, filters: Array) -> Array:
        out, frames = allocate(), allocate_frames()
        fill(frames=frames, images=images)
        run(result=out, frames=frames, filters=buffers.row_major(filters, dtype))
        return out

    return kernel


def convolve_to_images(sizes: ConvSizes, dtype: str) -> Kernel | None:
    """A convolution with mirrored filters. For a stride, zeros go between the responses."""
    down, across = sizes.tracks
    if down.stride * across.stride > (4 if sizes.inputs == sizes.groups else 1):
        return None
    spread = [(t.windows - 1) * t.stride + 1 for t in sizes.tracks]
    first, second = (
        Track(size, t.taps, 1, t.span - 1 - t.padding, t.dilation, t.size)
        for size, t in zip(spread, sizes.tracks, strict=True)
    )
    mirror = ConvSizes(sizes.batch, sizes.outputs, sizes.inputs, sizes.groups, (first, second))
    mirrored = convolve(mirror, dtype)
    if mirrored is None:
        return None

    def kernel(responses: Array, filters: Array) -> Array:
        if responses.shape != mirror.images:
            dense, responses = responses, buffers.empty(mirror.images, numpy_dtype(dtype))
            responses.fill(0)
            responses[..., :: down.stride, :: across.stride] = dense
        grouped = filters.reshape(sizes.groups, -1, *sizes.filters[1:])
        flipped = buffers.copy(grouped.swapaxes(1, 2)[..., ::-1, ::-1], dtype)
        return mirrored(responses, flipped.reshape(mirror.filters))

    return kernel


def convolve_to_filters(sizes: ConvSizes, dtype: str) -> Kernel | None:
    if in_lanes := numba_depthwise.convolve_to_filters(sizes, dtype):
        return in_lanes
    frames = _Frames(sizes.tracks, dtype)
    if not (_is_depthwise(sizes) and frames.fit_workspace):
        return None
    grain = pool.grain(math.prod(sizes.responses) // sizes.outputs * 4)
    run = frames.launcher(
        "slide_to_filters", items=sizes.outputs, grain=grain, band_rows=frames.band_rows
    )

    def kernel(responses: Array, images: Array) -> Array:
        out = buffers.empty(sizes.filters, numpy_dtype(dtype))
        run(result=out, images=images, responses=buffers.row_major(responses, dtype))
        return out

    return kernel


def overlap_add(images: ArrayType, tracks: Tracks) -> Kernel:
    (shape, dtype), (down, across) = images, tracks
    run = pool.launcher(
        compiler.load_module("windows", dtype).overlap_add,
        items=math.prod(shape[:2]),
        grain=pool.grain(down.taps * down.windows * across.taps * across.windows),
        down=down,
        across=across,
    )

    def kernel(patches: Array) -> Array:
        out = buffers.empty(shape, numpy_dtype(dtype))
        run(result=out, patches=patches)
        return out

    return kernel
