"""`FourierBackend` on the CPU: SciPy's transforms, and for many short lines a compiled kernel.

SciPy's build uses vectors of 128 bits, which leaves most of a modern processor's lanes idle.
"""

from __future__ import annotations

import scipy.fft

from gradten._backend.cpu import numba_fourier
from gradten._backend.cpu.cpu_backend import is_large
from gradten._backend.cpu.threads import get_num_threads
from gradten._backend.fourier import FourierBackend, FourierTransform
from gradten._backend.protocol import ArrayType, Kernel


class CpuFourier(FourierBackend):
    def transform(self, how: FourierTransform, x: ArrayType, result: ArrayType) -> Kernel:
        compiled = numba_fourier.transform(how, x, result) if is_large(x.shape) else None
        return compiled or super().transform(how, x, result)

    def _library(self, how: FourierTransform, norm: str) -> Kernel:
        sizes = how.sizes if how.kind == "irfft" else None
        if len(how.axes) > 1:
            several = getattr(scipy.fft, f"{how.kind}n")
            return lambda x: several(x, sizes, how.axes, norm, workers=get_num_threads())
        one, size, (axis,) = getattr(scipy.fft, how.kind), sizes and sizes[0], how.axes
        return lambda x: one(x, size, axis, norm, workers=get_num_threads())
