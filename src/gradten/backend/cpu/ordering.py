"""`OrderingBackend` on the CPU."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gradten.backend.array_ordering import ArrayOrdering
from gradten.backend.common import FLOATS
from gradten.backend.cpu.quiet import quiet
from gradten.backend.ordering import Scan
from gradten.backend.protocol import Array, ArrayType, Backend, Kernel

_ACCUMULATED: dict[Scan, Any] = {
    "cumsum": np.add,
    "cumprod": np.multiply,
    "logcumsumexp": np.logaddexp,
}
# From this many elements on, packing them costs less than NumPy's stable sort does.
_PACKED_FROM = 2048
_LARGEST = np.iinfo(np.int32).max


class CpuOrdering(ArrayOrdering):
    def __init__(self, backend: Backend) -> None:
        super().__init__(backend, np)

    def _prepared(self, kernel: Kernel) -> Kernel:
        return quiet(kernel)

    def _running(self, how: Scan, array: Array, axis: int) -> Array:
        # Terms are added one by one, so a float32 total would stall at 2**24.
        wide = np.float64 if array.dtype.kind == "f" else array.dtype
        return _ACCUMULATED[how].accumulate(array, axis, wide)

    def argsort(self, x: ArrayType, axis: int, descending: bool, start: int, stop: int) -> Kernel:
        """Sorts words that hold an element above its index, for which NumPy has vector code.

        No two words are equal, so an unstable sort or a partition gives the stable order.
        """
        length = x.shape[axis]
        fits = x.dtype not in ("float64", "int64") and length <= _LARGEST
        if not fits or start == stop or math.prod(x.shape) < _PACKED_FROM:
            return super().argsort(x, axis, descending, start, stop)

        def kernel(array: Array) -> Array:
            rows = np.moveaxis(array, axis, -1)
            keys = _float_keys(rows) if x.dtype in FLOATS else rows.astype(np.int32, "C")
            if descending:
                np.invert(keys, keys)
            words = np.left_shift(keys, 32, dtype=np.int64)
            words |= np.arange(length)
            if stop < length:
                words.partition(stop - 1)
            if stop - start > 1 or stop == length:
                words[..., :stop].sort()
            return np.moveaxis(words[..., start:stop] & _LARGEST, -1, axis)

        return quiet(kernel)


def _float_keys(x: Array) -> Array:
    """int32s in the order of the floats. Both zeros get one key, and every NaN the largest."""
    # Adding zero turns -0.0 into 0.0.
    values = np.add(x.astype(np.float32, copy=False), 0, order="C")
    missing = np.isnan(values)
    keys = values.view(np.int32)
    keys ^= (keys >> 31) & _LARGEST
    np.copyto(keys, _LARGEST, where=missing)
    return keys
