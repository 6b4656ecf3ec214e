"""`FourierBackend` on the CPU."""

from __future__ import annotations

from typing import Any

import scipy.fft

from gradten._backend.cpu.threads import get_num_threads
from gradten._backend.fourier import FourierBackend
from gradten._backend.protocol import Array

_FUNCTIONS: dict[str, Any] = {
    "fft": scipy.fft.fftn,
    "ifft": scipy.fft.ifftn,
    "rfft": scipy.fft.rfftn,
    "irfft": scipy.fft.irfftn,
}


class CpuFourier(FourierBackend):
    def _library(self, kind: str, x: Array, **options: Any) -> Array:
        return _FUNCTIONS[kind](x, **options, workers=get_num_threads())
