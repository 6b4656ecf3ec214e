"""`OrderingBackend` on a GPU, through CuPy's reductions, scans and sorts."""

from __future__ import annotations

from gradten._backend.cuda.device import Gpu
from gradten._backend.ordering import OrderingBackend, ScanKind, along
from gradten._backend.protocol import Array, Backend, Kernel


class CudaOrdering(OrderingBackend):
    def __init__(self, backend: Backend, device: Gpu) -> None:
        super().__init__(backend)
        self._device = device

    def _wrap(self, kernel: Kernel) -> Kernel:
        return self._device.pin(kernel)

    def _accumulate(self, how: ScanKind, array: Array, axis: int) -> Array:
        if how != "logcumsumexp":
            return getattr(self._xp, how)(array, axis=axis)
        # CuPy accumulates only sums and products. Each step here doubles the terms in a total.
        totals, reach = array.copy(), 1
        while reach < array.shape[axis]:
            earlier, later = along(axis, slice(-reach)), along(axis, slice(reach, None))
            totals[later] = self._xp.logaddexp(totals[earlier], totals[later])
            reach *= 2
        return totals
