"""Random arrays. Large ones come from compiled kernels, which are imported on demand."""

from __future__ import annotations

import math
from types import ModuleType

import numpy as np

from gradten._backend.common import compute_dtype, numpy_dtype, require_addressable
from gradten._backend.protocol import Array, ArrayType

NORMAL_KERNEL_FROM = 1 << 16
"""From this many elements on, normal samples come from our kernel, and differ from NumPy's."""

PCG64_FACTOR = 0x2360ED051FC65DA44385DF649FCCF645
"""What each step of the generator multiplies its state by."""

_GRIDS = {"float16": 1 << 11, "bfloat16": 1 << 8}
_WIDEST_SPAN = (1 << 31) - 1


def _kernels() -> ModuleType:
    from gradten._backend.cpu import numba_sampling

    return numba_sampling


def _count(shape: tuple[int, ...], dtype: str) -> int:
    """The number of elements, if an array can have so many."""
    count = math.prod(shape)
    if not 0 < count < 1 << 28:
        require_addressable(shape, numpy_dtype(compute_dtype(dtype)).itemsize)
    return count


def uniform(result: ArrayType, rng: np.random.Generator, compiled: bool) -> Array:
    """See `Backend.uniform`. Whether it is `compiled` changes no number."""
    shape, dtype = result
    # Rounding to 16 bits could give 1, so cut to a grid that the dtype holds exactly.
    grid = _GRIDS.get(dtype, 0)
    if _count(shape, dtype) and compiled:
        return _kernels().uniform(result, rng, grid)
    if not grid:
        return rng.random(shape, numpy_dtype(dtype))
    return np.asarray(np.floor(rng.random(shape, np.float32) * grid) / grid, numpy_dtype(dtype))


def normal(result: ArrayType, rng: np.random.Generator) -> Array:
    """See `Backend.normal`."""
    shape, dtype = result
    if _count(shape, dtype) >= NORMAL_KERNEL_FROM:
        return _kernels().normal(result, rng)
    samples = rng.standard_normal(shape, numpy_dtype(compute_dtype(dtype)))
    return np.asarray(samples, numpy_dtype(dtype))


def integers(
    result: ArrayType, rng: np.random.Generator, low: int, high: int, compiled: bool
) -> Array:
    """See `Backend.integers`. Whether it is `compiled` changes no number."""
    shape, dtype = result
    if (
        _count(shape, dtype)
        and compiled
        and dtype in ("int32", "int64")
        and 1 < high - low <= _WIDEST_SPAN
    ):
        return _kernels().integers(result, rng, low, high)
    return np.asarray(rng.integers(low, high, shape, numpy_dtype(dtype)))


def permutation(n: int, compiled: bool, rng: np.random.Generator) -> Array:
    """See `FusedBackend.permutation`. Whether it is `compiled` changes no number."""
    if compiled and 1 < n <= _WIDEST_SPAN:
        return _kernels().permutation(n, rng)
    return rng.permutation(n)


def survivors(shape: tuple[int, ...], compiled: bool, rng: np.random.Generator, p: float) -> Array:
    """See `FusedBackend.survivors`. Whether it is `compiled` changes no number."""
    if _count(shape, "float32") and compiled:
        return _kernels().survivors(shape, rng, p)
    return np.asarray(rng.random(shape, np.float32) >= p)
