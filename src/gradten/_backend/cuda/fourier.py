"""`FourierBackend` on a GPU, through CuPy's use of cuFFT."""

from __future__ import annotations

from gradten._backend.cuda.device import Gpu, NotCapturable
from gradten._backend.fourier import FourierBackend, FourierTransform
from gradten._backend.protocol import Array, Backend, Kernel


class CudaFourier(FourierBackend):
    def __init__(self, backend: Backend, device: Gpu) -> None:
        super().__init__(backend, device.pin)
        self._device = device

    def _library(self, how: FourierTransform, norm: str) -> Kernel:
        fft, (*axes, last), size = self._xp.fft, how.axes, how.sizes[-1]

        def kernel(x: Array) -> Array:
            if self._device.capture.key is not None:
                raise NotCapturable("CuPy may free a plan's memory while a graph still uses it")
            if how.kind != "irfft":
                return getattr(fft, f"{how.kind}n")(x, axes=how.axes, norm=norm)
            # cuFFT's result is not defined unless the spectrum is that of real numbers. So the
            # parts that the CPU ignores are cleared, once the other axes have been transformed.
            x = fft.ifftn(x, axes=axes, norm=norm) if axes else x.copy()
            for place in (0,) if size % 2 else (0, size // 2):
                x.imag[(..., place, *[slice(None)] * (-1 - last))] = 0
            return fft.irfft(x, size, last, norm)

        return self._wrap(kernel)
