"""Lookups by index, and their adjoints, on NumPy."""

from __future__ import annotations

import math

import numpy as np

from gradten._backend.common import compute_dtype, numpy_dtype, require_in_range, split_shape
from gradten._backend.cpu.quiet import quiet, silence
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._backend.retention import constant, retain
from gradten._backend.slicing import Combination

# Up to this size, `take_along_axis` spends most of its time building its index.
_TINY = 1024


def check_indices(indices: Array, size: int) -> None:
    """`require_in_range`, four times as fast on few indices: `argmin` has little overhead."""
    if indices.size and (
        indices.item(indices.argmin()) < 0 or indices.item(indices.argmax()) >= size
    ):
        require_in_range(indices, size)


def finish_table(
    table: Array, indices: Array, padding_idx: int | None, scale_by_freq: bool
) -> None:
    """Apply `embedding`'s options to the summed gradient."""
    if scale_by_freq:
        used, counts = np.unique(indices, return_counts=True)
        table[used] /= counts.astype(table.dtype)[:, None]
    if padding_idx is not None:
        table[padding_idx] = 0


def embedding(weight: ArrayType, indices: ArrayType) -> Kernel:
    """See `Backend.embedding`."""
    rows = weight.shape[0]

    def kernel(weight: Array, indices: Array) -> Array:
        check_indices(indices, rows)
        # `take` is quicker, but would first copy all of a strided table.
        return weight.take(indices, 0) if weight.flags.c_contiguous else weight[indices]

    return kernel


def embedding_backward(
    weight: ArrayType, indices: ArrayType, padding_idx: int | None, scale_by_freq: bool
) -> Kernel:
    """See `Backend.embedding_backward`."""
    rows, width = weight.shape
    dtype, wide = numpy_dtype(weight.dtype), numpy_dtype(compute_dtype(weight.dtype))
    columns = constant(lambda: np.arange(width), 8 * width)

    def kernel(gradient: Array, indices: Array) -> Array:
        lookups = indices.astype(np.intp, copy=False).reshape(-1)
        table = np.zeros((rows, width), wide)
        # `add.at` is five times as fast on flat arrays.
        targets = (lookups[:, None] * width + columns()).reshape(-1)
        np.add.at(table.reshape(-1), targets, gradient.astype(wide, copy=False).reshape(-1))
        finish_table(table, lookups, padding_idx, scale_by_freq)
        return table.astype(dtype, copy=False)

    return quiet(kernel)


def gather(x: ArrayType, index: ArrayType, axis: int, operation: str = "gather") -> Kernel:
    """See `Backend.gather`."""
    size, inner = x.shape[axis], math.prod(x.shape[axis + 1 :])
    if 0 < math.prod(x.shape) <= _TINY:
        origins = retain(np.arange(math.prod(x.shape)).reshape(x.shape).take([0], axis))
        step = np.array(inner)

        def flat_kernel(x: Array, index: Array) -> Array:
            check_indices(index, size)
            return x.take((index if inner == 1 else index * step) + origins)

        return flat_kernel

    def kernel(x: Array, index: Array) -> Array:
        check_indices(index, size)
        return np.take_along_axis(x, index, axis)

    return kernel


_COMBINE = {"sum": np.add, "prod": np.multiply, "amax": np.maximum, "amin": np.minimum}


def scatter(x: ArrayType, index: ArrayType, axis: int, how: Combination) -> Kernel:
    """See `SlicingBackend.scatter`."""
    dtype = numpy_dtype(x.dtype)
    wide = dtype if how == "put" else numpy_dtype(compute_dtype(x.dtype))
    (outer, size, inner), picks = split_shape(x.shape, axis, axis + 1), index.shape[axis]
    origins = constant(
        lambda: np.arange(outer)[:, None, None] * (size * inner) + np.arange(inner),
        8 * outer * inner,
    )
    step = np.array(inner)

    def kernel(base: Array, source: Array, index: Array) -> Array:
        check_indices(index, size)
        targets = (index.reshape(outer, picks, inner) * step + origins()).reshape(-1)
        total, values = base.astype(wide, "C"), source.astype(wide, copy=False).reshape(-1)
        if how == "put":
            total.reshape(-1)[targets] = values
        else:
            # `at` is five times as fast on flat arrays.
            _COMBINE[how].at(total.reshape(-1), targets, values)
        return total.astype(dtype, copy=False)

    return quiet(kernel)


def few_labels(general: Kernel, x: ArrayType, axis: int, ignore_index: int, mean: bool) -> Kernel:
    """`Backend.negative_log_likelihood` in five calls, for a few rows of which none is ignored."""
    size = x.shape[axis]
    rows = math.prod(x.shape[:axis])
    if axis != len(x.shape) - 1 or not 0 < rows <= _TINY or 0 <= ignore_index < size:
        return general
    origins = retain(np.arange(rows) * size)
    signs = retain(np.full(rows, -1, x.dtype))
    divisor = np.dtype(x.dtype).type(rows if mean else 1)
    asarray = np.asarray

    def kernel(x: Array, labels: Array) -> Array:
        if labels.item(labels.argmin()) < 0 or labels.item(labels.argmax()) >= size:
            return general(x, labels)
        places = labels.ravel() + origins
        # `take` would first copy all of a strided array.
        picked = x.take(places) if x.flags.c_contiguous else x.flat[places]
        return asarray(silence().run(picked.dot, signs) / divisor)

    return kernel
