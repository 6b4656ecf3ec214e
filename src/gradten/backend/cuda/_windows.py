"""`WindowsBackend` on a GPU."""

from gradten.backend.cuda._device import Device
from gradten.backend.protocol import Backend


class CudaWindows:
    def __init__(self, backend: Backend, device: Device) -> None:
        self._backend = backend
        self._device = device
