"""A job's exchanges of GPU arrays. They are queued on the current stream, and nothing waits."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import Any

from gradten._backend import cuda, job
from gradten._backend.protocol import Array
from gradten.errors import DeviceError


def make_current(index: int) -> None:
    """Leaving `with Device(n)` returns to the current GPU, and would make a context on GPU 0."""
    if index < cuda.device_count():  # Otherwise the first use of the device says what is wrong.
        import cupy

        cupy.cuda.Device(index).use()


class Communicator:
    """The exchanges of `job.RankGroup`, for the arrays of one GPU. All ranks make it together."""

    def __init__(self, index: int) -> None:
        import cupy

        ranks, self._cupy = job.current(), cupy
        self._nccl: Any = import_module("cupy.cuda.nccl")
        if not all(ranks.gather(self._nccl.available)):
            raise DeviceError(
                "ranks exchange CUDA tensors by NCCL, which CuPy cannot load on each of them",
                remedy="pip install nvidia-nccl-cu12, or nvidia-nccl-cu13",
            )
        self._backend, self._entered = cuda.backend(index), cupy.cuda.Device(index)
        key = ranks.gather(self._nccl.get_unique_id() if ranks.rank == 0 else None)[0]
        with self._entered:
            self._communicator = self._nccl.NcclCommunicator(ranks.size, key, ranks.rank)

    def reduce(self, array: Array, how: str) -> Array:
        dtype, op = (
            getattr(self._nccl, f"NCCL_{word.upper()}") for word in (array.dtype.name, how)
        )
        with self._entered:
            source = self._packed(array)
            result = self._cupy.empty(array.shape, array.dtype)
            stream = self._cupy.cuda.get_current_stream().ptr
            self._communicator.allReduce(
                source.data.ptr, result.data.ptr, array.size, dtype, op, stream
            )
        return result

    def broadcast(self, array: Array, root: int) -> Array:
        size, dtype = array.size * array.itemsize, self._nccl.NCCL_UINT8
        with self._entered:
            source = self._packed(array)
            result = self._cupy.empty(array.shape, array.dtype)
            stream = self._cupy.cuda.get_current_stream().ptr
            self._communicator.broadcast(
                source.data.ptr, result.data.ptr, size, dtype, root, stream
            )
        return result

    def _packed(self, array: Array) -> Array:
        return array if array.flags.c_contiguous else self._backend.astype(array, array.dtype.name)


communicator = cache(Communicator)
