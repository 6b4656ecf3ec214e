"""`WindowsBackend` on the CPU."""

from gradten.backend.protocol import Backend


class CpuWindows:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
