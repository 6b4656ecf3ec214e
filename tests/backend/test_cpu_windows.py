"""The compiled convolutions and pooling against the NumPy ones, which `test_windows` checks."""

import math
from itertools import product

import numpy as np
import pytest

import gradten as gt
from gradten._backend.cpu import BACKEND, cpu_backend, numba_winograd
from gradten._backend.protocol import ArrayType
from gradten._backend.windows import ConvSizes, MaxPooling, Track, window_bounds
from tests.backend.support import LAYOUTS, assert_close, laid_out, normal


def track(size, taps, stride=1, padding=0, dilation=1, extra=0):
    windows = (size + 2 * padding - (taps - 1) * dilation - 1) // stride + 1
    return Track(size, taps, stride, padding, dilation, windows + extra)


def random_tracks(seed):
    rng = np.random.default_rng(seed)
    # Each row holds a size, the taps, a stride, a padding, a dilation, and a window past the end.
    rows = rng.integers([7, 1, 1, 0, 1, 0], [40, 5, 4, 5, 3, 2], (2, 6))
    return tuple(track(*row) for row in rows.tolist())


def both_kernels(monkeypatch, name, *arguments):
    for threshold in 0, math.inf:
        monkeypatch.setattr(cpu_backend, "COMPILE_FROM", threshold)
        yield getattr(BACKEND.windows, name)(*arguments)


SIZES = [
    *(
        ConvSizes(3, inputs, outputs, groups, random_tracks(seed))
        for seed, (inputs, outputs, groups) in enumerate(
            [(3, 7, 1), (4, 6, 2), (3, 3, 3), (2, 4, 2)] * 6
        )
    ),
    # Enough filters to fill lanes, alone and in groups, and then volumes.
    *(
        ConvSizes(3, inputs, outputs, groups, random_tracks(seed))
        for seed, (inputs, outputs, groups) in enumerate([(9, 25, 1), (12, 14, 2)] * 6)
    ),
    ConvSizes(2, 6, 7, 1, (track(6, 3, 2, 1), *random_tracks(1))),
    ConvSizes(2, 6, 7, 1, (track(5, 2, 1, 2, 2), track(6, 1, 2), track(9, 3, 2, 1))),
    # Enough planes of a depthwise convolution to fill lanes, and several bands of those.
    *(ConvSizes(3, 13, 13, 13, random_tracks(seed)) for seed in range(6)),
    ConvSizes(2, 17, 17, 17, (track(70, 5, 1, 2),) * 2),
    # Winograd's method: odd sizes, each padding, several panels, and a batch in parts.
    *(ConvSizes(5, 33, 41, 1, (track(23, 3, 1, p), track(26, 3, 1, 3 - p))) for p in range(3)),
    ConvSizes(9, 40, 75, 1, (track(20, 3, 1, 1),) * 2),
    # A batch that is padded in parts.
    ConvSizes(3, 5, 5, 1, (track(200, 2, 2, 1),) * 2),
    # Several steps of filters and of channels; several bands; rows longer than the workspace.
    ConvSizes(2, 50, 280, 1, (track(7, 3, 1, 1),) * 2),
    ConvSizes(1, 2, 2, 2, (track(150, 3, 1, 1),) * 2),
    ConvSizes(1, 2, 2, 2, (track(150, 3, 2, 1),) * 2),
    ConvSizes(1, 1, 1, 1, (track(1, 1), track(140_000, 2))),
    ConvSizes(300, 2, 3, 1, (track(2, 2),) * 2),
]


@pytest.mark.parametrize("index", range(len(SIZES)))
def test_convolutions(index, monkeypatch):
    sizes, layout = SIZES[index], LAYOUTS[index // 4 % len(LAYOUTS)]
    x, w, y = (normal(s, seed=1) for s in (sizes.images, sizes.filters, sizes.responses))
    operands = {"convolve": (x, w), "convolve_to_images": (y, w), "convolve_to_filters": (y, x)}
    for method, arrays in operands.items():
        compiled, _ = both_kernels(monkeypatch, "convolution", method, sizes, "float32")
        expected = BACKEND.windows.convolution(method, sizes, "float64")(
            *(a.astype("f8") for a in arrays)
        )
        actual = compiled(*(laid_out(array, layout) for array in arrays))
        assert_close(actual, expected, "float32", 32, scale=np.abs(expected).max())


@pytest.mark.parametrize(("taps", "stride", "groups"), [(3, 1, 1), (3, 2, 1), (5, 1, 40)])
def test_the_bits_do_not_depend_on_the_threads(taps, stride, groups):
    sizes, before = (
        ConvSizes(6, 40, 40, groups, (track(30, taps, stride, 1),) * 2),
        gt.get_num_threads(),
    )
    x, w, y = (normal(s) for s in (sizes.images, sizes.filters, sizes.responses))
    operands = {"convolve": (x, w), "convolve_to_images": (y, w), "convolve_to_filters": (y, x)}
    try:
        for method, arrays in operands.items():
            results = []
            for threads in 1, 3:
                gt.set_num_threads(threads)
                results.append(BACKEND.windows.convolution(method, sizes, "float32")(*arrays))
            np.testing.assert_array_equal(*results)
    finally:
        gt.set_num_threads(before)


def test_infinities_stay_infinite_in_winograds_method():
    sizes = ConvSizes(4, 32, 32, 1, (track(32, 3, 1, 1),) * 2)
    assert numba_winograd.suits(sizes)
    x, w = np.ones(sizes.images, "f4"), np.ones(sizes.filters, "f4")
    x[2, 0, 5, 5] = np.inf
    y = BACKEND.windows.convolve(sizes, "float32")(x, w)
    assert np.all(y[2, :, 4:7, 4:7] == np.inf)
    assert np.isfinite(y).sum() == y.size - 9 * 32
    gradient = BACKEND.windows.convolve_to_filters(sizes, "float32")(np.ones_like(y), x)
    assert np.all(gradient[:, 0] == np.inf)


@pytest.mark.parametrize("seed", range(13))
def test_max_pooling(seed, monkeypatch):
    tracks = random_tracks(seed) if seed else (track(150, 3, 2, 1),) * 2
    images = normal((2, 3, *(t.size for t in tracks))).round()
    images[0, 0], images[1, 1, 0, 1], images[1, 1, 1, 1] = -np.inf, np.nan, np.nan
    images, kind = laid_out(images, LAYOUTS[seed % 6]), ArrayType(images.shape, "float32")
    maxima, expected = (f(images) for f in both_kernels(monkeypatch, "maximum", kind, tracks))
    np.testing.assert_array_equal(maxima, expected)
    gradient = normal(maxima.shape, seed=1)
    kernels = both_kernels(monkeypatch, "maximum_backward", kind, tracks)
    assert_close(*(kernel(gradient, images, maxima) for kernel in kernels), "float32")


def maxima_one_by_one(x, dims):
    """Each window's first maximum or last NaN, and its place, by a loop over the windows."""
    places = np.arange(math.prod(x.shape[2:])).reshape(x.shape[2:])
    flat, found = x.reshape(*x.shape[:2], -1), []
    cuts = [[slice(*ends, getattr(d, "dilation", 1)) for ends in window_bounds(d)] for d in dims]
    for key in product(*cuts):
        seen = places[key].ravel()
        undefined = np.isnan(flat[..., seen])
        last = seen[::-1][undefined[..., ::-1].argmax(-1)]
        found.append(np.where(undefined.any(-1), last, seen[flat[..., seen].argmax(-1)]))
    found = np.stack(found, -1)
    return np.take_along_axis(flat, found, -1), found


@pytest.mark.parametrize(
    "dims",
    [
        (track(700, 150, 50, 20, 3),),
        (track(300, 2, 2),),
        ((500, 3),),
        (track(9, 3, 2, 1), track(11, 2, 1, 1, 2)),
        ((5, 2), (4, 7), (9, 4)),
    ],
)
def test_the_places_of_maxima(dims, monkeypatch):
    x = normal((2, 37, *(dim[0] for dim in dims))).round()
    x[0, 0], x[1, 35][x[1, 35] > 0] = -np.inf, np.nan
    channels_last = np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)
    sizes = MaxPooling(ArrayType(x.shape, "float32"), dims, True, True)
    expected = maxima_one_by_one(x, dims)
    for kernel, given in product(both_kernels(monkeypatch, "maxima", sizes), (x, channels_last)):
        for actual, right in zip(kernel(given), expected, strict=True):
            np.testing.assert_array_equal(actual, right.reshape(sizes.result))
