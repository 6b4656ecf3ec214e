"""Norms and the cross entropy of small arrays, in few NumPy calls. See `FusedBackend`."""

from __future__ import annotations

import math

import numpy as np

from gradten._backend.common import compute_dtype, numpy_dtype
from gradten._backend.cpu import buffers, numpy_softmax
from gradten._backend.cpu.numpy_indexing import check_indices
from gradten._backend.cpu.numpy_reduce import accurate_sum
from gradten._backend.cpu.quiet import quiet, silence, strict
from gradten._backend.cpu.spread import scale_down
from gradten._backend.fused import Normalization
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._backend.retention import retain


class _Rows:
    """The steps of a norm, on its operand as a matrix."""

    def __init__(self, sizes: Normalization) -> None:
        self.size = sizes.size
        self._compute, self._centred = compute_dtype(sizes.x.dtype), sizes.centred
        self._count, self._eps = (np.array(n, self._compute) for n in (self.size, sizes.eps))
        self._ones = retain(np.ones((self.size, 1), self._compute))

    def as_matrix(self, x: Array) -> Array:
        return buffers.row_major(x, self._compute).reshape(-1, self.size)

    def mean(self, x: Array) -> Array:
        # `dot` costs a third of what a ufunc's `reduce` does.
        return x.dot(self._ones) / self._count

    def standardize(self, x: Array) -> tuple[Array, Array]:
        """The normalized rows, in a new array, and the deviation that each was divided by."""
        x = self.as_matrix(x)
        try:
            x, deviation = strict().run(self._measure, x, self._eps)
        except FloatingPointError:
            # The squares left the range of the dtype, so each row is brought near 1 first.
            x = x.copy()
            unit = scale_down(x)
            x, deviation = self._measure(x, 0)
            deviation = np.hypot(deviation * unit, np.sqrt(self._eps))
            return x * unit / deviation, deviation
        return x / deviation, deviation

    def _measure(self, x: Array, eps: Array) -> tuple[Array, Array]:
        if self._centred:
            # Subtracting the mean again removes the rounding error of the first mean.
            x = x - self.mean(x)
            x -= self.mean(x)
        return x, np.sqrt(np.vecdot(x, x)[:, None] / self._count + eps)


def normalize(sizes: Normalization) -> Kernel:
    rows, shape, dtype = _Rows(sizes), sizes.x.shape, numpy_dtype(sizes.x.dtype)

    def kernel(x: Array, weight: Array, bias: Array) -> Array:
        y = rows.standardize(x)[0].reshape(shape)
        if weight is not None:
            y *= weight
        if bias is not None:
            y += bias
        return y.astype(dtype, copy=False)

    general = quiet(kernel)
    return _normalize_row(sizes, general) if sizes.rows == 1 and not sizes.centred else general


def _normalize_row(sizes: Normalization, general: Kernel) -> Kernel:
    """The RMS norm of a single row, as in decoding. Python's own arithmetic finds the scale."""
    dtype, compute = numpy_dtype(sizes.x.dtype), numpy_dtype(compute_dtype(sizes.x.dtype))
    size, eps, is_narrow = sizes.size, sizes.eps, dtype != compute

    def kernel(x: Array, weight: Array, bias: Array) -> Array:
        y = x.astype(compute, "C")
        row = y.ravel()
        mean_square = float(row.dot(row)) / size
        if bias is not None or not (1e-30 < mean_square < 1e30 and 0 <= eps < 1e30):
            return general(x, weight, bias)
        row /= math.sqrt(mean_square + eps)
        if weight is not None:
            row *= (weight.astype(compute) if is_narrow else weight).ravel()
        return y.astype(dtype) if is_narrow else y

    return lambda x, weight, bias: silence().run(kernel, x, weight, bias)


def normalize_backward(sizes: Normalization, affine: bool) -> Kernel:
    rows, shape, dtype = _Rows(sizes), sizes.x.shape, numpy_dtype(sizes.x.dtype)

    def kernel(gradient: Array, x: Array, weight: Array) -> Array:
        gradient, (normal, deviation) = rows.as_matrix(gradient), rows.standardize(x)
        g = gradient if weight is None else gradient * rows.as_matrix(weight)
        result = (g - rows.mean(g) if sizes.centred else g) - normal * rows.mean(g * normal)
        result /= deviation
        result = result.astype(dtype, copy=False).reshape(shape)
        if not affine:
            return result
        sums = accurate_sum(gradient * normal, 0), accurate_sum(gradient, 0)
        return result, *(s.astype(dtype, copy=False).reshape(shape[-sizes.rank :]) for s in sums)

    return quiet(kernel)


def count_labels(labels: Array, classes: int, ignore_index: int) -> int:
    """The number of labels that are not ignored. It raises if one of those is out of range."""
    lowest, highest = labels.item(labels.argmin()), labels.item(labels.argmax())
    if lowest >= 0 and highest < classes and not lowest <= ignore_index <= highest:
        return int(labels.size)
    counted = labels[labels != ignore_index]
    check_indices(counted, classes)
    return int(counted.size)


def cross_entropy_backward(x: ArrayType, ignore_index: int, mean: bool) -> Kernel:
    *leading, classes = x.shape
    shape, rows, dtype = x.shape, math.prod(leading), x.dtype
    compute = compute_dtype(dtype)
    softmax = numpy_softmax.softmax(ArrayType((rows, classes), compute), 1, False)
    origins = retain(np.arange(rows) * classes)

    def kernel(gradient: Array, x: Array, labels: Array) -> Array:
        result = softmax(buffers.row_major(x, compute).reshape(rows, classes))
        labels = labels.ravel()
        count, places = count_labels(labels, classes, ignore_index), origins + labels
        if count < rows:
            counted = labels != ignore_index
            result, places = result * counted[:, None], places[counted]
        flat = result.reshape(-1)
        flat[places] -= 1
        flat *= float(gradient) / max(count, 1) if mean else float(gradient)
        return buffers.row_major(flat.reshape(shape), dtype)

    return quiet(kernel)
