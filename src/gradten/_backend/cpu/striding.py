"""Read-only views whose elements may repeat. NumPy's own functions for them take microseconds."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gradten._backend.protocol import Array, Kernel

_Ints = tuple[int, ...]
# NumPy's stubs name only the keyword `write`, which takes three times as long as a position.
_set_writable: Callable[..., None] = np.ndarray.setflags


def with_strides(array: Array, shape: _Ints, strides: _Ints) -> Array:
    """A view that starts at the first element of `array`, and must stay within its elements."""
    if not (array.flags.forc and array.size):
        return np.lib.stride_tricks.as_strided(array, shape, strides, writeable=False)
    view = np.ndarray(shape, array.dtype, array, 0, strides)
    _set_writable(view, False)
    return view


def broadcast(array: Array, shape: _Ints) -> Array:
    """`np.broadcast_to`, without its checks."""
    if not shape:
        return np.broadcast_to(array, shape)
    return np.nditer(array, ("multi_index", "zerosize_ok"), itershape=shape, order="C").itviews[0]


def broadcaster(source: _Ints, dtype: np.dtype[np.generic], shape: _Ints) -> Kernel:
    """`kernel(array)` is `broadcast`, for an array of the shape `source` and of this dtype."""
    strides, step = [0] * len(shape), dtype.itemsize
    for axis in range(-1, -len(source) - 1, -1):
        strides[axis] = 0 if source[axis] == 1 else step
        step *= source[axis]
    if 0 in shape or not step:
        return lambda array: broadcast(array, shape)
    row_major = tuple(strides)

    def kernel(array: Array) -> Array:
        if not array.flags.c_contiguous:
            return broadcast(array, shape)
        view = np.ndarray(shape, dtype, array, 0, row_major)
        _set_writable(view, False)
        return view

    return kernel
