"""Sliding windows over images `[batch, channel, height, width]`, as in convolution and pooling.

A *tap* is one position within a window or a filter. The *responses* are a convolution's result.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np

from gradten._backend.protocol import Array, ArrayType, Backend, Kernel
from gradten._backend.retention import retain_bytes
from gradten._backend.volumes import VolumeConvolution
from gradten._formulas.pointwise.arithmetic import ADD, MUL


class Track(NamedTuple):
    """Windows along a dim of `size` entries.

    Tap `t` of window `w` lies at `w * stride + t * dilation - padding`, perhaps outside the dim.
    """

    size: int
    taps: int
    stride: int
    padding: int
    dilation: int
    windows: int

    @property
    def span(self) -> int:
        """The number of entries from a window's first tap to its last, both included."""
        return (self.taps - 1) * self.dilation + 1


Tracks: TypeAlias = tuple[Track, ...]
"""Down an image, and across it. A volume has one more in front, which only `convolution` takes."""


class ConvSizes(NamedTuple):
    """The sizes of a cross-correlation of images with filters."""

    batch: int
    inputs: int
    outputs: int
    groups: int
    tracks: Tracks

    @property
    def images(self) -> tuple[int, ...]:
        return self.batch, self.inputs, *(track.size for track in self.tracks)

    @property
    def filters(self) -> tuple[int, ...]:
        return self.outputs, self.inputs // self.groups, *(track.taps for track in self.tracks)

    @property
    def responses(self) -> tuple[int, ...]:
        return self.batch, self.outputs, *(track.windows for track in self.tracks)


Dims: TypeAlias = tuple[tuple[int, ...], ...]
"""For each pooled dim, a track, or the size and the number of windows of an adaptive pooling."""


class MaxPooling(NamedTuple):
    """The first maximum of each window along the 1 to 3 last `dims` of `x`, which is not empty."""

    x: ArrayType
    dims: Dims
    indexed: bool
    """Whether the user gets the places of the maxima. Of several NaNs, the last then counts."""
    located: bool
    """Whether the places are needed, by the user or for the gradient."""

    @property
    def result(self) -> tuple[int, ...]:
        return *self.x.shape[: -len(self.dims)], *(dim[-1] for dim in self.dims)


def window_bounds(dim: tuple[int, ...]) -> Array:
    """For one of `Dims`, each window's first place and the place after its last, as int64."""
    if not isinstance(dim, Track):
        size, windows = dim
        edges = np.arange(windows + 1, dtype=np.int64) * size
        return np.stack([edges[:-1] // windows, -(-edges[1:] // windows)], 1)
    starts = np.arange(dim.windows, dtype=np.int64) * dim.stride - dim.padding
    first = np.where(starts < 0, starts % dim.dilation, starts)
    end = np.minimum(starts + dim.span, dim.size)
    # A window that sees only padding is an empty range at a valid place.
    return np.stack([first, end], 1) * (first < end)[:, None]


def window_places(dim: tuple[int, ...]) -> Array:
    """For one of `Dims`, the places of each window as `[window, tap]`. The last may repeat."""
    first, end = window_bounds(dim).T[..., None]
    step = dim.dilation if isinstance(dim, Track) else 1
    last = np.maximum(end - first - 1, 0) // step
    return first + np.minimum(np.arange(last.max() + 1), last) * step


def pooled_shape(images: tuple[int, ...], tracks: Tracks) -> tuple[int, ...]:
    """The shape with one entry for each window."""
    return *images[:2], *(track.windows for track in tracks)


def patches_shape(images: tuple[int, ...], tracks: Tracks) -> tuple[int, ...]:
    """`[channel, tap down, tap across, batch, window down, window across]`."""
    (batch, channels, *_), (down, across) = images, tracks
    return channels, down.taps, across.taps, batch, down.windows, across.windows


_MakeKernel: TypeAlias = Callable[[ConvSizes, str], Kernel]
# About what the Python objects of one `_ConvPart` take.
_PART_BYTES = 1024


class _Stretch(NamedTuple):
    """Some windows of a track, the entries that they see, and their track over those entries."""

    entries: slice
    windows: slice
    track: Track


class _ConvPart(NamedTuple):
    """A part of a convolution: the keys of its images and of its responses, and its own sizes."""

    images: tuple[slice, ...]
    responses: tuple[slice, ...]
    sizes: ConvSizes


def _cut(track: Track, length: int) -> list[_Stretch]:
    """Stretches of up to `length` windows, without those that see only padding."""
    stretches = []
    for first in range(0, track.windows, length):
        count = min(length, track.windows - first)
        origin = first * track.stride - track.padding
        reach = (count - 1) * track.stride + track.span
        start, stop = max(origin, 0), min(origin + reach, track.size)
        if start < stop:
            inner = track._replace(size=stop - start, padding=start - origin, windows=count)
            stretches.append(_Stretch(slice(start, stop), slice(first, first + count), inner))
    return stretches


class WindowsBackend(ABC):
    """The conventions are those of `protocol`. Every array is float32 or float64.

    By default a convolution is a matrix product with the *patches* from `extract`. They are many
    times the size of the images, so the work is cut into parts of about `patch_budget` elements.
    """

    def __init__(self, backend: Backend, patch_budget: int) -> None:
        self._backend = backend
        self._patch_budget = patch_budget

    @abstractmethod
    def extract(self, images: ArrayType, tracks: Tracks) -> Kernel:
        """`kernel(images)` copies every window into `patches_shape`. Taps outside read 0."""

    @abstractmethod
    def overlap_add(self, images: ArrayType, tracks: Tracks) -> Kernel:
        """`kernel(patches)` is the adjoint of `extract`."""

    @abstractmethod
    def maximum(self, images: ArrayType, tracks: Tracks) -> Kernel:
        """`kernel(images)` is each window's largest entry, or NaN. Taps outside do not count."""

    @abstractmethod
    def maximum_backward(self, images: ArrayType, tracks: Tracks) -> Kernel:
        """`kernel(gradient, images, maxima)` adds each gradient at its window's first maximum."""

    def maxima(self, sizes: MaxPooling) -> Kernel | None:
        """`kernel(x)` gives the maxima, and if they are `located` also their places, as a tuple.

        A place is an int64 index into the flattened dims. A device may decline, by giving `None`.
        """
        return None

    def place_maxima(self, sizes: MaxPooling) -> Kernel:
        """`kernel(gradient, places)` is the gradient at `x`, for the places that `maxima` gave."""
        rows = math.prod(sizes.x.shape[: -len(sizes.dims)])
        planes = ArrayType((rows, math.prod(sizes.x.shape) // rows), sizes.x.dtype)
        index = ArrayType((rows, math.prod(sizes.result) // rows), "int64")
        scatter, reshape = self._backend.scatter_add(planes, index, 1), self._backend.reshape
        return lambda *given: reshape(
            scatter(*[reshape(array, index.shape) for array in given]), sizes.x.shape
        )

    @abstractmethod
    def empty(self, result: ArrayType) -> Array:
        """A new array whose elements are not set."""

    def convolution(self, method: str, sizes: ConvSizes, dtype: str) -> Kernel:
        """The kernel of one of the next three methods, for images or for volumes."""
        kernel: Kernel = (
            getattr(VolumeConvolution(self._backend, sizes, dtype), method)()
            if len(sizes.tracks) == 3
            else getattr(self, method)(sizes, dtype)
        )
        return kernel

    def with_bias(self, method: str, sizes: ConvSizes, dtype: str) -> Kernel | None:
        """`convolution`, whose kernel also takes a bias for each channel. A device may decline."""
        return None

    def convolve(self, sizes: ConvSizes, dtype: str) -> Kernel:
        """`kernel(images, filters)` gives the responses."""
        backend, result = self._backend, ArrayType(sizes.responses, dtype)
        parts = self._parts(self._plan_responses, sizes, dtype)
        is_tiled = self._is_tiled(sizes)

        def kernel(images: Array, filters: Array) -> Array:
            # A tile that sees only padding is left out, and its responses are zeros.
            out = backend.full(result, 0) if is_tiled else self.empty(result)
            for part, step in parts:
                backend.write(out[part.responses], step(images[part.images], filters))
            return out

        return kernel

    def convolve_to_images(self, sizes: ConvSizes, dtype: str) -> Kernel:
        """`kernel(responses, filters)` is the adjoint of `convolve` for fixed filters."""
        backend, result = self._backend, ArrayType(sizes.images, dtype)
        parts = self._parts(self._plan_images, sizes, dtype)
        # Neighbouring tiles see some of the same entries, so their terms are added.
        is_tiled = self._is_tiled(sizes)
        tiles = {ArrayType(part.sizes.images, dtype) for part, _ in parts if is_tiled}
        adders = {tile.shape: backend.pointwise(ADD, [tile, tile], dtype, tile) for tile in tiles}

        def kernel(responses: Array, filters: Array) -> Array:
            out = backend.full(result, 0) if is_tiled else self.empty(result)
            for part, step in parts:
                target, term = out[part.images], step(responses[part.responses], filters)
                backend.write(target, adders[term.shape](target, term) if is_tiled else term)
            return out

        return kernel

    def convolve_to_filters(self, sizes: ConvSizes, dtype: str) -> Kernel:
        """`kernel(responses, images)` is the adjoint of `convolve` for fixed images."""
        backend, result = self._backend, ArrayType(sizes.filters, dtype)
        parts = self._parts(self._plan_filters, sizes, dtype)
        add = backend.pointwise(ADD, [result, result], dtype, result)

        def kernel(responses: Array, images: Array) -> Array:
            terms = (step(responses[p.responses], images[p.images]) for p, step in parts)
            total = next(terms) if parts else backend.full(result, 0)
            for term in terms:
                add(total, term, out=total)
            return total

        return kernel

    def budget(self, sizes: ConvSizes) -> int:
        """About how many elements a copy of the images for one part of a convolution may have."""
        # Large filters are read once per part, so they pay for larger parts.
        return max(self._patch_budget, 4 * math.prod(sizes.filters))

    def _is_tiled(self, sizes: ConvSizes) -> bool:
        """Whether the patches of even one image are too many, so that images are cut into tiles."""
        return math.prod(patches_shape((1, sizes.inputs), sizes.tracks)) > 4 * self.budget(sizes)

    def _parts(
        self, make: _MakeKernel, sizes: ConvSizes, dtype: str
    ) -> list[tuple[_ConvPart, Kernel]]:
        """Runs of the batch or tiles of its images, each with its kernel."""
        down, across = sizes.tracks
        windows = max(1, self.budget(sizes) // max(1, sizes.inputs * down.taps * across.taps))
        if self._is_tiled(sizes):
            run = 1
            rows, columns = _cut(down, max(1, windows // across.windows)), _cut(across, windows)
        else:
            run = max(1, windows // max(1, down.windows * across.windows))
            rows, columns = ([_Stretch(slice(None), slice(None), t)] for t in sizes.tracks)
        parts = []
        for start, row, column in product(range(0, sizes.batch, run), rows, columns):
            count = min(run, sizes.batch - start)
            leading = slice(start, start + count), slice(None)
            images = (*leading, row.entries, column.entries)
            responses = (*leading, row.windows, column.windows)
            part_sizes = sizes._replace(batch=count, tracks=(row.track, column.track))
            parts.append(_ConvPart(images, responses, part_sizes))
        retain_bytes(_PART_BYTES * len(parts))
        steps = {each: make(each, dtype) for each in {part.sizes for part in parts}}
        return [(part, steps[part.sizes]) for part in parts]

    def _product(self, groups: int, rows: int, inner: int, columns: int, dtype: str) -> Kernel:
        """One matrix product per group."""
        a, b = ArrayType((groups, rows, inner), dtype), ArrayType((groups, inner, columns), dtype)
        result = ArrayType((groups, rows, columns), dtype)
        if inner == 1:
            # As in a depthwise convolution. BLAS is slow at outer products.
            return self._backend.pointwise(MUL, [a, b], dtype, result)
        return self._backend.matmul(a, b, result)

    def _plan_responses(self, sizes: ConvSizes, dtype: str) -> Kernel:
        groups, outputs, taps, windows = _matrix_sizes(sizes)
        extract = self.extract(ArrayType(sizes.images, dtype), sizes.tracks)
        multiply = self._product(groups, outputs, taps, windows, dtype)
        reshape, (batch, channels, *plane) = self._backend.reshape, sizes.responses

        def step(images: Array, filters: Array) -> Array:
            patches = reshape(extract(images), (groups, taps, windows))
            responses = multiply(reshape(filters, (groups, outputs, taps)), patches)
            return self._swap_leading(reshape(responses, (channels, batch, *plane)))

        return step

    def _plan_images(self, sizes: ConvSizes, dtype: str) -> Kernel:
        groups, outputs, taps, windows = _matrix_sizes(sizes)
        overlap_add = self.overlap_add(ArrayType(sizes.images, dtype), sizes.tracks)
        multiply = self._product(groups, taps, outputs, windows, dtype)
        reshape, shape = self._backend.reshape, patches_shape(sizes.images, sizes.tracks)

        def step(responses: Array, filters: Array) -> Array:
            transposed = self._backend.permute(reshape(filters, (groups, outputs, taps)), (0, 2, 1))
            patches = multiply(
                transposed, reshape(self._swap_leading(responses), (groups, outputs, windows))
            )
            return overlap_add(reshape(patches, shape))

        return step

    def _plan_filters(self, sizes: ConvSizes, dtype: str) -> Kernel:
        groups, outputs, taps, windows = _matrix_sizes(sizes)
        extract = self.extract(ArrayType(sizes.images, dtype), sizes.tracks)
        multiply = self._product(groups, outputs, windows, taps, dtype)
        reshape = self._backend.reshape

        def step(responses: Array, images: Array) -> Array:
            rows = reshape(self._swap_leading(responses), (groups, outputs, windows))
            patches = reshape(extract(images), (groups, taps, windows))
            return reshape(multiply(rows, self._backend.permute(patches, (0, 2, 1))), sizes.filters)

        return step

    def _swap_leading(self, array: Array) -> Array:
        return self._backend.permute(array, (1, 0, 2, 3))


def _matrix_sizes(sizes: ConvSizes) -> tuple[int, int, int, int]:
    """The groups, the filters in each, the entries of one filter, and the windows in the batch."""
    batch, _, *plane = sizes.responses
    taps = math.prod(sizes.filters[1:])
    return sizes.groups, sizes.outputs // sizes.groups, taps, batch * math.prod(plane)
