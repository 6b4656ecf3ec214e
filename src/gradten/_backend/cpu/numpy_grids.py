"""`FusedBackend.resample` and its gradients at few places, for all the taps at once.

A *corner* is a choice of one tap along each dim.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from gradten._backend.cpu.quiet import quiet
from gradten._backend.fused import CUBIC_SLOPE, Resampling
from gradten._backend.protocol import Array, Kernel
from gradten._backend.retention import retain

_A = CUBIC_SLOPE
# For each tap, its weight's coefficients of the powers of a place's distance past an entry.
_POLYNOMIALS = {
    1: [[1, 0]],
    2: [[1, -1], [0, 1]],
    4: [
        [0, _A, -2 * _A, _A],
        [1, 0, -_A - 3, _A + 2],
        [0, -_A, 2 * _A + 3, -_A - 2],
        [0, 0, _A, -_A],
    ],
}


class _Corners:
    def __init__(self, sizes: Resampling) -> None:
        (batch, _, *plane), dtype = sizes.x
        self._taps, self.size = sizes.taps, math.prod(sizes.x.shape)
        self._round = np.rint if sizes.taps == 1 else np.floor
        self._sizes = np.array(plane, np.uintp).reshape(-1, 1, 1)
        self._lowest, self._highest = np.array(-3, dtype), (self._sizes + 2).astype(dtype)
        self._shifts = (np.arange(sizes.taps) - (sizes.taps - 1) // 2).reshape(-1, 1, 1, 1)
        self._strides = np.array([math.prod(plane[i + 1 :]) for i in range(sizes.rank)])
        self._strides = self._strides.reshape(-1, 1, 1)
        self._origins = retain(np.arange(0, self.size, math.prod(plane)).reshape(batch, -1, 1))
        weights = np.array(_POLYNOMIALS[sizes.taps], dtype).T[..., None, None, None]
        self.weights = list(weights)
        self.slopes = [power * row for power, row in enumerate(weights)][1:]

    def find(self, places: Sequence[Array]) -> tuple[Array, Array]:
        """The flat indices `[corner, batch, channel, point]`, and how far the places lie past.

        The index of a corner outside is at least the size of `x`.
        """
        # Beyond these bounds every tap is outside. NaN is kept, and spoils the weights.
        kept = np.minimum(np.maximum(np.array(places), self._lowest), self._highest)
        before = self._round(kept)
        entries = before.astype(np.intp) + self._shifts
        offsets = np.where(entries.view(np.uintp) < self._sizes, entries * self._strides, self.size)
        return _combine(np.add, offsets)[:, :, None] + self._origins, kept - before

    def read(self, x: Array, indices: Array) -> Array:
        values = x.take(indices, mode="clip")
        np.putmask(values, indices >= self.size, 0)
        return values


def _evaluate(coefficients: Sequence[Array], past: Array) -> Array:
    """The polynomials of all taps, in a shape that broadcasts to `[tap, dim, batch, point]`."""
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * past + coefficient
    return total


def _combine(function: np.ufunc, factors: Array) -> Array:
    """`[corner, batch, point]`, from `[tap, dim, batch, point]`."""
    total = factors[:, 0]
    for dim in range(1, factors.shape[1]):
        total = function(total[:, None], factors[:, dim]).reshape(-1, *factors.shape[2:])
    return total


def resample(sizes: Resampling) -> Kernel:
    corners = _Corners(sizes)

    def kernel(x: Array, *places: Array) -> Array:
        indices, past = corners.find(places)
        values = corners.read(x, indices)
        values *= _combine(np.multiply, _evaluate(corners.weights, past))[:, :, None]
        return np.add.reduce(values, 0)

    return quiet(kernel)


def resample_to_input(sizes: Resampling) -> Kernel:
    corners, (shape, dtype) = _Corners(sizes), sizes.x

    def kernel(gradient: Array, *places: Array) -> Array:
        indices, past = corners.find(places)
        terms = gradient * _combine(np.multiply, _evaluate(corners.weights, past))[:, :, None]
        sums = np.bincount(np.minimum(indices.ravel(), corners.size), terms.ravel(), corners.size)
        return sums[: corners.size].astype(dtype).reshape(shape)

    return quiet(kernel)


def resample_to_places(sizes: Resampling) -> Kernel:
    corners = _Corners(sizes)
    # The derivative along a dim has slopes in place of that dim's weights.
    is_along = np.eye(sizes.rank, dtype=bool).reshape(sizes.rank, 1, sizes.rank, 1)

    def kernel(gradient: Array, x: Array, *places: Array) -> Array:
        indices, past = corners.find(places)
        along = np.add.reduce(corners.read(x, indices) * gradient, 2)[:, :, None]
        weights, slopes = (_evaluate(each, past) for each in (corners.weights, corners.slopes))
        factors = np.where(is_along, slopes[..., None, :], weights[..., None, :])
        return np.add.reduce(along * _combine(np.multiply, factors), 0)

    return quiet(kernel)
