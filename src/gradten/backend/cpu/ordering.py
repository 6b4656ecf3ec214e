"""`OrderingBackend` on the CPU."""

from gradten.backend.protocol import Backend


class CpuOrdering:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
