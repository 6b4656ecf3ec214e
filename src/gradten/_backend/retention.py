"""The arrays that kernels keep between calls, counted so that the cache of plans can weigh them."""

from __future__ import annotations

import threading
from collections.abc import Callable

from gradten._backend.protocol import Array

LARGEST_CONSTANT = 1 << 22
"""A constant of more bytes is made again for each call, so that no plan keeps it."""


class _Count(threading.local):
    total = 0


_count = _Count()


def retain(array: Array) -> Array:
    """Count `array` as kept by the kernel that is being made, and return it."""
    retain_bytes(array.nbytes)
    return array


def retain_bytes(size: int) -> None:
    """Note that the kernel that is being made will keep `size` bytes."""
    _count.total += size


def bytes_retained() -> int:
    """The running total in this thread. Its growth while a plan is made is that plan's weight."""
    return _count.total


def constant(make: Callable[[], Array], size: int) -> Callable[[], Array]:
    """A function that gives `make()`, an array of `size` bytes that nobody may write to."""
    if size > LARGEST_CONSTANT:
        return make
    retain_bytes(size)
    array = make()
    return lambda: array
