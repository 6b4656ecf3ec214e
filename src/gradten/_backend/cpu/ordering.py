"""`OrderingBackend` on the CPU."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gradten._backend.common import FLOATS
from gradten._backend.cpu import buffers
from gradten._backend.cpu.cpu_backend import is_large
from gradten._backend.cpu.quiet import quiet
from gradten._backend.ordering import FoldKind, OrderingBackend, ScanKind
from gradten._backend.protocol import Array, ArrayType, Kernel

_ACCUMULATED: dict[ScanKind, Any] = {
    "cumsum": np.add,
    "cumprod": np.multiply,
    "logcumsumexp": np.logaddexp,
}
_COMPARED: dict[FoldKind, Kernel] = {"amax": np.maximum, "amin": np.minimum}
_SHORT_ROW, _MANY_ROWS = 16, 256
_DOUBLES = {"f": np.dtype(np.float64), "c": np.dtype(np.complex128)}
# From this many elements on, packing them costs less than NumPy's stable sort does.
_PACKED_FROM = 2048
_LARGEST = np.iinfo(np.int32).max


class CpuOrdering(OrderingBackend):
    def _wrap(self, kernel: Kernel) -> Kernel:
        return quiet(kernel)

    def _accumulate(self, how: ScanKind, array: Array, axis: int) -> Array:
        # Terms are added one by one, so a float32 total would stall at 2**24.
        totals = buffers.empty(array.shape, _DOUBLES.get(array.dtype.kind, array.dtype))
        np.copyto(totals, array)
        return _ACCUMULATED[how].accumulate(totals, axis, None, totals)

    def scan(
        self, how: ScanKind, x: ArrayType, axis: int, reverse: bool, result: ArrayType
    ) -> Kernel:
        if how == "cumsum" and x.dtype in FLOATS and x == result and is_large(x.shape):
            from gradten._backend.cpu import numba_reduce

            return numba_reduce.cumsum(x, axis, reverse)
        return super().scan(how, x, axis, reverse, result)

    def fold(self, how: FoldKind, x: ArrayType, axes: tuple[int, ...], result: ArrayType) -> Kernel:
        """NumPy starts a loop for each row, so many short rows are compared column by column."""
        short = axes == (len(x.shape) - 1,) and 1 < x.shape[-1] <= _SHORT_ROW
        if how in _COMPARED and axes and not short and x.dtype in FLOATS and is_large(x.shape):
            from gradten._backend.cpu import numba_reduce

            return numba_reduce.reduce(how, x, axes, result)
        if how not in _COMPARED or not short or math.prod(result.shape) < _MANY_ROWS:
            return super().fold(how, x, axes, result)
        compare = _COMPARED[how]

        def kernel(array: Array) -> Array:
            first, second, *others = np.moveaxis(self._comparable(array, x), -1, 0)
            best = compare(first, second)
            for column in others:
                compare(best, column, out=best)
            return self._finish(best, result)

        return quiet(kernel)

    def argsort(self, x: ArrayType, axis: int, descending: bool, start: int, stop: int) -> Kernel:
        """Pack each element into an int64 above its index, since NumPy sorts those in vector code.

        No two of these are equal, so an unstable sort or a partition gives the stable order.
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
            pairs = np.left_shift(keys, 32, dtype=np.int64)
            pairs |= np.arange(length)
            if stop < length:
                pairs.partition(stop - 1)
            if stop - start > 1 or stop == length:
                pairs[..., :stop].sort()
            return np.moveaxis(pairs[..., start:stop] & _LARGEST, -1, axis)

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
