"""`cupy.cuda.nccl` for the emulated GPUs of a job's ranks. MPI moves the bytes."""

import ctypes
import os
import sys

import numpy as np

from tests import emulator
from tests.emulator import arrays

available = True

# As nccl.h numbers them.
NCCL_SUM, NCCL_MAX, NCCL_MIN = 0, 2, 3
NCCL_UINT8, NCCL_INT64, NCCL_FLOAT32, NCCL_FLOAT64 = 1, 4, 7, 8
_DTYPES = {NCCL_UINT8: "u1", NCCL_INT64: "i8", NCCL_FLOAT32: "f4", NCCL_FLOAT64: "f8"}
# NCCL compares floats by `fmaxf` and `fminf`, which drop NaN.
_OPS = {NCCL_SUM: np.sum, NCCL_MAX: np.fmax.reduce, NCCL_MIN: np.fmin.reduce}

calls = []


def install():
    emulator.install()
    sys.modules["cupy.cuda.nccl"] = sys.modules[__name__]


def get_unique_id():
    return os.urandom(128)


def _memory(address, count, datatype):
    dtype = np.dtype(_DTYPES[datatype])
    return np.frombuffer((ctypes.c_char * (count * dtype.itemsize)).from_address(address), dtype)


class NcclCommunicator:
    def __init__(self, ndev, commId, rank):
        from mpi4py import MPI

        self._world, self._device = MPI.COMM_WORLD, arrays.current_device()
        keys, devices = zip(*self._world.allgather((commId, self._device)), strict=True)
        if (ndev, rank) != (self._world.size, self._world.rank) or len(set(keys)) > 1:
            raise RuntimeError("NCCL_ERROR_INVALID_ARGUMENT")
        if len(set(devices)) < ndev:
            raise RuntimeError("NCCL_ERROR_INVALID_USAGE: duplicate GPU")

    def _all(self, address, count, datatype):
        if arrays.current_device() != self._device:
            raise RuntimeError("the stream is of another device")
        calls.append((count, _DTYPES[datatype]))
        return self._world.allgather(_memory(address, count, datatype))

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
        parts = self._all(sendbuf, count, datatype)
        _memory(recvbuf, count, datatype)[...] = _OPS[op](parts, 0)

    def broadcast(self, sendbuff, recvbuff, count, datatype, root, stream):
        _memory(recvbuff, count, datatype)[...] = self._all(sendbuff, count, datatype)[root]
