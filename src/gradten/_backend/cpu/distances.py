"""Euclidean distances between rows on NumPy, by a matrix product. See `FusedBackend.distances`.

`|a - b|^2` is `|a|^2 + |b|^2 - 2 a.b`, which cancels when two rows are close compared with their
lengths. So the rows are moved to their mean and widened to float64, and the few pairs that still
cancel are computed from their differences.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from gradten._backend.cpu.spread import scale_down
from gradten._backend.protocol import Array

# A pair is close if its squared distance is below this share of `|a|^2 + |b|^2`.
_CLOSE = {"float32": 2.0**-22, "float64": 2.0**-8}
# Squares below this may have underflowed.
_TINY = 1e-280
_DIFFERENCES_AT_ONCE = 1 << 16


def _centre(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """Both operands around a common origin, and `|a|^2 + |b|^2` for each pair."""
    origin = np.nan_to_num(a.mean(-2, np.float64, keepdims=True), nan=0, posinf=0, neginf=0)
    a, b = a - origin, b - origin
    return a, b, np.vecdot(a, a)[..., None] + np.vecdot(b, b)[..., None, :]


def _differences(a: Array, b: Array, chosen: Array) -> Iterator[tuple[tuple[Array, ...], Array]]:
    """Runs of the pairs where `chosen` is true: their indices, and `a - b` for each."""
    found, step = np.flatnonzero(chosen), max(1, _DIFFERENCES_AT_ONCE // a.shape[-1])
    a, b = (np.broadcast_to(x, (*chosen.shape[:-2], *x.shape[-2:])) for x in (a, b))
    for start in range(0, found.size, step):
        *batch, rows, columns = pairs = np.unravel_index(found[start : start + step], chosen.shape)
        yield pairs, a[(*batch, rows)] - b[(*batch, columns)]


def mend(result: Array, a: Array, b: Array, chosen: Array) -> None:
    """Compute the `chosen` distances again, from differences that are scaled to stay in range."""
    for pairs, gaps in _differences(a, b, chosen):
        unit = scale_down(gaps)
        result[pairs] = np.sqrt(np.vecdot(gaps, gaps)) * unit[:, 0]


def distances(a: Array, b: Array) -> Array:
    left, right, lengths = _centre(a, b)
    squares = (-2 * left) @ right.mT
    squares += lengths
    lengths *= _CLOSE[a.dtype.name]
    lengths += _TINY
    close = ~((squares > lengths) & (squares < math.inf))
    result = np.sqrt(squares, squares).astype(a.dtype, copy=False)
    mend(result, a, b, close)
    return result


def distances_backward(gradient: Array, a: Array, b: Array, result: Array) -> tuple[Array, Array]:
    left, right, lengths = _centre(a, b)
    close = ~(result > np.sqrt(lengths * _CLOSE[a.dtype.name] + _TINY))
    weights = np.divide(gradient, result, dtype=np.float64)
    weights[close] = 0
    a_gradient = left * weights.sum(-1)[..., None] - weights @ right
    b_gradient = right * weights.sum(-2)[..., None] - weights.mT @ left
    for pairs, gaps in _differences(a, b, close & (result != 0)):
        *batch, rows, columns = pairs
        terms = (gaps / result[pairs][:, None] * gradient[pairs][:, None]).astype(np.float64)
        np.add.at(a_gradient, (*batch, rows), terms)
        np.subtract.at(b_gradient, (*batch, columns), terms)
    return a_gradient.astype(a.dtype, copy=False), b_gradient.astype(a.dtype, copy=False)
