"""Means and sums of squared deviations on the CPU. See `FusedBackend.spread`.

A *group* is the terms of one result. Each kernel first applies the textbook formula. A group is
computed again, with scaling, if its squares left the range of the dtype, or if its spread is below
the rounding error of its mean.
"""

from __future__ import annotations

import math

import numpy as np

from gradten._backend.cpu import numba_reduce
from gradten._backend.cpu.memory_order import in_memory_order
from gradten._backend.cpu.numpy_reduce import accurate_sum
from gradten._backend.cpu.quiet import quiet, silence, strict
from gradten._backend.fused import Spread
from gradten._backend.protocol import Array, ArrayType, Kernel

# Up to this many terms are added in whatever order NumPy likes.
_FEW_TERMS = 128
_add_reduce: Kernel = np.add.reduce


def scale_down(rows: Array) -> Array:
    """Divide each row, in place, by a power of two near its largest magnitude, and return those."""
    largest = np.maximum(rows.max(1, keepdims=True), -rows.min(1, keepdims=True))
    unit = np.ldexp(np.ones_like(largest), np.frexp(largest)[1] - 1)
    rows /= unit
    return unit


def _recompute(sizes: Spread, x: Array, chosen: Array) -> list[Array]:
    """The results of the groups where `chosen`, a mask of the shape `sizes.kept`, is true."""
    ends = tuple(range(-len(sizes.axes), 0))
    groups = np.moveaxis(x, sizes.axes, ends)
    rows = groups[chosen.reshape(groups.shape[: ends[0]])].reshape(-1, sizes.terms)
    rows = np.ascontiguousarray(rows)
    unit, results = scale_down(rows), []
    for _ in range(2 if sizes.centred else 0):
        mean = rows.mean(1, np.float64, keepdims=True).astype(x.dtype)
        rows -= mean
        results.append(mean * unit)
    squares = np.square(rows, rows).sum(1, keepdims=True) / sizes.divisor
    results.append(np.sqrt(squares) * unit if sizes.root else squares * unit * unit)
    return [result.reshape(-1) for result in results]


def numpy_spread(sizes: Spread) -> Kernel:
    """A kernel of few NumPy calls, which learns of an overflow from the processor's flags."""
    axes = sizes.axes
    count, divisor = (np.array(n, sizes.x.dtype) for n in (sizes.terms, sizes.divisor))
    few_terms = sizes.terms <= _FEW_TERMS
    trailing = axes[0] == len(sizes.x.shape) - len(axes)

    def total(x: Array) -> Array:
        if few_terms or (trailing and x.flags.c_contiguous):
            return _add_reduce(x, axes, None, None, True)
        for axis in axes:
            x = accurate_sum(x, axis)
        return x

    def finish(squares: Array) -> Array:
        mean = total(squares) if sizes.divisor == 1 else total(squares) / divisor
        return np.sqrt(mean) if sizes.root else mean

    def compute(x: Array) -> Array:
        if not sizes.centred:
            return finish(x * x)
        centre = total(x) / count
        deviations = x - centre
        residual = total(deviations) / count
        deviations -= residual
        deviations *= deviations
        nearest = centre + residual
        return nearest, residual - (nearest - centre), finish(deviations)

    def kernel(x: Array) -> Array:
        try:
            return strict().run(compute, x)
        except FloatingPointError:
            found = silence().run(_recompute, sizes, x, np.ones(sizes.kept, bool))
        results = tuple([result.reshape(sizes.kept) for result in found])
        return results if sizes.centred else results[0]

    return kernel


def numba_spread(sizes: Spread) -> Kernel:
    """A kernel that reads the operand once for the mean and once for the deviations."""

    def make(x: ArrayType, axes: tuple[int, ...]) -> Kernel:
        return _spread_by_folds(sizes._replace(x=x, axes=axes))

    return in_memory_order(make, sizes.x, sizes.axes, ArrayType(sizes.kept, sizes.x.dtype))


def _spread_by_folds(sizes: Spread) -> Kernel:
    kept = ArrayType(sizes.kept, sizes.x.dtype)
    first = numba_reduce.reduce("mean" if sizes.centred else "squares", sizes.x, sizes.axes, kept)
    second = numba_reduce.deviations(sizes.x, sizes.axes) if sizes.centred else None
    # Below this, squares that underflowed may have been a part of the sum that matters.
    least = float(np.finfo(kept.dtype).smallest_normal) * sizes.terms

    def kernel(x: Array) -> Array:
        if second is None:
            squares, results, floor = first(x), [], least
        else:
            centre = first(x)
            total, squares = second(x, centre)
            residual = total / sizes.terms
            excess = total * residual
            squares, results, floor = squares - excess, [centre, residual], excess + least
        margin = squares - floor
        mean = squares if sizes.divisor == 1 else squares / sizes.divisor
        results.append(np.sqrt(mean) if sizes.root else mean)
        # `argmin` costs a fraction of `min` on a small array, and it finds a NaN too.
        if not (margin.item(margin.argmin()) >= 0 and margin.item(margin.argmax()) < math.inf):
            suspect = ~((margin >= 0) & (margin < math.inf))
            for result, redone in zip(results, _recompute(sizes, x, suspect), strict=True):
                result[suspect] = redone
        return tuple(results) if sizes.centred else results[0]

    return quiet(kernel)
