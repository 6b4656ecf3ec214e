"""`FourierBackend` on a GPU, through CuPy's use of cuFFT."""

from __future__ import annotations

from typing import Any

from gradten._backend.cuda.device import Gpu, NotCapturable
from gradten._backend.fourier import FourierBackend
from gradten._backend.protocol import Array, Backend


class CudaFourier(FourierBackend):
    def __init__(self, backend: Backend, device: Gpu) -> None:
        super().__init__(backend, device.pin)
        self._device = device

    def _library(self, kind: str, x: Array, **options: Any) -> Array:
        if self._device.capture.key is not None:
            raise NotCapturable("CuPy may free a plan's memory while a graph still uses it")
        fft, (*axes, last), norm = self._xp.fft, options["axes"], options["norm"]
        if kind != "irfft":
            return getattr(fft, f"{kind}n")(x, **options)
        # cuFFT's result is not defined unless the spectrum is that of real numbers. So the parts
        # that the CPU ignores are cleared, once the other axes have been transformed.
        x = fft.ifftn(x, axes=axes, norm=norm) if axes else x.copy()
        size = options["s"][-1]
        for place in (0,) if size % 2 else (0, size // 2):
            x.imag[(..., place, *[slice(None)] * (-1 - last))] = 0
        return fft.irfft(x, size, last, norm)
