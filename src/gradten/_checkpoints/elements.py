"""The element types of safetensors, and the dtype of gradten that each is loaded as."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from gradten._backend.common import numpy_dtype
from gradten.errors import CheckpointError

_NATIVE = {
    "BOOL": "bool",
    "U8": "uint8",
    "I8": "int8",
    "I16": "int16",
    "I32": "int32",
    "I64": "int64",
    "F16": "float16",
    "BF16": "bfloat16",
    "F32": "float32",
    "F64": "float64",
    "C64": "complex64",
}
# For each type that gradten lacks: NumPy's type for it, and a dtype that holds its values exactly.
# Only U64 has no such dtype, so its values are checked.
_WIDENED: dict[str, tuple[type[Any], str]] = {
    "U16": (np.uint16, "int32"),
    "U32": (np.uint32, "int64"),
    "U64": (np.uint64, "int64"),
    "F8_E4M3": (ml_dtypes.float8_e4m3fn, "bfloat16"),
    "F8_E4M3FNUZ": (ml_dtypes.float8_e4m3fnuz, "bfloat16"),
    "F8_E5M2": (ml_dtypes.float8_e5m2, "bfloat16"),
    "F8_E5M2FNUZ": (ml_dtypes.float8_e5m2fnuz, "bfloat16"),
    "F8_E8M0": (ml_dtypes.float8_e8m0fnu, "bfloat16"),
}

CODES = {name: code for code, name in _NATIVE.items()}
"""The type that each of gradten's dtypes is saved as. safetensors has none for complex128."""

STORED: dict[str, np.dtype[Any]] = {
    **{code: numpy_dtype(name) for code, name in _NATIVE.items()},
    **{code: np.dtype(stored) for code, (stored, _) in _WIDENED.items()},
}
"""NumPy's type for the bytes in the file, for each type that can be loaded."""


def loaded_as(key: str, code: str) -> str:
    """The name of the dtype that the entry `key` gets."""
    if code not in STORED:
        raise _load_error(key, f"has the dtype {code!r}, which gradten lacks")
    return _NATIVE[code] if code in _NATIVE else _WIDENED[code][1]


def loaded_itemsize(code: str) -> int:
    """The bytes that an element takes once it is loaded, or 1 if the type cannot be loaded."""
    return numpy_dtype(loaded_as("", code)).itemsize if code in STORED else 1


def widen(key: str, code: str, array: NDArray[Any]) -> NDArray[Any]:
    """The same values in the dtype that the entry is loaded as. `array` is left as it is."""
    if code == "BOOL" and array.view(np.uint8).max(initial=0) > 1:
        return np.asarray(array.view(np.uint8) != 0)
    if code in _NATIVE:
        return array
    if code == "U64":
        if (largest := int(array.max(initial=0))) > np.iinfo(np.int64).max:
            raise _load_error(key, f"has the dtype 'U64' and holds {largest}, too large for int64")
        return array.view(np.int64)
    return array.astype(numpy_dtype(loaded_as(key, code)))


def _load_error(key: str, reason: str) -> CheckpointError:
    return CheckpointError(f"{key!r} {reason}", remedy=f"load the others with skip=[{key!r}]")
