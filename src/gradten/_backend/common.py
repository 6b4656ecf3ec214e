"""Dtypes, sizes and checks that every back end uses."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from gradten._backend.protocol import Array
from gradten.errors import OutOfRangeError

HALF_FLOATS = frozenset({"float16", "bfloat16"})
FLOATS = HALF_FLOATS | {"float32", "float64"}
COMPLEX = frozenset({"complex64", "complex128"})
INEXACT = FLOATS | COMPLEX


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
    if math.prod(filter(None, shape)) * itemsize > sys.maxsize:
        raise MemoryError(f"an array of shape {shape} is larger than the address space")


def broadcast_shape(shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    """`np.broadcast_shapes`, which is slow even if all the shapes are the same."""
    return shapes[0] if len(set(shapes)) == 1 else np.broadcast_shapes(*shapes)


def require_in_range(indices: Array, size: int) -> None:
    """Raise for the first index outside `range(size)`. On a GPU this waits for the device."""
    if indices.size and (int(indices.min()) < 0 or int(indices.max()) >= size):
        raise out_of_range(int(indices[(indices < 0) | (indices >= size)][0]), size)


def out_of_range(index: int, size: int) -> OutOfRangeError:
    """The error for an `index` into a dim of `size`. The caller adds the operation's name."""
    remedy = "indices in a tensor do not count from the end" if index < 0 else None
    return OutOfRangeError(f"index {index} is out of range for size {size}", remedy=remedy)


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def split_shape(shape: Sequence[int], start: int, end: int) -> tuple[int, int, int]:
    """The shape as `[outer, size, inner]`, where `size` covers the axes from `start` to `end`."""
    return math.prod(shape[:start]), math.prod(shape[start:end]), math.prod(shape[end:])
