"""Copying an array to another of any strides, in blocks and on all threads if it is large."""

from __future__ import annotations

import sys

import numpy as np

from gradten._backend.cpu.quiet import silence
from gradten._backend.protocol import Array

COMPILE_FROM = 1 << 14
"""The number of elements from which a copy with strides is compiled."""

# NumPy copies and fills dense memory as fast as one thread can, so only a size that several threads
# share is worth a kernel. Even that is not worth the time that loading the compiler takes.
_DENSE_BYTES = 1 << 18
_POOL = "gradten._backend.cpu.pool"


def copy_into(target: Array, source: Array) -> Array:
    """Copy `source`, which broadcasts and shares no memory with `target`. Gives `target`."""
    if target.dtype != source.dtype:
        silence().run(np.copyto, target, source, "unsafe")
    elif target.size < COMPILE_FROM or not _copy_in_tiles(target, source):
        np.copyto(target, source)
    return target


def fill(target: Array, value: complex) -> Array:
    """Set each element to `value`. Gives `target`."""
    return copy_into(target, silence().run(np.full, (), value, target.dtype))


def _copy_in_tiles(target: Array, source: Array) -> bool:
    """Use the compiled kernel, and say so, if it is the faster way."""
    shape, strides, flags = target.shape, source.strides, target.flags
    is_dense = flags.forc and (strides == target.strides or not any(strides))
    if not flags.writeable or (
        (is_dense and target.nbytes < _DENSE_BYTES)
        or (_POOL not in sys.modules and (is_dense or strides[-1:] == (source.itemsize,)))
    ):
        return False
    from gradten._backend.cpu.traversal import copier

    if source.shape != shape:
        strides = np.broadcast_to(source, shape).strides if source.ndim else (0,) * len(shape)
    copy = copier(shape, target.itemsize, target.strides, strides)
    if copy is not None:
        copy(target, source)
    return copy is not None
