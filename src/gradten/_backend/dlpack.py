"""Host arrays through DLPack. NumPy does the work, and is given bfloat16 as uint16."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradten._backend.common import numpy_dtype
from gradten.errors import DTypeError

# Device types and type codes, as dlpack.h numbers them.
HOST, CUDA, PINNED_HOST, MANAGED = 1, 2, 3, 13
_INT, _UINT, _FLOAT, _BFLOAT, _COMPLEX, _BOOL = 0, 1, 2, 4, 5, 6
_CODES = {_INT: "int", _UINT: "uint", _FLOAT: "float", _BFLOAT: "bfloat", _COMPLEX: "complex"}
_VERSION = (1, 0)


class _DLTensor(ctypes.Structure):
    """The first fields of a `DLTensor`."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


class _DLManagedTensor(ctypes.Structure):
    """The first fields of a `DLManagedTensorVersioned`."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _DLTensor),
    )


_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _tensor_in(capsule: object) -> _DLTensor:
    if _is_named(capsule, b"dltensor"):
        return _DLTensor.from_address(_address(capsule, b"dltensor"))
    if not _is_named(capsule, b"dltensor_versioned"):
        raise BufferError("__dlpack__ returned no DLPack capsule, or one that has been used")
    managed = _DLManagedTensor.from_address(_address(capsule, b"dltensor_versioned"))
    if managed.version[0] > _VERSION[0]:
        raise BufferError(f"DLPack version {managed.version[0]} is not supported")
    tensor: _DLTensor = managed.tensor
    return tensor


def export(array: NDArray[Any], max_version: tuple[int, int] | None) -> object:
    """A capsule on the memory of `array`."""
    if array.dtype.name != "bfloat16":
        return array.__dlpack__(max_version=max_version)
    capsule = array.view(np.uint16).__dlpack__(max_version=max_version)
    _tensor_in(capsule).code = _BFLOAT
    return capsule


class _Producer:
    """A capsule, in the form that `np.from_dlpack` takes."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: object) -> Any:
        return self._capsule


def view_of(source: Any) -> NDArray[Any]:
    """An array on the memory of `source`, which is on the host and has `__dlpack__`."""
    if isinstance(source, np.ndarray):
        return source.view(np.ndarray)
    try:
        capsule = source.__dlpack__(max_version=_VERSION)
    except TypeError:
        capsule = source.__dlpack__()
    tensor = _tensor_in(capsule)
    code, bits = tensor.code, tensor.bits
    if (code, bits) == (_BFLOAT, 16):
        tensor.code = _UINT
        return np.from_dlpack(_Producer(capsule)).view(numpy_dtype("bfloat16"))
    is_known = bits >= 64 if code == _COMPLEX else code in (_INT, _UINT, _FLOAT, _BOOL)
    if not is_known or bits < 8:
        name = f"{_CODES[code]}{bits}" if code in _CODES else f"DLPack's {bits}-bit type {code}"
        raise no_such_dtype(name)
    return np.from_dlpack(_Producer(capsule))


def no_such_dtype(name: str) -> DTypeError:
    return DTypeError(f"{name} is no gradten dtype", remedy="convert it first, as to float32")
