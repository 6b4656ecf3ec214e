"""`cupy.fft`, and the strided views that frames are."""

from types import SimpleNamespace

import numpy as np

from tests.emulator.arrays import on_device


def _irfft(a, n=None, axis=-1, norm=None):
    """cuFFT gives no defined result for a spectrum that is not that of real numbers."""
    edges = np.take(a, [0] if n % 2 else [0, n // 2], axis)
    assert not edges.imag.any(), "the first and the middle bin must be real"
    return np.fft.irfft(a, n, axis, norm)


def _as_strided(x, shape=None, strides=None):
    return x.view_of(np.lib.stride_tricks.as_strided(x.memory, shape, strides))


NAMES = {
    "fft": SimpleNamespace(
        irfft=on_device(_irfft),
        **{name: on_device(getattr(np.fft, name)) for name in ("fftn", "ifftn", "rfftn")},
    ),
    "lib": SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=_as_strided)),
}
