"""Copying an array to another of any strides, in blocks and on all threads if it is large."""

from __future__ import annotations

import sys

import numpy as np

from gradten._backend.cpu import threads
from gradten._backend.cpu.quiet import silence
from gradten._backend.protocol import Array

COMPILE_FROM = 1 << 14
"""The number of elements from which a copy with strides is compiled."""

# NumPy copies whole rows as fast as one thread can, so only a size that threads share gains.
_SHARED_BYTES = 1 << 20
# Loading the compiler takes half a second, so a few small copies do not bring it in.
_ELEMENTS_BEFORE_LOADING = 1 << 22
_copied_slowly = 0


def copy_into(target: Array, source: Array) -> Array:
    """Copy `source`, which broadcasts and shares no memory with `target`. Gives `target`."""
    if target.dtype != source.dtype:
        silence().run(np.copyto, target, source, "unsafe")
    elif target.size < COMPILE_FROM or not _copy_in_tiles(target, source):
        np.copyto(target, source)
    return target


def fill(target: Array, value: complex) -> Array:
    """Set each element to `value`. Gives `target`."""
    element = silence().run(np.full, (), value, target.dtype)
    is_dense = target.ndim and target.flags.c_contiguous
    if is_dense and not (is_shared(target.nbytes) or any(element.tobytes())):
        target.view(np.uint8).fill(0)
        return target
    return copy_into(target, element)


def is_shared(nbytes: int) -> bool:
    """Whether several threads would copy so much dense memory."""
    return nbytes >= _SHARED_BYTES and threads.get_num_threads() > 1 and _is_loaded()


def _is_loaded() -> bool:
    return "gradten._backend.cpu.pool" in sys.modules


def _is_worth_tiles(target: Array, source: Array) -> bool:
    global _copied_slowly
    if target.flags.forc and source.strides == target.strides:
        return is_shared(target.nbytes)
    if _is_loaded():
        return True
    if source.ndim and source.strides[-1] != source.itemsize:
        _copied_slowly += target.size
    return _copied_slowly >= _ELEMENTS_BEFORE_LOADING


def _copy_in_tiles(target: Array, source: Array) -> bool:
    """Use the compiled kernel, and say so, if it is the faster way."""
    if not (_is_worth_tiles(target, source) and target.flags.writeable):
        return False
    from gradten._backend.cpu.traversal import copier

    shape, strides = target.shape, source.strides
    if source.shape != shape:
        strides = np.broadcast_to(source, shape).strides if source.ndim else (0,) * len(shape)
    copy = copier(shape, target.itemsize, target.strides, strides)
    if copy is not None:
        copy(target, source)
    return copy is not None
