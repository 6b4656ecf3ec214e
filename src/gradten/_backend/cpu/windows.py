"""`WindowsBackend` on the CPU. It picks between tables of places and the compiled kernels.

What neither of those takes, NumPy computes by strided views of padded images.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice, product

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gradten._backend.common import numpy_dtype
from gradten._backend.cpu import (
    buffers,
    numba_convolution,
    numba_maxima,
    numba_windows,
    numba_winograd,
    numpy_windows,
)
from gradten._backend.cpu.cpu_backend import is_large
from gradten._backend.cpu.numpy_matmul import may_be_shared
from gradten._backend.cpu.quiet import quiet
from gradten._backend.protocol import Array, ArrayType, Backend, Kernel
from gradten._backend.windows import (
    ConvSizes,
    MaxPooling,
    Track,
    Tracks,
    WindowsBackend,
    patches_shape,
    window_bounds,
)

# Patches of this many elements are still in the cache when the product reads them.
_PATCH_BUDGET = 1 << 19
_MOST_PLACES = 1 << 14


class _Padding:
    """Puts images within a border that is wide enough for every tap."""

    def __init__(self, images: ArrayType, tracks: Tracks) -> None:
        self._tracks, self._dtype = tracks, numpy_dtype(images.dtype)
        sizes = [max(t.padding + t.size, (t.windows - 1) * t.stride + t.span) for t in tracks]
        self._shape = (*images.shape[:2], *sizes)
        self.inside = (..., *(slice(t.padding, t.padding + t.size) for t in tracks))
        self.overlaps = any(t.windows > 1 and t.stride < t.span for t in tracks)

    def taps(self) -> Iterator[tuple[int, ...]]:
        return product(*(range(track.taps) for track in self._tracks))

    def full(self, value: float) -> Array:
        padded = buffers.empty(self._shape, self._dtype)
        padded.fill(value)
        return padded

    def pad(self, images: Array, border: float) -> Array:
        if images.shape == self._shape:
            return images
        padded = self.full(border)
        padded[self.inside] = images
        return padded

    def windows(self, padded: Array) -> Array:
        """A view `[tap down, tap across, batch, channel, window down, window across]`."""
        (down, across), (*planes, row, column) = self._tracks, padded.strides
        shape = (down.taps, across.taps, *self._shape[:2], down.windows, across.windows)
        taps = (row * down.dilation, column * across.dilation)
        return as_strided(
            padded, shape, (*taps, *planes, row * down.stride, column * across.stride)
        )


_AS_PATCHES = (3, 0, 1, 2, 4, 5)


def _compiles(images: tuple[int, ...], tracks: Tracks) -> bool:
    reads = (*images[:2], *(track.taps * track.windows for track in tracks))
    return 0 not in images and is_large(reads)


def _suits_table(images: ArrayType, tracks: Tracks, *others: tuple[int, ...]) -> bool:
    """Whether the images are real, and they, their windows and the other shapes are small."""
    reads = (*images.shape[:2], *(track.taps * track.windows for track in tracks))
    shapes = reads, images.shape, *others
    is_small = all(0 < math.prod(shape) < _MOST_PLACES and not is_large(shape) for shape in shapes)
    return is_small and images.dtype in ("float32", "float64")


def _by_table(method: str, sizes: ConvSizes, dtype: str) -> Kernel | None:
    sides = (
        sizes.outputs // sizes.groups,
        math.prod(sizes.filters[1:]),
        math.prod(sizes.responses[2:]),
    )
    # The rounding of a product must not depend on the threads. Any side may be the summed one.
    if may_be_shared(math.prod(sorted(sides)[:2]), max(sides)):
        return None
    if _suits_table(ArrayType(sizes.images, dtype), sizes.tracks, sizes.filters, sizes.responses):
        return numpy_windows.convolution(method, sizes, dtype)
    return None


def _with_filters_in_lanes(method: str, sizes: ConvSizes, dtype: str) -> Kernel | None:
    """The kernel for a method of convolution with many filters. It can add a bias too."""
    if not (sizes.outputs and _compiles(sizes.images, sizes.tracks)):
        return None
    direct = partial(getattr(numba_convolution, method), sizes, dtype)
    kernel: Kernel | None = (
        getattr(numba_winograd, method)(sizes, dtype, direct)
        if numba_winograd.suits(sizes)
        else direct()
    )
    return kernel


def _compiled(method: str, sizes: ConvSizes, dtype: str) -> Kernel | None:
    """The compiled kernel for a method of convolution of images, if one suits the sizes."""
    kernel = _with_filters_in_lanes(method, sizes, dtype)
    if kernel is None and sizes.outputs and _compiles(sizes.images, sizes.tracks):
        kernel = getattr(numba_windows, method)(sizes, dtype)
    return kernel


class CpuWindows(WindowsBackend):
    def __init__(self, backend: Backend) -> None:
        super().__init__(backend, _PATCH_BUDGET)

    def empty(self, result: ArrayType) -> Array:
        return buffers.empty(result.shape, numpy_dtype(result.dtype))

    def convolution(self, method: str, sizes: ConvSizes, dtype: str) -> Kernel:
        kernel = _by_table(method, sizes, dtype)
        if kernel is None and len(sizes.tracks) == 3:
            kernel = _with_filters_in_lanes(method, sizes, dtype)
        return kernel or super().convolution(method, sizes, dtype)

    def with_bias(self, method: str, sizes: ConvSizes, dtype: str) -> Kernel | None:
        return _by_table(method, sizes, dtype) or _with_filters_in_lanes(method, sizes, dtype)

    def convolve(self, sizes: ConvSizes, dtype: str) -> Kernel:
        return _compiled("convolve", sizes, dtype) or super().convolve(sizes, dtype)

    def convolve_to_images(self, sizes: ConvSizes, dtype: str) -> Kernel:
        kernel = _compiled("convolve_to_images", sizes, dtype)
        return kernel or super().convolve_to_images(sizes, dtype)

    def convolve_to_filters(self, sizes: ConvSizes, dtype: str) -> Kernel:
        kernel = _compiled("convolve_to_filters", sizes, dtype)
        return kernel or super().convolve_to_filters(sizes, dtype)

    def extract(self, images: ArrayType, tracks: Tracks) -> Kernel:
        if _suits_table(images, tracks):
            return numpy_windows.extract(images, tracks)
        padding = _Padding(images, tracks)
        result = ArrayType(patches_shape(images.shape, tracks), images.dtype)

        def kernel(x: Array) -> Array:
            patches = self.empty(result)
            source = padding.windows(padding.pad(x, 0)).transpose(_AS_PATCHES)
            np.copyto(_by_rows(patches, source), _by_rows(source, source))
            return patches

        return kernel

    def overlap_add(self, images: ArrayType, tracks: Tracks) -> Kernel:
        if _suits_table(images, tracks):
            return numpy_windows.overlap_add(images, tracks)
        if _compiles(images.shape, tracks) and images.dtype in ("float32", "float64"):
            return numba_windows.overlap_add(images, tracks)
        padding = _Padding(images, tracks)

        def kernel(patches: Array) -> Array:
            padded = padding.full(0)
            windows = padding.windows(padded)
            if padding.overlaps:
                for down, across in padding.taps():
                    windows[down, across] += patches[:, down, across].swapaxes(0, 1)
            else:
                np.copyto(windows.transpose(_AS_PATCHES), patches)
            return padded[padding.inside]

        return quiet(kernel)

    def maximum(self, images: ArrayType, tracks: Tracks) -> Kernel:
        if _compiles(images.shape, tracks) and (compiled := numba_windows.maximum(images, tracks)):
            return compiled
        padding = _Padding(images, tracks)

        def kernel(x: Array) -> Array:
            windows = padding.windows(padding.pad(x, -math.inf))
            maxima = buffers.copy(windows[0, 0], images.dtype)
            for tap in islice(padding.taps(), 1, None):
                np.maximum(maxima, windows[tap], out=maxima)
            return maxima

        return quiet(kernel)

    def maxima(self, sizes: MaxPooling) -> Kernel | None:
        tracks = [dim for dim in sizes.dims if isinstance(dim, Track)]
        # Only a dilated window can see nothing but padding. It has no place.
        if any(t.dilation > 1 and not window_bounds(t)[:, 1].all() for t in tracks):
            return None
        taps = (d.taps if isinstance(d, Track) else d[0] // d[1] + 2 for d in sizes.dims)
        if not is_large(sizes.x.shape) and not is_large((*sizes.result, *taps)):
            return numpy_windows.maxima(sizes)
        # `maximum` keeps no places for the backward pass, and is faster on large planes.
        if tracks and not sizes.indexed and not numba_maxima.suits_lanes(sizes):
            return None
        return numba_maxima.maxima(sizes)

    def place_maxima(self, sizes: MaxPooling) -> Kernel:
        if is_large(sizes.x.shape):
            return super().place_maxima(sizes)
        return numpy_windows.place_maxima(sizes)

    def maximum_backward(self, images: ArrayType, tracks: Tracks) -> Kernel:
        if _compiles(images.shape, tracks) and (
            compiled := numba_maxima.maximum_backward(images, tracks)
        ):
            return compiled
        padding = _Padding(images, tracks)
        bits = np.dtype(f"i{numpy_dtype(images.dtype).itemsize}")

        def kernel(gradient: Array, x: Array, maxima: Array) -> Array:
            # Nothing equals NaN, so the border never takes a gradient.
            windows = padding.windows(padding.pad(x, math.nan))
            undefined = None
            if np.isnan(maxima).any():
                undefined = padding.windows(padding.pad(np.isnan(x), 0)) != 0
            padded, unclaimed = padding.full(0), np.ones(maxima.shape, bool)
            totals = padding.windows(padded)
            for tap in padding.taps():
                chosen = windows[tap] == maxima
                if undefined is not None:
                    chosen |= undefined[tap]
                chosen &= unclaimed
                unclaimed ^= chosen
                # Multiplying the bits selects without a branch, and keeps `inf * 0` from being NaN.
                totals[tap] += (gradient.view(bits) * chosen).view(gradient.dtype)
            return padded[padding.inside]

        return quiet(kernel)


def _by_rows(array: Array, source: Array) -> Array:
    """Each row as one element, if those of `source` are dense. NumPy is slow to start a row."""
    if source.strides[-1] != source.itemsize or not source.size:
        return array
    return array.view(f"V{array.shape[-1] * array.itemsize}")
