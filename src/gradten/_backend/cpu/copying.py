"""Copying an array to another of any strides and dtype, on all threads if it is large."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from gradten._backend.common import FLOATS, HALF_FLOATS
from gradten._backend.cpu import chunks, threads
from gradten._backend.cpu.quiet import silence
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._formulas.pointwise.arithmetic import IDENTITY

COMPILE_FROM = 1 << 14
"""The number of elements from which a conversion, or a copy with strides, is compiled."""

STREAMED_BYTES = 7 << 20
"""A result of this size is written past the caches, if operands of this size compete for them."""

# NumPy copies whole rows as fast as one thread can, so only a size that threads share gains.
_SHARED_BYTES = 1 << 20
# Loading the compiler takes half a second, so a few small copies do not bring it in.
_ELEMENTS_BEFORE_LOADING = 1 << 22
_copied_slowly = 0
# NumPy has vector loops for all but 16-bit floats, so other kernels are compiled only for more.
_CONVERTED_BYTES = 1 << 18
_CONVERTED = FLOATS | {"bool", "uint8", "int8", "int16", "int32", "uint32", "int64"}
_Ints = tuple[int, ...]


def copy_into(target: Array, source: Array) -> Array:
    """Copy `source`, which broadcasts and shares no memory with `target`. Gives `target`."""
    if target.dtype != source.dtype:
        if target.size < COMPILE_FROM or not _convert_in_tiles(target, source):
            _convert_by_numpy(target, source)
    elif target.size < COMPILE_FROM:
        np.copyto(target, source)
    elif _clears(target, source):
        target.view(np.uint8).fill(0)
    elif not _copy_in_tiles(target, source):
        np.copyto(target, source)
    return target


def fill(target: Array, value: complex) -> Array:
    """Set each element to `value`. Gives `target`."""
    element = np.empty((), target.dtype)
    silence().run(np.copyto, element, value, "unsafe")
    return copy_into(target, element)


def filler(shape: _Ints, dtype: np.dtype[Any], allocate: Kernel) -> Kernel:
    """`kernel(value)` is `fill(allocate(), value)`, for row-major arrays of this type.

    `allocate(zeroed=True)` gives zeros.
    """
    nbytes, element_bytes = math.prod(shape) * dtype.itemsize, dtype.itemsize
    # The last number is kept with its element. Identity, unlike `==`, tells -0.0 from 0.0.
    last: list[tuple[complex | None, Array, bool]] = [(None, None, False)]

    def kernel(value: complex) -> Array:
        known, element, is_zero = last[0]
        if known is not value:
            element = silence().run(np.full, (), value, dtype)
            is_zero = not any(element.tobytes())
            last[0] = value, element, is_zero
        if is_zero and not prefers_tiles(nbytes):
            return allocate(zeroed=True)
        out = allocate()
        if _is_loaded() and (copy := _copier(shape, element_bytes, out.strides, (), ())):
            copy(out, element)
        else:
            copy_into(out, element)
        return out

    return kernel


def prefers_tiles(nbytes: int) -> bool:
    """Whether the compiled kernel beats NumPy at copying so much dense memory."""
    is_shared = nbytes >= _SHARED_BYTES and threads.get_num_threads() > 1
    return (is_shared or nbytes >= STREAMED_BYTES) and _is_loaded()


def _clears(target: Array, source: Array) -> bool:
    """Whether the copy sets dense memory to zero, which the C library does fastest."""
    if any(source.strides) or not target.flags.c_contiguous or prefers_tiles(target.nbytes):
        return False
    return not any((source[(0,) * source.ndim] if source.ndim else source).tobytes())


def _convert_by_numpy(target: Array, source: Array) -> None:
    if chunks.is_shared(target.size, chunks.CHEAP) and target.flags.forc:
        whole = np.broadcast_to(source, target.shape)
        chunks.in_chunks(lambda x, out: np.copyto(out, x, "unsafe"), chunks.CHEAP, target, whole)
    else:
        silence().run(np.copyto, target, source, "unsafe")


def _is_loaded() -> bool:
    return "gradten._backend.cpu.pool" in sys.modules


def _is_worth_tiles(target: Array, source: Array) -> bool:
    global _copied_slowly
    if target.flags.forc and source.strides == target.strides:
        return prefers_tiles(target.nbytes)
    if _is_loaded():
        return True
    if source.ndim and source.strides[-1] != source.itemsize:
        _copied_slowly += target.size
    return _copied_slowly >= _ELEMENTS_BEFORE_LOADING


def _convert_in_tiles(target: Array, source: Array) -> bool:
    """As `_copy_in_tiles`, between two dtypes."""
    if not (_is_loaded() and target.flags.writeable) or source.ndim > target.ndim:
        return False
    convert = _converter(source.shape, source.dtype, target.shape, target.dtype)
    if convert is not None:
        convert(source, target)
    return convert is not None


@lru_cache(maxsize=1024)
def _converter(
    given_shape: tuple[int, ...],
    given: np.dtype[Any],
    shape: tuple[int, ...],
    wanted: np.dtype[Any],
) -> Kernel | None:
    """`convert(source, target)`, which gives NumPy's values, unless NumPy should do the work."""
    from gradten._backend.cpu import compiler, numba_pointwise

    names = source, target = given.name, wanted.name
    if not (given.isnative and wanted.isnative):
        return None
    if names == ("float32", "complex64") and sys.byteorder == "little":
        # The zeros that widen an unsigned integer are the imaginary part.
        widen = _converter(given_shape, np.dtype(np.uint32), shape, np.dtype(np.int64))
        return widen and (lambda x, out: widen(x.view(np.uint32), out.view(np.int64)))
    if not _CONVERTED.issuperset(names):
        return None
    if np.broadcast_shapes(given_shape, shape) != shape:
        return None
    if HALF_FLOATS.isdisjoint(names):
        if math.prod(shape) * max(given.itemsize, wanted.itemsize) < _CONVERTED_BYTES:
            return None
        compute = source if source in FLOATS or target not in FLOATS else target
    elif source == "float64" or any(compiler.stored_dtype(name) != name for name in names):
        # On its way through float32, a float64 would be rounded twice.
        return None
    else:
        compute = "float32"
    operands = [ArrayType(given_shape, source)]
    return numba_pointwise.pointwise(IDENTITY, operands, compute, ArrayType(shape, target))


def _copy_in_tiles(target: Array, source: Array) -> bool:
    """Use the compiled kernel, and say so, if it is the faster way."""
    if not (_is_worth_tiles(target, source) and target.flags.writeable):
        return False
    copy = _copier(target.shape, target.itemsize, target.strides, source.shape, source.strides)
    if copy is not None:
        copy(target, source)
    return copy is not None


@lru_cache(maxsize=1024)
def _copier(
    shape: _Ints, itemsize: int, target: _Ints, given_shape: _Ints, given: _Ints
) -> Callable[[Array, Array], None] | None:
    from gradten._backend.cpu.traversal import copier

    if given_shape == shape:
        return copier(shape, itemsize, target, given)
    if np.broadcast_shapes(given_shape, shape) != shape:
        return None
    own = [stride if size > 1 else 0 for size, stride in zip(given_shape, given, strict=True)]
    return copier(shape, itemsize, target, (*[0] * (len(shape) - len(own)), *own))
