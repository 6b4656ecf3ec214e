"""The CPU: NumPy for small arrays, and compiled kernels on a thread pool for large ones."""

from gradten._backend.cpu.cpu_backend import CpuBackend
from gradten._backend.cpu.threads import get_num_threads, set_num_threads
from gradten._backend.protocol import Backend

__all__ = ["BACKEND", "get_num_threads", "set_num_threads"]

BACKEND: Backend = CpuBackend()
