"""`FusedBackend.blend` for small arrays, as one look-up or as products with dense matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from gradten._backend.cpu.numpy_matmul import may_be_shared
from gradten._backend.cpu.quiet import silence
from gradten._backend.fused import Blending
from gradten._backend.protocol import Array, Kernel
from gradten._backend.retention import retain

_MOST_WEIGHTS = 1 << 13
# Up to so many multiplications, one product for all the steps is faster than one for each.
_MOST_JOINED = 1 << 16

_Terms = tuple[Array, Array, Array]


def blend(steps: Sequence[Blending]) -> Kernel | None:
    """The kernel, or `None` if a matrix would be nearly all zeros or BLAS would start threads."""
    for step in steps:
        size = step.x.shape[step.axis]
        if step.sums * size > _MOST_WEIGHTS or may_be_shared(math.prod(step.result), size):
            return None
    terms = [step.terms() for step in steps]
    pairs = zip(steps, terms, strict=True)
    if all(np.array_equal(t[0], np.arange(s.sums)) and np.all(t[2] == 1) for s, t in pairs):
        return _copier(steps, terms)
    terms = [(retain(s), retain(p), retain(w.astype(steps[0].x.dtype))) for s, p, w in terms]
    multiply = _multiplier(steps, terms)

    def kernel(x: Array) -> Array:
        flat = x.ravel()
        # The zeros of a matrix would spread an infinity or a NaN to every sum.
        if flat.dot(flat) < math.inf:
            return multiply(flat)
        for step, (sums, places, weights) in zip(steps, terms, strict=True):
            rows, x = x.swapaxes(step.axis, 0), np.zeros(step.result, x.dtype)
            np.add.at(x.swapaxes(step.axis, 0), sums, (rows[places].T * weights).T)
        return x

    return lambda x: silence().run(kernel, x)


def _copier(steps: Sequence[Blending], terms: Sequence[_Terms]) -> Kernel:
    """The kernel for steps whose every sum is a copy of one slice."""
    shape = steps[0].x.shape
    sources: Array = np.arange(math.prod(shape)).reshape(shape)
    for step, (_, places, _) in zip(steps, terms, strict=True):
        sources = sources.take(places, step.axis)
    retain(sources)
    return lambda x: x.take(sources)


def _multiplier(steps: Sequence[Blending], terms: Sequence[_Terms]) -> Kernel:
    """The kernel for a flattened operand whose elements are finite."""
    (shape, dtype), result = steps[0].x, steps[-1].result
    matrices = {}
    for step, (sums, places, weights) in zip(steps, terms, strict=True):
        dense = np.bincount(places * step.sums + sums, weights, shape[step.axis] * step.sums)
        matrices[step.axis] = dense.reshape(-1, step.sums).astype(dtype)
    first = min(matrices)
    size, count = math.prod(shape[first:]), math.prod(result[first:])
    if size * count <= _MOST_WEIGHTS and math.prod(shape) * count <= _MOST_JOINED:
        joined = np.ones((1, 1), dtype)
        for axis in range(-1, first - 1, -1):
            factor = matrices[axis] if axis in matrices else np.eye(shape[axis], dtype=dtype)
            joined = (factor[:, None, :, None] * joined[:, None]).reshape(
                len(factor) * len(joined), -1
            )
        retain(joined)
        return lambda x: x.reshape(-1, size).dot(joined).reshape(result)
    products = [(retain(matrices[s.axis]), math.prod(s.x.shape[s.axis :][1:])) for s in steps]

    def kernel(x: Array) -> Array:
        for matrix, inner in products:
            if inner == 1:
                x = x.reshape(-1, len(matrix)).dot(matrix)
            else:
                x = matrix.T @ x.reshape(-1, len(matrix), inner)
        return x.reshape(result)

    return kernel
