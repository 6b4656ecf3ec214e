"""Random arrays."""

from __future__ import annotations

import numpy as np

from gradten._backend.common import compute_dtype, numpy_dtype, require_addressable
from gradten._backend.protocol import Array, ArrayType

_SIGNIFICANT_BITS = {"float16": 11, "bfloat16": 8}


def uniform(result: ArrayType, rng: np.random.Generator) -> Array:
    """See `Backend.uniform`."""
    wide = numpy_dtype(compute_dtype(result.dtype))
    require_addressable(result.shape, wide.itemsize)
    samples = rng.random(result.shape, wide)
    if result.dtype in _SIGNIFICANT_BITS:
        # Rounding to 16 bits could give 1, so cut to a grid that the dtype holds exactly.
        grid = 1 << _SIGNIFICANT_BITS[result.dtype]
        samples = np.floor(samples * grid) / grid
    return np.asarray(samples, numpy_dtype(result.dtype))


def normal(result: ArrayType, rng: np.random.Generator) -> Array:
    """See `Backend.normal`."""
    wide = numpy_dtype(compute_dtype(result.dtype))
    require_addressable(result.shape, wide.itemsize)
    return np.asarray(rng.standard_normal(result.shape, wide), numpy_dtype(result.dtype))


def integers(result: ArrayType, rng: np.random.Generator, low: int, high: int) -> Array:
    """See `Backend.integers`."""
    dtype = numpy_dtype(result.dtype)
    require_addressable(result.shape, dtype.itemsize)
    return np.asarray(rng.integers(low, high, result.shape, dtype))
