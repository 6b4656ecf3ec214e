"""`Backend.special` on the CPU: by vector forms where those apply, and else by SciPy."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from gradten._backend.common import compute_dtype, numpy_dtype
from gradten._backend.cpu import buffers, chunks
from gradten._backend.cpu.quiet import quiet, silence
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._backend.special import find_special

MOST_ORDER, MOST_CONCENTRATION = 8, 128
"""How far the series of `kernels/series.py` reach, for `polygamma` and for `gammainc`."""

# In float32, the others would overflow or underflow in a step before their result does.
_IN_OWN_DTYPE = frozenset({"i0e", "i1e", "erfcx", "ndtri"})
_DOUBLE = np.dtype(np.float64)


def _beyond_zeta(s: Array, q: Array) -> Array:
    is_whole = (s == np.floor(s)) & (s > 1)
    return is_whole.any() and is_whole & (((q < 0) & (q != np.floor(q))) | (s == math.inf))


def _beyond_gammainc(a: Array, x: Array) -> Array:
    return np.greater(a, MOST_CONCENTRATION) & np.less(a, math.inf)


# These vector forms have the digits of a float32 only, and leave some arguments to SciPy.
_BEYOND: dict[str, Callable[..., Array]] = {
    "zeta": _beyond_zeta,
    "gammainc": _beyond_gammainc,
    "gammaincc": _beyond_gammainc,
}


def plan_special(
    name: str, operands: Sequence[ArrayType | None], result: ArrayType, order: int, is_large: bool
) -> Kernel:
    if not is_large or order > MOST_ORDER or (name in _BEYOND and result.dtype == "float64"):
        return _by_scipy(name, operands, result.dtype, order, is_large)
    from gradten._backend.cpu import numba_pointwise

    compute = compute_dtype(result.dtype) if name in _IN_OWN_DTYPE else "float64"
    element = f"polygamma_of_order({order})" if order else name
    compiled = numba_pointwise.special(element, operands, compute, result)
    if name not in _BEYOND:
        return compiled

    def kernel(*values: Array) -> Array:
        out, chosen = compiled(*values), silence().run(_BEYOND[name], *values)
        if chosen.any():
            chosen, *whole = (np.broadcast_to(x, out.shape) for x in (chosen, *values))
            by_scipy = _by_scipy(name, [result] * len(whole), result.dtype, order, True)
            out[chosen] = by_scipy(*[x[chosen] for x in whole])
        return out

    return kernel


def _as_double(x: Array) -> Array:
    """By itself, NumPy would lay the copy of an expanded array out with the expanded dim last."""
    return np.asarray(x, _DOUBLE, "C" if 0 in getattr(x, "strides", ()) else "K")


def _by_scipy(
    name: str, operands: Sequence[ArrayType | None], dtype: str, order: int, is_large: bool
) -> Kernel:
    import scipy.special

    function, kind = find_special(scipy.special, name, order), numpy_dtype(dtype)

    def general(*values: Array) -> Array:
        return np.asarray(function(*map(_as_double, values)), kind)

    def write_part(*parts: Array) -> None:
        parts[-1][...] = general(*parts[:-1])

    def shared(*values: Array) -> Array:
        shape = np.broadcast_shapes(*map(np.shape, values))
        full = (x.strides for x in values if np.shape(x) == shape and all(x.strides))
        strides = buffers.dense_strides(shape, kind.itemsize, next(full, None))
        out = buffers.allocator(shape, kind, strides)()
        return chunks.in_chunks(write_part, chunks.COSTLY, out, *values)

    if is_large and any(x and x.shape for x in operands):
        return shared
    return quiet(general)
