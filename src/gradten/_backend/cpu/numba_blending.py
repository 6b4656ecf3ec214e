"""Launching the kernels of `kernels/blending.py` and `kernels/borders.py`. See `FusedBackend`."""

from __future__ import annotations

import math
from functools import cache
from itertools import pairwise

import numpy as np

from gradten._backend.common import ceil_div, numpy_dtype
from gradten._backend.cpu import buffers, compiler, pool
from gradten._backend.fused import Blending, border_sources
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._backend.retention import LARGEST_CONSTANT, retain

# About how many results and entries of a row are transposed at once, within the first-level cache.
_RUN_ENTRIES = 192
# Fewer rows than this are not worth transposing.
_FEWEST_ROWS = 4
_FEWEST_LANES, _TERM_BYTES = 8, 24


def _matrix(sizes: Blending) -> tuple[Array, Array, Array]:
    """The fields `starts`, `places` and `weights` of a job."""
    results, places, weights = sizes.terms()
    starts = np.searchsorted(results, np.arange(sizes.sums + 1))
    packed = np.ascontiguousarray
    return packed(starts, np.int64), packed(places, np.int64), packed(weights, sizes.x.dtype)


def _spans(starts: Array, places: Array, length: int) -> Array:
    edges = [*starts[:-1:length], len(places)]
    runs = [places[begin:end] for begin, end in pairwise(edges)]
    return np.array([(r.min(), np.ptp(r) + 1) if r.size else (0, 0) for r in runs], np.int64)


def blend(sizes: Blending) -> Kernel | None:
    """A kernel that takes an operand with permuted dims where it lies, and keeps that order."""
    usual, (shape, dtype) = _row_major_kernel(sizes), sizes.x
    if usual is None:
        return None

    @cache
    def permuted(order: tuple[int, ...]) -> Kernel | None:
        moved = ArrayType(tuple([shape[axis] for axis in order]), dtype)
        axis = order.index(sizes.axis + len(shape)) - len(shape)
        # A few channels after the dim would leave most lanes idle.
        if 1 < math.prod(moved.shape[axis:][1:]) < _FEWEST_LANES:
            return None
        return _row_major_kernel(sizes._replace(x=moved, axis=axis))

    def kernel(x: Array) -> Array:
        if not x.flags.c_contiguous:
            order = tuple(sorted(range(x.ndim), key=x.strides.__getitem__, reverse=True))
            if (moved := x.transpose(order)).flags.c_contiguous and (in_order := permuted(order)):
                return in_order(moved).transpose([order.index(axis) for axis in range(x.ndim)])
        return usual(x)

    return kernel


def _row_major_kernel(sizes: Blending) -> Kernel | None:
    (shape, dtype), axis, count = sizes.x, sizes.axis, sizes.sums
    outer, size, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis:][1:])
    if max(sizes.taps.terms, size, count) * _TERM_BYTES > LARGEST_CONSTANT:
        return None
    kernels, lanes = (compiler.load_module(name, dtype) for name in ("blending", "lanes"))
    starts, places, weights = map(retain, _matrix(sizes))
    terms = ceil_div(max(len(places), 1), count)
    function, blocks, width, fields = kernels.blend, outer, inner, {}
    length = min(count, pool.grain(inner * terms))
    if inner == 1 and outer >= _FEWEST_ROWS:
        short = min(count, 16 * max(1, _RUN_ENTRIES * count // (size + count) // 16))
        spans = _spans(starts, places, short)
        if (spans[:, 1].max() + short) * lanes.VECTOR_BYTES <= pool.WORKSPACE_BYTES:
            function, length, width = kernels.blend_rows, short, lanes.LANES
            copy_block = compiler.address(compiler.load_module("blocks", dtype).copy_block)
            blocks, fields = (
                ceil_div(outer, width),
                {"spans": retain(spans), "copy_block": copy_block},
            )
    run = pool.launcher(
        function,
        items=blocks * ceil_div(count, length),
        grain=pool.grain(length * width * terms),
        run_length=length,
        starts=starts,
        places=places,
        weights=weights,
        **fields,
    )
    allocate = buffers.allocator(sizes.result, numpy_dtype(dtype))

    def kernel(x: Array) -> Array:
        out, x = allocate(), buffers.row_major(x, dtype)
        run(result=out.reshape(outer, count, inner), x=x.reshape(outer, size, inner))
        return out

    return kernel


def add_borders(x: ArrayType, sides: tuple[tuple[int, int], ...], mode: str) -> Kernel | None:
    (shape, dtype), rank = x, len(sides)
    sizes, sides = (1, 1, *shape[-rank:])[-3:], ((0, 0), (0, 0), *sides)[-3:]
    counts = [size + sum(side) for size, side in zip(sizes, sides, strict=True)]
    if max(counts) * _TERM_BYTES > LARGEST_CONSTANT:
        return None
    deep, down, across = (
        retain(border_sources(size, *side, mode)[0][0])
        for size, side in zip(sizes, sides, strict=True)
    )
    run = pool.launcher(
        compiler.load_module("borders", dtype).add_borders,
        items=math.prod(shape[:-rank]) * len(deep),
        grain=pool.grain(len(down) * len(across)),
        before=sides[2][0],
        deep=deep,
        down=down,
        across=np.delete(across, slice(sides[2][0], sides[2][0] + sizes[2])),
    )
    allocate = buffers.allocator((*shape[:-rank], *counts[-rank:]), numpy_dtype(dtype))

    def kernel(x: Array) -> Array:
        out = allocate()
        run(result=out, x=buffers.row_major(x, dtype).reshape(-1, *sizes))
        return out

    return kernel
