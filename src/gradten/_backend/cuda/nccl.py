"""Exchanges of GPU arrays between ranks. They go on the current stream, and nothing waits."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from gradten._backend import cuda, job
from gradten._backend.protocol import Array
from gradten.errors import DeviceError


def make_current(index: int) -> None:
    """Make a GPU the current one. Otherwise each kernel would return to GPU 0, and use it too."""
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
        self._backend, self._context = cuda.backend(index), cupy.cuda.Device(index)
        key = ranks.gather(self._nccl.get_unique_id() if ranks.rank == 0 else None)[0]
        with self._context:
            self._communicator = self._nccl.NcclCommunicator(ranks.size, key, ranks.rank)

    def reduce(self, array: Array, how: str) -> Array:
        dtype, op = (getattr(self._nccl, f"NCCL_{x.upper()}") for x in (array.dtype.name, how))
        return self._exchange(self._communicator.allReduce, array, array.size, dtype, op)

    def broadcast(self, array: Array, root: int) -> Array:
        size, dtype = array.size * array.itemsize, self._nccl.NCCL_UINT8
        return self._exchange(self._communicator.broadcast, array, size, dtype, root)

    def _exchange(self, collective: Callable[..., None], array: Array, *options: int) -> Array:
        with self._context:
            if not array.flags.c_contiguous:
                array = self._backend.astype(array, array.dtype.name)
            result = self._cupy.empty(array.shape, array.dtype)
            stream = self._cupy.cuda.get_current_stream().ptr
            collective(array.data.ptr, result.data.ptr, *options, stream)
        return result


communicator = cache(Communicator)
