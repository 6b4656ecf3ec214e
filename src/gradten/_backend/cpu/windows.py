"""`WindowsBackend` on the CPU. What is not compiled takes strided views of padded images."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import islice, product

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gradten._backend.common import numpy_dtype
from gradten._backend.cpu import buffers, numba_windows
from gradten._backend.cpu.cpu_backend import is_large
from gradten._backend.cpu.quiet import quiet
from gradten._backend.protocol import Array, ArrayType, Backend, Kernel
from gradten._backend.windows import (
    ConvSizes,
    PatchConvolutions,
    Track,
    Tracks,
    patches_shape,
)

# Patches of this many elements are still in the cache when the product reads them.
_PATCH_BUDGET = 1 << 19


def _span(track: Track) -> int:
    return (track.taps - 1) * track.dilation + 1


class _Frame:
    """Images within a border that is wide enough for every tap."""

    def __init__(self, images: ArrayType, tracks: Tracks) -> None:
        self._tracks, self._dtype = tracks, numpy_dtype(images.dtype)
        sizes = [max(t.padding + t.size, (t.windows - 1) * t.stride + _span(t)) for t in tracks]
        self._shape = (*images.shape[:2], *sizes)
        self.inside = (..., *(slice(t.padding, t.padding + t.size) for t in tracks))
        self.overlaps = any(t.windows > 1 and t.stride < _span(t) for t in tracks)

    def taps(self) -> Iterator[tuple[int, ...]]:
        return product(*(range(track.taps) for track in self._tracks))

    def filled(self, value: float) -> Array:
        framed = buffers.empty(self._shape, self._dtype)
        framed.fill(value)
        return framed

    def around(self, images: Array, border: float) -> Array:
        if images.shape == self._shape:
            return images
        framed = self.filled(border)
        framed[self.inside] = images
        return framed

    def windows(self, framed: Array) -> Array:
        """A view `[tap down, tap across, batch, channel, window down, window across]`."""
        (down, across), (*planes, row, column) = self._tracks, framed.strides
        shape = (down.taps, across.taps, *self._shape[:2], down.windows, across.windows)
        taps = (row * down.dilation, column * across.dilation)
        return as_strided(
            framed, shape, (*taps, *planes, row * down.stride, column * across.stride)
        )


_AS_PATCHES = (3, 0, 1, 2, 4, 5)


def _compiles(images: tuple[int, ...], tracks: Tracks) -> bool:
    return 0 not in images and is_large(patches_shape(images, tracks))


def _compiled(make: Callable[..., Kernel | None], sizes: ConvSizes, dtype: str) -> Kernel | None:
    return make(sizes, dtype) if sizes.outputs and _compiles(sizes.images, sizes.tracks) else None


class CpuWindows(PatchConvolutions):
    def __init__(self, backend: Backend) -> None:
        super().__init__(backend, _PATCH_BUDGET)

    def _empty(self, result: ArrayType) -> Array:
        return buffers.empty(result.shape, numpy_dtype(result.dtype))

    def convolve(self, sizes: ConvSizes, dtype: str) -> Kernel:
        return _compiled(numba_windows.convolve, sizes, dtype) or super().convolve(sizes, dtype)

    def convolve_to_images(self, sizes: ConvSizes, dtype: str) -> Kernel:
        kernel = _compiled(numba_windows.convolve_to_images, sizes, dtype)
        return kernel or super().convolve_to_images(sizes, dtype)

    def convolve_to_filters(self, sizes: ConvSizes, dtype: str) -> Kernel:
        kernel = _compiled(numba_windows.convolve_to_filters, sizes, dtype)
        return kernel or super().convolve_to_filters(sizes, dtype)

    def extract(self, images: ArrayType, tracks: Tracks) -> Kernel:
        frame = _Frame(images, tracks)
        result = ArrayType(patches_shape(images.shape, tracks), images.dtype)

        def kernel(x: Array) -> Array:
            patches = self._empty(result)
            source = frame.windows(frame.around(x, 0)).transpose(_AS_PATCHES)
            np.copyto(_by_rows(patches, source), _by_rows(source, source))
            return patches

        return kernel

    def overlap_add(self, images: ArrayType, tracks: Tracks) -> Kernel:
        frame = _Frame(images, tracks)

        def kernel(patches: Array) -> Array:
            framed = frame.filled(0)
            windows = frame.windows(framed)
            if frame.overlaps:
                for down, across in frame.taps():
                    windows[down, across] += patches[:, down, across].swapaxes(0, 1)
            else:
                np.copyto(windows.transpose(_AS_PATCHES), patches)
            return framed[frame.inside]

        return quiet(kernel)

    def maximum(self, images: ArrayType, tracks: Tracks) -> Kernel:
        if _compiles(images.shape, tracks) and (compiled := numba_windows.maximum(images, tracks)):
            return compiled
        frame = _Frame(images, tracks)

        def kernel(x: Array) -> Array:
            windows = frame.windows(frame.around(x, -math.inf))
            maxima = buffers.converted(windows[0, 0], images.dtype)
            for tap in islice(frame.taps(), 1, None):
                np.maximum(maxima, windows[tap], out=maxima)
            return maxima

        return quiet(kernel)

    def maximum_backward(self, images: ArrayType, tracks: Tracks) -> Kernel:
        if _compiles(images.shape, tracks):
            return numba_windows.maximum_backward(images, tracks)
        frame = _Frame(images, tracks)
        bits = np.dtype(f"i{numpy_dtype(images.dtype).itemsize}")

        def kernel(gradient: Array, x: Array, maxima: Array) -> Array:
            # Nothing equals NaN, so the border never takes a gradient.
            windows = frame.windows(frame.around(x, math.nan))
            undefined = None
            if np.isnan(maxima).any():
                undefined = frame.windows(frame.around(np.isnan(x), 0)) != 0
            framed, waiting = frame.filled(0), np.ones(maxima.shape, bool)
            shares = frame.windows(framed)
            for tap in frame.taps():
                chosen = windows[tap] == maxima
                if undefined is not None:
                    chosen |= undefined[tap]
                chosen &= waiting
                waiting ^= chosen
                # Multiplying the bits selects without a branch, and keeps `inf * 0` from being NaN.
                shares[tap] += (gradient.view(bits) * chosen).view(gradient.dtype)
            return framed[frame.inside]

        return quiet(kernel)


def _by_rows(array: Array, source: Array) -> Array:
    """Each row as one item, if `source` has adjacent entries. NumPy is slow to start a row."""
    if source.strides[-1] != source.itemsize or not source.size:
        return array
    return array.view(f"V{array.shape[-1] * array.itemsize}")
