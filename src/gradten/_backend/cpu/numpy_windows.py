"""Windows of small arrays, which NumPy reads through one table of places. See `WindowsBackend`.

A table has an index into the flattened operand for each tap of each window. So the windows are one
`take`, and its adjoint is one `bincount`.
"""

from __future__ import annotations

import math

import numpy as np

from gradten._backend.common import numpy_dtype
from gradten._backend.cpu.quiet import silence
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._backend.retention import retain
from gradten._backend.windows import ConvSizes, MaxPooling, Tracks, patches_shape, window_places

_largest: Kernel = np.maximum.reduce
_total: Kernel = np.add.reduce


def _flattened(tables: list[Array], sizes: tuple[int, ...]) -> Array:
    """One table `[window, tap]` for a flattened plane or volume, from one for each of its dims."""
    flat = tables[0]
    for table, size in zip(tables[1:], sizes[1:], strict=True):
        flat = (flat[:, None, :, None] * size + table[:, None]).reshape(len(flat) * len(table), -1)
    return flat


def _origins(shape: tuple[int, ...], rank: int) -> Array:
    """Where each plane or volume, which has the last `rank` dims, starts in a flattened array."""
    return np.arange(0, math.prod(shape), math.prod(shape[-rank:]))


def maxima(sizes: MaxPooling) -> Kernel:
    shape, rank, result = sizes.x.shape, len(sizes.dims), sizes.result
    within = _flattened([window_places(dim) for dim in sizes.dims], shape[-rank:])
    origins, taps = _origins(shape, rank), within.shape[1]
    if not sizes.located:
        by_taps = retain((within.T[:, None] + origins[:, None]).reshape(taps, *result).copy())
        return lambda x: _largest(x.take(by_taps), 0)
    table = retain((origins[:, None, None] + within).reshape(*result, taps))
    places = retain(np.tile(within.ravel(), len(origins)))
    starts, takes_last = retain(np.arange(0, table.size, taps).reshape(result)), sizes.indexed

    def kernel(x: Array) -> Array:
        windows = x.take(table)
        chosen = windows.argmax(-1)
        chosen += starts
        largest = windows.take(chosen)
        if takes_last and math.isnan(largest.item(largest.argmax())):
            last = starts + (taps - 1) - np.isnan(windows)[..., ::-1].argmax(-1)
            chosen = np.where(np.isnan(largest), last, chosen)
        return largest, places.take(chosen)

    return kernel


def _summer(x: ArrayType) -> Kernel:
    """`kernel(places, terms)` adds vectors into zeros. The place after the last is ignored."""
    (shape, dtype), size = x, math.prod(x.shape)
    narrow = numpy_dtype(dtype)
    return lambda places, terms: (
        np.bincount(places, terms, size + 1)[:size].astype(narrow).reshape(shape)
    )


def place_maxima(sizes: MaxPooling) -> Kernel:
    rank, add = len(sizes.dims), _summer(sizes.x)
    origins = retain(_origins(sizes.x.shape, rank).repeat(math.prod(sizes.result[-rank:])))
    return lambda gradient, places: silence().run(add, places.ravel() + origins, gradient.ravel())


def _patch_places(images: tuple[int, ...], tracks: Tracks) -> Array:
    """The table `[plane, tap, window]`. A tap in the padding has the place after the last."""
    size, tables = math.prod(images), []
    for track in tracks:
        starts = np.arange(track.windows) * track.stride - track.padding
        places = starts[:, None] + np.arange(track.taps) * track.dilation
        tables.append(np.where((places >= 0) & (places < track.size), places, size))
    within = _flattened(tables, images[2:]).T
    return np.minimum(_origins(images, len(tracks))[:, None, None] + within, size, order="C")


def _reader(images: ArrayType, table: Array) -> Kernel:
    """`kernel(images)` looks the table up, and reads 0 after the last place."""
    size = math.prod(images.shape)
    if table.size == size and np.array_equal(table.ravel(), np.arange(size)):
        shape = table.shape
        return lambda x: x.reshape(shape)
    zero = np.zeros(1, numpy_dtype(images.dtype))
    retain(table)
    if table.max() < size:
        return lambda x: x.take(table)
    return lambda x: np.concatenate((x.ravel(), zero)).take(table)


def _as_patches(images: ArrayType, tracks: Tracks) -> Array:
    table = _patch_places(images.shape, tracks)
    by_channel = table.reshape(*images.shape[:2], *table.shape[1:]).transpose(1, 2, 0, 3)
    return np.ascontiguousarray(by_channel).reshape(patches_shape(images.shape, tracks))


def extract(images: ArrayType, tracks: Tracks) -> Kernel:
    table, zero = retain(_as_patches(images, tracks)), np.zeros(1, numpy_dtype(images.dtype))
    return lambda x: np.concatenate((x.ravel(), zero)).take(table)


def overlap_add(images: ArrayType, tracks: Tracks) -> Kernel:
    places, add = retain(_as_patches(images, tracks).ravel()), _summer(images)
    return lambda patches: silence().run(add, places, patches.ravel())


def convolution(method: str, sizes: ConvSizes, dtype: str) -> Kernel:
    """The kernel of `WindowsBackend.convolution`, which may also be given a bias."""
    images, responses, weights = ArrayType(sizes.images, dtype), sizes.responses, sizes.filters
    windows, column = math.prod(responses[2:]), (-1, *(1,) * len(sizes.tracks))
    matrices = sizes.groups, sizes.outputs // sizes.groups, math.prod(weights[1:])
    rows = sizes.batch, *matrices[:2], windows
    table = _patch_places(sizes.images, sizes.tracks).reshape(*rows[:2], -1, windows)
    if method == "convolve_to_filters":
        read = _reader(images, table)

        def to_filters(given: Array, x: Array) -> Array:
            terms = given.reshape(rows) @ read(x).mT
            return (terms if len(terms) == 1 else _total(terms, 0)).reshape(weights)

        return lambda given, x: silence().run(to_filters, given, x)
    if method == "convolve":
        read = _reader(images, table)

        def kernel(x: Array, filters: Array, bias: Array) -> Array:
            y = (filters.reshape(matrices) @ read(x)).reshape(responses)
            return y if bias is None else np.add(y, bias.reshape(column), y)
    else:
        places, add = retain(table.ravel()), _summer(images)

        def kernel(x: Array, filters: Array, bias: Array) -> Array:
            y = add(places, (filters.reshape(matrices).mT @ x.reshape(rows)).ravel())
            return y if bias is None else np.add(y, bias.reshape(column), y)

    return lambda x, filters, bias=None: silence().run(kernel, x, filters, bias)
