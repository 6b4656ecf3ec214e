"""`FusedBackend.normalize_groups` for small arrays, in few NumPy calls."""

from __future__ import annotations

import math

import numpy as np

from gradten._backend.cpu.quiet import silence, strict
from gradten._backend.cpu.spread import numpy_spread
from gradten._backend.fused import GroupNormalization, Spread
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._backend.retention import retain


class _Groups:
    """Views an operand as a matrix, with a row for each group."""

    def __init__(self, sizes: GroupNormalization) -> None:
        self.shape = sizes.all_groups, math.prod(sizes.rows) // sizes.all_groups
        self._rows, self._result, self._by_channel = sizes.rows, sizes.x.shape, not sizes.groups
        self.count = np.array(self.shape[1], sizes.x.dtype)
        # `dot` with these costs a third of what a ufunc's `reduce` does.
        self.ones = retain(np.ones((self.shape[1], 1), sizes.x.dtype))
        batch, channels, size = sizes.rows
        self.planes = (channels, batch * size) if self._by_channel else sizes.rows
        """A shape of the matrix's elements in which the channels are the last dim but one."""

    def as_matrix(self, x: Array) -> Array:
        return (x.reshape(self._rows).swapaxes(0, 1) if self._by_channel else x).reshape(self.shape)

    def restore(self, matrix: Array) -> Array:
        if self._by_channel:
            batch, channels, size = self._rows
            matrix = np.ascontiguousarray(matrix.reshape(channels, batch, size).swapaxes(0, 1))
        return matrix.reshape(self._result)


def normalize(sizes: GroupNormalization) -> Kernel:
    groups, dtype = _Groups(sizes), sizes.x.dtype
    ones, count, eps = groups.ones, groups.count, np.array(sizes.eps, dtype)
    spread = numpy_spread(Spread(ArrayType(groups.shape, dtype), (1,), True, groups.shape[1], True))

    def measure(x: Array, weight: Array, bias: Array) -> Array:
        centre = x.dot(ones) / count
        x = x - centre
        residual = x.dot(ones) / count
        x -= residual
        variance = np.vecdot(x, x)[:, None] / count
        scale = np.reciprocal(np.sqrt(variance + eps))
        return finish(x, weight, bias, centre, residual, np.sqrt(variance), scale)

    def measure_extremes(x: Array, weight: Array, bias: Array) -> Array:
        centre, residual, deviation = spread(x)
        scale = 1 / np.hypot(deviation, np.sqrt(eps))
        return finish(x - centre - residual, weight, bias, centre, residual, deviation, scale)

    def finish(y: Array, weight: Array, bias: Array, *statistics: Array) -> Array:
        y = (y * statistics[-1]).reshape(groups.planes)
        if weight is not None:
            y *= weight[:, None]
        if bias is not None:
            y += bias[:, None]
        return groups.restore(y), np.concatenate(statistics).reshape(4, -1)

    def kernel(x: Array, weight: Array, bias: Array) -> Array:
        x = groups.as_matrix(x)
        try:
            return strict().run(measure, x, weight, bias)
        except FloatingPointError:
            return silence().run(measure_extremes, x, weight, bias)

    return kernel


def normalize_backward(sizes: GroupNormalization) -> Kernel:
    groups = _Groups(sizes)
    ones, count, planes = groups.ones, groups.count, groups.planes
    plane_ones = retain(np.ones(planes[-1], sizes.x.dtype))

    def kernel(gradient: Array, x: Array, weight: Array, statistics: Array) -> Array:
        statistics = statistics[:, :, None]
        normal, scale = groups.as_matrix(x) - statistics[0], statistics[3]
        normal -= statistics[1]
        normal *= scale
        g = groups.as_matrix(gradient).reshape(planes)
        sums = np.vecdot(g, normal.reshape(planes)), g @ plane_ones
        if len(planes) == 3:
            sums = np.add.reduce(sums[0], 0), np.add.reduce(sums[1], 0)
        g = (g if weight is None else g * weight[:, None]).reshape(groups.shape)
        normal *= np.vecdot(g, normal)[:, None] / count
        result = g - g.dot(ones) / count
        result -= normal
        result *= scale
        return groups.restore(result), *sums

    return lambda *arrays: silence().run(kernel, *arrays)
