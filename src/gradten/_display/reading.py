"""Bringing a bounded part of a tensor to the host, without calling any operation on it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradten._backend.slicing import Window
from gradten._core.dispatch import reveal
from gradten._core.type_aliases import Tensor

WHOLE = 1 << 22
"""A tensor of up to this many elements is read whole."""

SAMPLE = 1 << 18
"""Of a larger tensor, at most this many elements are read."""


def part(x: Tensor, window: Window) -> NDArray[Any]:
    """The `window` of a dense tensor, in a dtype that NumPy can print."""
    backend, data = x._meta.backend, reveal(x, "repr")
    values = backend.to_host(backend.slicing.view(window)(data) if window else data)
    return values.astype(np.float32) if values.dtype.name == "bfloat16" else values


def real_numbers(values: NDArray[Any]) -> NDArray[Any]:
    """What statistics and pictures show: the magnitudes of complex values, or else the values."""
    return np.abs(values) if values.dtype.kind == "c" else values


def entry_count(x: Tensor) -> int:
    """The number of entries of a sparse tensor."""
    return x._meta.backend.sparse.count(reveal(x, "repr"))


def entries(x: Tensor, which: range) -> tuple[NDArray[Any], NDArray[Any]]:
    """The coordinates and values of some entries of a sparse tensor."""
    backend = x._meta.backend
    coordinates, values = backend.sparse.entries(backend.sparse.part(reveal(x, "repr"), which))
    return backend.to_host(coordinates), backend.to_host(values)


def grid(shape: Sequence[int], whole: int = WHOLE) -> tuple[range, ...]:
    """Every position of each dim, or evenly spaced ones if there are more than `whole` in all."""
    ranges = [range(size) for size in shape]
    limit = whole if math.prod(shape) <= whole else SAMPLE
    while math.prod(map(len, ranges)) > limit:
        longest = max(range(len(shape)), key=lambda axis: len(ranges[axis]))
        # An odd step avoids sampling only one phase of a pattern whose period is a power of two.
        step = (ranges[longest].step * 5 // 4 + 1) | 1
        ranges[longest] = range(0, shape[longest], step)
    return tuple(ranges)
