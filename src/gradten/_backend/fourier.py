"""Fourier transforms, and the overlapping frames that short-time transforms take of a signal."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal, NamedTuple

from gradten._backend.common import ceil_div
from gradten._backend.protocol import Array, ArrayType, Backend, Kernel


class FourierTransform(NamedTuple):
    """A discrete Fourier transform over `axes`, which count from the end, of these `sizes`.

    "fft" and "ifft" keep all bins. "rfft" takes real numbers, and keeps the first `n // 2 + 1` bins
    of the last of the axes. "irfft" takes that many, and gives real numbers.
    """

    kind: Literal["fft", "ifft", "rfft", "irfft"]
    axes: tuple[int, ...]
    sizes: tuple[int, ...]

    power: float
    """The sums are divided by this power of the number of their terms: 0, 0.5 or 1."""

    mirrored: float = 1
    """A factor on those bins of a half spectrum that also stand for a bin of the other half."""

    @property
    def scale(self) -> float:
        return float(math.prod(self.sizes) ** -self.power)

    def adjoint(self) -> FourierTransform:
        """The transform that takes the gradient of the result to that of the operand."""
        if self.kind == "rfft":
            return self._replace(kind="irfft", mirrored=self.mirrored / 2)
        if self.kind == "irfft":
            return self._replace(kind="rfft", mirrored=self.mirrored * 2)
        return self._replace(kind="ifft" if self.kind == "fft" else "fft")


class FourierBackend(ABC):
    """The conventions are those of `protocol`. Real numbers are float32 or float64."""

    def __init__(self, backend: Backend, wrap: Callable[[Kernel], Kernel]) -> None:
        """`wrap` puts a kernel in the context that the device needs."""
        self._backend, self._xp, self._wrap = backend, backend.xp, wrap

    @abstractmethod
    def _library(self, how: FourierTransform, norm: str) -> Kernel:
        """The transform by the device's library, without `mirrored`. `norm` is as in NumPy."""

    def transform(self, how: FourierTransform, x: ArrayType, result: ArrayType) -> Kernel:
        """`kernel(x)` is the transform. "fft" and "ifft" take real numbers too."""
        backend, kind = self._backend, how.kind
        if 0 in result.shape:
            return lambda _: backend.full(result, 0)
        power = 1 - how.power if kind.startswith("i") else how.power
        plain = self._library(how, {0: "backward", 0.5: "ortho", 1: "forward"}[power])
        if how.mirrored == 1:
            return plain
        mirrored = (..., slice(1, (how.sizes[-1] + 1) // 2), *[slice(None)] * (-1 - how.axes[-1]))

        def weigh(spectrum: Array) -> Array:
            part = spectrum[mirrored]
            self._xp.multiply(part, how.mirrored, out=part)
            return spectrum

        def kernel(array: Array) -> Array:
            if kind == "rfft":
                return weigh(plain(array))
            return plain(weigh(backend.astype(array, x.dtype)))

        return self._wrap(kernel)

    def frames(self, result: ArrayType, hop: int) -> Kernel:
        """`kernel(signal)` is a view of the last axis as rows that start `hop` elements apart."""
        as_strided = self._xp.lib.stride_tricks.as_strided

        def kernel(signal: Array) -> Array:
            *leading, step = signal.strides
            return as_strided(signal, result.shape, (*leading, step * hop, step))

        return self._wrap(kernel)

    def overlap_add(self, x: ArrayType, hop: int, result: ArrayType) -> Kernel:
        """`kernel(rows)` is the adjoint of `frames`: it adds each row at its place in a signal."""
        backend, add, (*_, count, width) = self._backend, self._xp.add, x.shape
        # Either each frame is added by itself, or else the same `hop` columns of all frames are.
        by_frames = count <= ceil_div(width, hop)

        def kernel(rows: Array) -> Array:
            signal = backend.full(result, 0)
            places = frames(signal)
            for start in range(count) if by_frames else range(0, width, hop):
                key = (..., start, slice(None)) if by_frames else (..., slice(start, start + hop))
                add(places[key], rows[key], out=places[key])
            return signal

        frames = self.frames(x, hop)
        return self._wrap(kernel)
