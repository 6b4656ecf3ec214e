"""The kernels over sliding windows, on both devices, against loops over every tap."""

from itertools import product

import numpy as np
import pytest

from gradten._backend import cpu
from gradten._backend.cuda import windows
from gradten._backend.windows import ConvSizes, Track, patches_shape
from tests.backend import nvrtc
from tests.emulator import fixtures
from tests.emulator.fixtures import LAYOUTS, check, place, sample, type_of

gpu = fixtures.gpu

TRACKS = {
    "overlapping": (Track(5, 3, 1, 1, 1, 5), Track(4, 2, 1, 0, 2, 2)),
    "with gaps": (Track(7, 2, 3, 1, 1, 3), Track(6, 1, 2, 0, 1, 2)),
    "past the end": (Track(1, 1, 1, 0, 1, 1), Track(6, 3, 2, 0, 1, 3)),
    "around the entries": (Track(2, 2, 1, 1, 3, 1), Track(3, 2, 1, 0, 1, 2)),
}
each_geometry = pytest.mark.parametrize("tracks", TRACKS.values(), ids=TRACKS)


@pytest.fixture(params=["cpu", "cuda"])
def backend(request):
    return cpu.BACKEND if request.param == "cpu" else request.getfixturevalue("gpu")


def taps_inside(tracks):
    """The tap, the window and the place that it reads, each as a row and a column."""
    down, across = (
        [
            (tap, window, at)
            for window, tap in product(range(t.windows), range(t.taps))
            if 0 <= (at := window * t.stride + tap * t.dilation - t.padding) < t.size
        ]
        for t in tracks
    )
    return [tuple(zip(a, b, strict=True)) for a, b in product(down, across)]


def images_for(tracks):
    return sample((2, 3, *(track.size for track in tracks)), "float32")


@each_geometry
def test_extract_and_its_adjoint(backend, tracks):
    images = images_for(tracks)
    patches = sample(patches_shape(images.shape, tracks), "float32", 1)
    extracted, added = np.zeros_like(patches), np.zeros(images.shape)
    for tap, window, at in taps_inside(tracks):
        extracted[:, *tap, :, *window] = images[:, :, *at].T
        added[:, :, *at] += patches[:, *tap, :, *window].T
    extract = backend.windows.extract(type_of(images), tracks)
    overlap_add = backend.windows.overlap_add(type_of(images), tracks)
    for layout in LAYOUTS:
        check(backend, extract(place(backend, images, layout)), extracted, "float32", 0)
        check(backend, overlap_add(place(backend, patches, layout)), added, "float32")


@each_geometry
def test_the_first_maximum_takes_the_gradient(backend, tracks):
    images = images_for(tracks).round()
    images[0, 0], images[1, 1, 0, 1] = -np.inf, np.nan
    gradient = sample((2, 3, *(track.windows for track in tracks)), "float32", 1)
    gradient[1, 2, 0, 0] = np.inf
    maxima, routed = np.full_like(gradient, -np.inf), np.zeros(images.shape)
    for index in np.ndindex(maxima.shape):
        places = [(*index[:2], *at) for _, window, at in taps_inside(tracks) if window == index[2:]]
        if places:
            best = places[np.argmax([images[at] for at in places])]
            maxima[index] = images[best]
            routed[best] += gradient[index]
    x = place(backend, images, "transposed")
    y = backend.windows.maximum(type_of(images), tracks)(x)
    check(backend, y, maxima, "float32", 0)
    backward = backend.windows.maximum_backward(type_of(images), tracks)
    check(backend, backward(place(backend, gradient, "stepped"), x, y), routed, "float32")


@pytest.mark.parametrize("groups", [1, 4])
def test_convolutions_of_a_batch_in_several_runs(backend, groups, monkeypatch):
    sizes = ConvSizes(5, 4, 4, groups, TRACKS["overlapping"])
    kernels = backend.windows
    monkeypatch.setattr(kernels, "_patch_budget", 500)
    assert len(kernels._parts(kernels._plan_filters, sizes, "float32")) == 3
    shapes = sizes.images, sizes.filters, sizes.responses
    x, w, y = (sample(shape, "float32", seed) for seed, shape in enumerate(shapes))
    to_x, to_w, to_y = map(np.zeros, shapes)
    each = sizes.inputs // groups
    for (tap, window, at), out, own in product(taps_inside(sizes.tracks), range(4), range(each)):
        channel = out // each * each + own
        to_y[:, out, *window] += x[:, channel, *at] * w[out, own, *tap]
        to_x[:, channel, *at] += y[:, out, *window] * w[out, own, *tap]
        to_w[out, own, *tap] += y[:, out, *window] @ x[:, channel, *at]
    x, w, y = (place(backend, array) for array in (x, w, y))
    check(backend, kernels.convolve(sizes, "float32")(x, w), to_y, "float32")
    check(backend, kernels.convolve_to_images(sizes, "float32")(y, w), to_x, "float32")
    check(backend, kernels.convolve_to_filters(sizes, "float32")(y, x), to_w, "float32")


@nvrtc.needs_nvrtc
def test_the_kernels_compile_for_a_gpu():
    kinds = product(windows.OPERANDS, ["float32", "float64"])
    nvrtc.assert_assembles_in_registers([windows.source(*kind) for kind in kinds], nvrtc.OLDEST)
