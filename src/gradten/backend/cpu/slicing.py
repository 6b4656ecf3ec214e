"""`SlicingBackend` on the CPU."""

from gradten.backend.protocol import Backend


class CpuSlicing:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
