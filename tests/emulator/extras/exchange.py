"""DLPack. A capsule is of the host memory that stands for the device's."""

from gradten._backend import dlpack
from tests.emulator import arrays


def _export(array, *, stream=None, max_version=None):
    arrays.resident(array)  # Else CuPy would order the stream of another device.
    return dlpack.export(array.memory, max_version)


def _from_dlpack(source):
    kind, index = source.__dlpack_device__()
    if kind != dlpack.CUDA:
        raise TypeError("CuPy takes only a GPU's arrays")
    return arrays.ndarray(dlpack.view_of(source), index)


arrays.ndarray.__dlpack__ = _export
arrays.ndarray.__dlpack_device__ = lambda array: (dlpack.CUDA, array.device.id)

NAMES = {"from_dlpack": _from_dlpack}
