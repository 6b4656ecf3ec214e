"""The cross product on any device, from its pointwise kernels."""

from __future__ import annotations

import math

import numpy as np

from gradten._backend.protocol import Array, ArrayType, Backend, Kernel
from gradten._formulas.formula import formula

_MINOR = formula("cross", lambda a, b, c, d: a * b - c * d)
# Up to so many elements, NumPy copies the operands faster than it takes each component in turn.
_MOST_COPIED = 1 << 10


def cross_product(
    backend: Backend, a: ArrayType, b: ArrayType, axis: int, result: ArrayType
) -> Kernel:
    """`kernel(a, b)`, along a negative `axis`. The operands have one rank, and one dtype."""
    if backend.xp is np and math.prod(result.shape) <= _MOST_COPIED:
        whole = backend.pointwise(_MINOR, [a, b, a, b], result.dtype, result)
        once, twice = np.array([[1, 2, 0], [2, 0, 1]])
        return lambda x, y: whole(
            x.take(once, axis), y.take(twice, axis), x.take(twice, axis), y.take(once, axis)
        )
    left, right, target = (
        ArrayType((*shape[:axis], *shape[axis:][1:]), dtype) for shape, dtype in (a, b, result)
    )
    minor = backend.pointwise(_MINOR, [left, right, left, right], result.dtype, target)
    keys = [(..., component, *[slice(None)] * (-1 - axis)) for component in range(3)]

    def kernel(x: Array, y: Array) -> Array:
        out = backend.windows.empty(result)
        for i, j, k in (keys, keys[1:] + keys[:1], keys[2:] + keys[:2]):
            minor(x[j], y[k], x[k], y[j], out=out[i])
        return out

    return kernel
