"""`OrderingBackend` on a GPU, through CuPy's reductions, scans and sorts."""

from __future__ import annotations

from gradten._backend.array_ordering import ArrayOrdering, along
from gradten._backend.cuda.device import Device
from gradten._backend.ordering import ScanKind
from gradten._backend.protocol import Array, Backend, Kernel


class CudaOrdering(ArrayOrdering):
    def __init__(self, backend: Backend, device: Device) -> None:
        super().__init__(backend, device.cupy)
        self._device = device

    def _prepared(self, kernel: Kernel) -> Kernel:
        return self._device.pinned(kernel)

    def _running(self, how: ScanKind, array: Array, axis: int) -> Array:
        if how != "logcumsumexp":
            return getattr(self._xp, how)(array, axis=axis)
        # CuPy accumulates only sums and products. Each step here doubles the terms in a total.
        totals, reach = array.copy(), 1
        while reach < array.shape[axis]:
            earlier, later = along(axis, slice(-reach)), along(axis, slice(reach, None))
            totals[later] = self._xp.logaddexp(totals[earlier], totals[later])
            reach *= 2
        return totals
