"""Compiled convolution and pooling. See `WindowsBackend` and `kernels/windows.py`.

Nothing is empty. A function gives `None` for sizes that its kernel does not take.
"""

from __future__ import annotations

import math
from itertools import product

import numpy as np

from gradten._backend.common import numpy_dtype
from gradten._backend.cpu import buffers, compiler, pool
from gradten._backend.cpu.numba_products import block_functions, evenly
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._backend.retention import retained
from gradten._backend.windows import Convolution, Track, Tracks

# A band of a frame and its results stay in the first-level cache, if a few rows do.
_BAND_BYTES = 1 << 14
# The most filters, bytes of places, and channels times taps in one step of `convolve`.
_FILTERS, _PLACE_BYTES, _DEPTH = 264, 1024, 192
# Kernels read whole vectors, and so up to this far past a frame.
_SLACK = 256


def _reach(track: Track) -> int:
    return (track.taps - 1) * track.dilation


class _Layout:
    """The frames for `rows` rows of windows at a time, or for as many as suit the cache."""

    def __init__(self, tracks: Tracks, dtype: str, rows: int | None = None) -> None:
        self._tracks, self._dtype = tracks, dtype
        (down, across), item = tracks, numpy_dtype(dtype).itemsize
        self._phases = [min(track.stride, _reach(track) + 1) for track in tracks]
        pitch, halo = across.windows + _reach(across) // across.stride, _reach(down) // down.stride
        row_bytes = math.prod(self._phases) * pitch * item
        self.rows = rows or min(down.windows, max(1, 2 * halo, _BAND_BYTES // row_bytes))
        self._extents = self.rows + halo, pitch
        self.frame_bytes = row_bytes * (self.rows + halo)
        self.fits = 2 * (self.frame_bytes + _SLACK) <= pool.WORKSPACE_BYTES
        self.bands = -(-down.windows // self.rows)
        places = [[divmod(tap * t.dilation, t.stride) for tap in range(t.taps)] for t in tracks]
        offsets = [
            ((down_phase * self._phases[1] + phase) * (self.rows + halo) + y) * pitch + x
            for (y, down_phase), (x, phase) in product(*places)
        ]
        self._offsets = retained(np.array(offsets, np.int64) * item)

    def job(self, name: str, items: int, item_elements: int, *own: int) -> Kernel:
        """A function that runs a kernel on arrays, which follow its `own` arguments."""
        source = compiler.part("windows")
        head = pool.header(compiler.address(source, name, self._dtype), items, item_elements)
        for track, phases, extent in zip(self._tracks, self._phases, self._extents, strict=True):
            head += pool.words(*track, phases, extent)
        head += pool.words(compiler.address(source, "draw", self._dtype))

        def run(*arrays: Array) -> None:
            given = [0 if array is None else id(array) for array in arrays]
            pool.run(head + pool.words(id(self._offsets), *own, *given))

        return run


def _sliding(result: ArrayType, tracks: Tracks) -> Kernel | None:
    layout = _Layout(tracks, result.dtype)
    if not layout.fits:
        return None
    items, taps = math.prod(result.shape[:2]) * layout.bands, tracks[0].taps * tracks[1].taps
    run = layout.job("slide", items, layout.rows * result.shape[3] * (2 + taps // 4), layout.rows)
    allocate = buffers.allocator(result.shape, numpy_dtype(result.dtype))

    def kernel(images: Array, filters: Array = None) -> Array:
        out = allocate()
        run(out, images, None if filters is None else buffers.packed(filters, result.dtype))
        return out

    return kernel


def maximum(images: ArrayType, tracks: Tracks) -> Kernel | None:
    shape = (*images.shape[:2], *(track.windows for track in tracks))
    return _sliding(ArrayType(shape, images.dtype), tracks)


def maximum_backward(images: ArrayType, tracks: Tracks) -> Kernel:
    shape, dtype = images
    run = _Layout(tracks, dtype).job(
        "route_to_maxima", math.prod(shape[:2]), 4 * math.prod(shape[2:])
    )

    def kernel(gradient: Array, images: Array, maxima: Array) -> Array:
        out = buffers.empty(shape, numpy_dtype(dtype))
        run(out, *[buffers.packed(array, dtype) for array in (images, maxima, gradient)])
        return out

    return kernel


def convolve(sizes: Convolution, dtype: str) -> Kernel | None:
    if sizes.inputs == sizes.groups and sizes.outputs < 4 * sizes.groups:
        return _sliding(ArrayType(sizes.responses, dtype), sizes.tracks)
    layout, wide = _Layout(sizes.tracks, dtype, sizes.tracks[0].windows), numpy_dtype(dtype)
    planes, each = sizes.batch * sizes.inputs, sizes.outputs // sizes.groups
    places, k = math.prod(sizes.responses) // sizes.outputs, math.prod(sizes.filters[1:])
    stacks, runs = -(-each // _FILTERS), -(-places * wide.itemsize // _PLACE_BYTES)
    # Threads need several items each. Fewer filters in one cost less than fewer places do.
    stacks = max(stacks, min(each // 64, -(-8 // (runs * sizes.groups))))
    height = evenly(each, stacks, 6)
    width = evenly(places, runs, compiler.processor().register_bytes // wide.itemsize)
    items = sizes.groups * -(-each // height) * -(-places // width)
    blocks = height, width, evenly(k, -(-k // _DEPTH), 1), sizes.groups
    draw = layout.job("draw_all", planes, layout.frame_bytes // wide.itemsize)
    run = layout.job(
        "convolve", items, max(1, height * width * k // 16), *block_functions(dtype), *blocks
    )
    allocate = buffers.allocator(sizes.responses, wide)
    allocate_frames = buffers.allocator((planes * layout.frame_bytes + _SLACK,), np.dtype(np.uint8))

    def kernel(images: Array, filters: Array) -> Array:
        out, frames = allocate(), allocate_frames()
        draw(frames, images)
        run(out, frames, buffers.packed(filters, dtype))
        return out

    return kernel


def convolve_to_images(sizes: Convolution, dtype: str) -> Kernel | None:
    """A convolution with mirrored filters. For a stride, zeros go between the responses."""
    down, across = sizes.tracks
    if down.stride * across.stride > (4 if sizes.inputs == sizes.groups else 1):
        return None
    spread = [(t.windows - 1) * t.stride + 1 for t in sizes.tracks]
    first, second = (
        Track(size, t.taps, 1, _reach(t) - t.padding, t.dilation, t.size)
        for size, t in zip(spread, sizes.tracks, strict=True)
    )
    mirror = Convolution(sizes.batch, sizes.outputs, sizes.inputs, sizes.groups, (first, second))
    mirrored = convolve(mirror, dtype)
    if mirrored is None:
        return None

    def kernel(responses: Array, filters: Array) -> Array:
        if responses.shape != mirror.images:
            dense, responses = responses, buffers.empty(mirror.images, numpy_dtype(dtype))
            responses.fill(0)
            responses[..., :: down.stride, :: across.stride] = dense
        grouped = filters.reshape(sizes.groups, -1, *sizes.filters[1:])
        turned = buffers.converted(grouped.swapaxes(1, 2)[..., ::-1, ::-1], dtype)
        return mirrored(responses, turned.reshape(mirror.filters))

    return kernel


def convolve_to_filters(sizes: Convolution, dtype: str) -> Kernel | None:
    """Only for filters that each see one channel."""
    layout = _Layout(sizes.tracks, dtype)
    if sizes.inputs != sizes.groups or sizes.outputs >= 4 * sizes.groups or not layout.fits:
        return None
    work = math.prod(sizes.responses) // sizes.outputs * 4
    run = layout.job("slide_to_filters", sizes.outputs, work, layout.rows)

    def kernel(responses: Array, images: Array) -> Array:
        out = buffers.empty(sizes.filters, numpy_dtype(dtype))
        run(out, images, buffers.packed(responses, dtype))
        return out

    return kernel
