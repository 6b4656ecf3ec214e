"""Reducing a transposed array where it lies, with a kernel for row-major arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from gradten._backend.cpu import buffers
from gradten._backend.protocol import Array, ArrayType, Kernel

Axes = tuple[int, ...]


def kept_shape(shape: tuple[int, ...], axes: Axes) -> tuple[int, ...]:
    return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])


@lru_cache(256)
def _outermost_first(strides: tuple[int, ...]) -> Axes:
    return tuple(sorted(range(len(strides)), key=lambda axis: -strides[axis]))


def in_memory_order(
    make: Callable[[ArrayType, Axes], Kernel], x: ArrayType, axes: Axes, result: ArrayType
) -> Kernel:
    """A kernel that reduces `axes`, and spares the copy of an array whose axes are permuted.

    `make(x, axes)` gives the kernel for one order of the axes. That kernel takes any strides, and
    gives the elements of the result in any shape. It may also give a tuple of such results.
    """
    usual, kept = make(x, axes), kept_shape(x.shape, axes)
    permuted: dict[Axes, tuple[Kernel, tuple[int, ...], Axes]] = {}

    def plan(order: Axes) -> tuple[Kernel, tuple[int, ...], Axes]:
        moved = ArrayType(tuple([x.shape[axis] for axis in order]), x.dtype)
        kernel = make(moved, tuple(sorted(map(order.index, axes))))
        return kernel, tuple([kept[axis] for axis in order]), tuple(np.argsort(order).tolist())

    def kernel(array: Array) -> Array:
        if not array.flags.c_contiguous:
            order = _outermost_first(array.strides)
            if (moved := array.transpose(order)).flags.c_contiguous:
                reduce, shape, back = permuted.get(order) or permuted.setdefault(order, plan(order))

                def restore(y: Array) -> Array:
                    y = buffers.row_major(y.reshape(shape).transpose(back), result.dtype)
                    return y.reshape(result.shape)

                found = reduce(moved)
                return tuple(map(restore, found)) if type(found) is tuple else restore(found)
        found = usual(array)
        return found if type(found) is tuple else found.reshape(result.shape)

    return kernel
