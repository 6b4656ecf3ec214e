"""What is the same on NumPy and CuPy."""

from __future__ import annotations

import math
import sys
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from gradten._backend.faults import out_of_range
from gradten._backend.protocol import Array, ArrayType, Capturable, CapturedGraph, Kernel

HALF_FLOATS = frozenset({"float16", "bfloat16"})
FLOATS = HALF_FLOATS | {"float32", "float64"}


@cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    """The dtype called `name`. Only bfloat16 needs ml_dtypes, so only it pays for the import."""
    if name == "bfloat16":
        import_module("ml_dtypes")  # Registers the name with NumPy.
    return np.dtype(name)


def compute_dtype(name: str) -> str:
    """The dtype that arithmetic on `name` is done in."""
    return "float32" if name in HALF_FLOATS else name


def require_addressable(shape: tuple[int, ...], itemsize: int) -> None:
    """Raise `MemoryError` for the sizes that NumPy and CuPy refuse with a `ValueError`."""
    if math.prod(size for size in shape if size) * itemsize > sys.maxsize:
        raise MemoryError(f"an array of shape {shape} is larger than the address space")


def require_in_range(indices: Array, size: int) -> None:
    """Raise for the first index outside `range(size)`. On a GPU this waits for the device."""
    if indices.size and (int(indices.min()) < 0 or int(indices.max()) >= size):
        raise out_of_range(int(indices[(indices < 0) | (indices >= size)][0]), size)


class ArrayBackend:
    """The part of `protocol.Backend` that only needs the array module `xp`."""

    def __init__(self, xp: ModuleType) -> None:
        self.xp = xp

    captures = False

    def capture(self, function: Capturable) -> CapturedGraph | None:
        return None

    def write(self, target: Array, source: Array) -> None:
        # NumPy's own care for overlap misses vectors whose strides differ.
        self.xp.copyto(target, source.copy() if self.overlaps(target, source) else source)

    def overlaps(self, a: Array, b: Array) -> bool:
        return bool(self.xp.may_share_memory(a, b))

    def writable(self, view: Array) -> Array:
        if isinstance(view, np.ndarray) and not view.flags.writeable:
            view.flags.writeable = True
        return view

    def astype(self, array: Array, dtype: str) -> Array:
        return array.astype(numpy_dtype(dtype))

    def full(self, result: ArrayType, value: float) -> Array:
        dtype = numpy_dtype(result.dtype)
        require_addressable(result.shape, dtype.itemsize)
        return self.xp.full(result.shape, value, dtype)

    def reshape(self, array: Array, shape: tuple[int, ...]) -> Array:
        return array.reshape(shape)

    def reshaper(self, shape: tuple[int, ...]) -> Kernel:
        return partial(self.reshape, shape=shape)

    def permute(self, array: Array, axes: tuple[int, ...]) -> Array:
        return array.transpose(axes)

    def permuter(self, axes: tuple[int, ...]) -> Kernel:
        return lambda array: array.transpose(axes)

    def diagonal(self, array: Array, offset: int, first: int, second: int) -> Array:
        return array.diagonal(offset, first, second)

    def broadcast(self, array: Array, shape: tuple[int, ...]) -> Array:
        return self.xp.broadcast_to(array, shape)
