"""NVIDIA GPUs, through CuPy and our own kernels. CuPy is imported when a device is asked for."""

from __future__ import annotations

import threading
from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gradten.errors import DeviceError

if TYPE_CHECKING:
    from gradten._backend.protocol import Backend

__all__ = [
    "backend",
    "current_device",
    "device_count",
    "empty_cache",
    "pinned_bytes",
    "raise_deferred",
]

_INSTALL = (
    'in a clone of gradten, run pip install ".[cuda12]" or pip install ".[cuda13]",'
    " whichever CUDA version nvidia-smi shows"
)
_NO_DEVICE_STATUS = 100  # cudaErrorNoDevice

_backends: dict[int, Backend] = {}
# Two back ends for one device would each miss the other's deferred errors.
_creating = threading.Lock()


def backend(index: int) -> Backend:
    """The back end of device `cuda:index`. A `DeviceError` says why there is none."""
    if index not in _backends:
        count = _count()
        if not 0 <= index < count:
            present = "cuda:0" if count == 1 else f"cuda:0 to cuda:{count - 1}"
            raise DeviceError(f"there is no device cuda:{index}", remedy=f"use {present}")

        from gradten._backend.cuda.cuda_backend import CudaBackend

        with _creating:
            if index not in _backends:
                _backends[index] = CudaBackend(index)
    return _backends[index]


def current_device() -> int:
    """The index that a bare "cuda" means in this thread, or a `DeviceError`."""
    _count()

    import cupy

    return cupy.cuda.runtime.getDevice()


def empty_cache() -> None:
    """Give the GPU's memory that no tensor uses back to the driver."""
    if _backends:
        import cupy

        cupy.get_default_memory_pool().free_all_blocks()


def pinned_bytes(size: int) -> NDArray[np.uint8]:
    """Host memory that a GPU can copy from directly."""
    memory: NDArray[np.uint8] = import_module("cupyx").empty_pinned((size,), np.uint8)
    return memory


def raise_deferred() -> None:
    """Raise an index error that any GPU has found and no read has reported. This may wait."""
    for each in list(_backends.values()):
        # Every read reports the device's error, even a read of no elements.
        each.to_host(each.from_host(np.empty(0, np.uint8)))


def device_count() -> int:
    """How many devices can be used: 0 without CuPy, a driver or a GPU."""
    try:
        return _count()
    except DeviceError:
        return 0


def _count() -> int:
    """The number of devices, which is at least 1, or a `DeviceError`."""
    try:
        import cupy
    except Exception as error:  # A broken installation fails in more ways than ImportError.
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            raise DeviceError("CUDA needs CuPy, which is not installed", remedy=_INSTALL) from None
        raise DeviceError("CUDA needs CuPy, which fails to import", remedy=_INSTALL) from error

    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except Exception as error:
        if getattr(error, "status", None) != _NO_DEVICE_STATUS:
            raise DeviceError(
                f"there is no working NVIDIA driver ({error})",
                remedy="install or update the driver, until nvidia-smi lists the GPU",
            ) from None
        count = 0
    if count == 0:
        raise DeviceError(
            "the NVIDIA driver finds no GPU", remedy="check nvidia-smi and CUDA_VISIBLE_DEVICES"
        )
    return count
