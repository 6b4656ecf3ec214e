"""Launching the kernels of `kernels/winograd.py`, which explains tiles and terms.

Differences turn an infinity into NaN. So each function takes a function that makes the direct
kernel, which redoes any call whose result is not finite.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from gradten._backend.common import ceil_div, numpy_dtype
from gradten._backend.cpu import buffers, compiler, numba_blending, pool
from gradten._backend.cpu.numba_convolution import block_filters
from gradten._backend.cpu.numba_matmul import part_size
from gradten._backend.cpu.quiet import quiet
from gradten._backend.fused import Blending, Taps
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._backend.windows import ConvSizes

# With fewer channels the sums cost more than the method saves, and with more the filters' terms
# leave the cache.
_FEWEST_CHANNELS, _MOST_CHANNELS, _MOST_PAIRS = 22, 512, 1 << 16
# So many tiles repay making the filters' terms, and so many products for each tap repay the calls.
_FEWEST_TILES, _FEWEST_PRODUCTS = 64, 1 << 20
# The size of the terms of a block of tiles, and of the images and responses of a part of the batch.
_BLOCK_BYTES, _PART_BYTES = 1 << 18, 1 << 20
_FILTER_TERMS = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])


def _tiles(height: int, width: int) -> int:
    return ceil_div(height, 2) * ceil_div(width, 2)


def suits(sizes: ConvSizes) -> bool:
    """Whether this method is faster than the direct one."""
    channels, plane = (sizes.inputs, sizes.outputs), sizes.responses[2:]
    return (
        sizes.groups == 1
        and [(t.taps, t.stride, t.dilation) for t in sizes.tracks] == [(3, 1, 1)] * 2
        and 2 * math.prod(channels) >= _FEWEST_CHANNELS * sum(channels)
        and max(channels) <= _MOST_CHANNELS
        and math.prod(sizes.responses) * sizes.inputs >= _FEWEST_PRODUCTS
        and math.prod(channels) <= _MOST_PAIRS
        and sizes.batch * _tiles(*plane) >= _FEWEST_TILES
        and 2.7 * _tiles(*plane) <= math.prod(plane)
    )


def _filter_taps(mirrored: bool, runs: int) -> tuple[Array, Array]:
    """How the 9 weights of a filter make its 16 terms, repeated for each run."""
    weights = np.tile(np.kron(_FILTER_TERMS, _FILTER_TERMS).T, runs)
    return np.where(weights, np.arange(9)[:: -1 if mirrored else 1, None], -1), weights


def _transposer(rows: int, columns: int, dtype: str) -> Callable[[Array, Array], Array]:
    """A function that transposes each matrix of a row-major batch into another array."""
    length = min(rows, 16 * ceil_div(pool.grain(columns), 16))
    run = pool.launcher(
        compiler.load_module("winograd", dtype).transpose,
        grain=pool.grain(length * columns),
        copy_block=compiler.address(compiler.load_module("blocks", dtype).copy_block),
        run_length=length,
    )

    def transpose(out: Array, x: Array) -> Array:
        x = x.reshape(-1, rows, columns)
        run(items=len(x) * ceil_div(rows, length), result=out, x=x)
        return out

    return transpose


def _channels_last(shape: tuple[int, ...], dtype: str) -> Callable[[Array], Array]:
    transpose = _transposer(shape[1], math.prod(shape[2:]), dtype)

    def convert(x: Array) -> Array:
        moved = x.transpose(0, 2, 3, 1)
        if moved.flags.c_contiguous:
            return moved
        return transpose(buffers.empty(moved.shape, x.dtype), buffers.row_major(x, dtype))

    return convert


class _Layout:
    """The blocks and parts of a convolution from the shape `source` to the shape `result`."""

    def __init__(self, source: tuple[int, ...], result: tuple[int, ...], dtype: str) -> None:
        self._dtype, self._filters, itemsize = dtype, result[1], numpy_dtype(dtype).itemsize
        unit = compiler.load_module("gathered", dtype).COLUMN_UNIT
        lanes = compiler.load_module("lanes", dtype).LANES
        self.columns = part_size(result[1], 1, unit)
        self._row_bytes = [part_size(each[1], 1, lanes) * itemsize for each in (source, result)]
        parts = ceil_div((math.prod(source) + math.prod(result)) * itemsize, _PART_BYTES)
        self.tiles = _tiles(*result[2:])
        length = max(ceil_div(source[0], parts), ceil_div(4 * _FEWEST_TILES, self.tiles))
        length = ceil_div(source[0], max(1, source[0] // length))
        self.parts = [slice(i, i + length) for i in range(0, source[0], length)]
        self.part_tiles = length * self.tiles

    def most_tiles(self, totals: int) -> int:
        """The tiles of a block that holds 4 terms of the entries, and so many of the totals."""
        fitting = _BLOCK_BYTES // (4 * self._row_bytes[0] + totals * self._row_bytes[1])
        # Small blocks would read the filters' terms too often. The workspace is the hard limit.
        return min(max(fitting, 36 * 16 // totals), 3 * fitting, 96) // 6 * 6

    def launcher(self, name: str, padding: list[int], **fixed: int) -> Callable[..., None]:
        kernels, tiles = (compiler.load_module(m, self._dtype) for m in ("winograd", "gathered"))
        return pool.launcher(
            getattr(kernels, name),
            grain=1,
            multiply=compiler.address(tiles.multiply_gathered),
            locate=compiler.address(kernels.locate),
            entry_terms=compiler.address(kernels.entry_terms),
            top=padding[0],
            left=padding[1],
            block_filters=block_filters(self._filters, self._dtype),
            entry_bytes=self._row_bytes[0],
            total_bytes=self._row_bytes[1],
            **fixed,
        )


def _convolution(
    sizes: ConvSizes, dtype: str, make_direct: Callable[[], Kernel], adjoint: bool
) -> Kernel:
    source, result = (sizes.images, sizes.responses)[:: -1 if adjoint else 1]
    layout, wide = _Layout(source, result, dtype), numpy_dtype(dtype)
    channels, filters = source[1], result[1]
    padding = [2 - t.padding if adjoint else t.padding for t in sizes.tracks]
    blocks = 2 * ceil_div(layout.part_tiles, 2 * layout.most_tiles(16))
    length = part_size(layout.part_tiles, blocks, 6)
    run = layout.launcher("convolve", padding, block_tiles=length)
    by_taps = ArrayType((9, channels, layout.columns), dtype)
    to_terms = numba_blending.blend(
        Blending(by_taps, -3, 16, Taps(64, _filter_taps, (adjoint, 1)), False)
    )
    assert to_terms is not None
    to_last, from_last = (
        _channels_last(source, dtype),
        _transposer(math.prod(result[2:]), filters, dtype),
    )
    allocate, direct = buffers.allocator(result, wide), cache(make_direct)

    def kernel(x: Array, weight: Array, bias: Array = None) -> Array:
        weights = buffers.empty(by_taps.shape, wide)
        weights[..., filters:] = 0
        moved = weight.reshape(*weight.shape[:2], 9).transpose((2, 0, 1) if adjoint else (2, 1, 0))
        weights[..., :filters] = moved
        out, terms, failed = allocate(), to_terms(weights), np.zeros(1, np.int64)
        shifts = None if bias is None else buffers.row_major(bias, dtype)
        for part in layout.parts:
            images = to_last(x[part])
            y = buffers.empty((len(images), *result[2:], filters), wide)
            items = ceil_div(len(images) * layout.tiles, length)
            run(items=items, terms=terms, images=images, responses=y, bias=shifts, failed=failed)
            if failed[0]:
                return direct()(x, weight, bias)
            from_last(out[part], y)
        return out

    return kernel


def convolve(sizes: ConvSizes, dtype: str, make_direct: Callable[[], Kernel]) -> Kernel:
    return _convolution(sizes, dtype, make_direct, adjoint=False)


def convolve_to_images(sizes: ConvSizes, dtype: str, make_direct: Callable[[], Kernel]) -> Kernel:
    return _convolution(sizes, dtype, make_direct, adjoint=True)


def convolve_to_filters(sizes: ConvSizes, dtype: str, make_direct: Callable[[], Kernel]) -> Kernel:
    layout, wide = _Layout(sizes.images, sizes.responses, dtype), numpy_dtype(dtype)
    # The runs depend only on the sizes, so the order of the sum is the same on any threads.
    runs = max(1, min(4, layout.part_tiles // 512))
    padding, shape = [t.padding for t in sizes.tracks], (16 * runs, sizes.inputs, layout.columns)
    run = layout.launcher(
        "convolve_to_filters", padding, items=4 * runs, block_tiles=layout.most_tiles(4)
    )
    taps = Taps(64 * runs, _filter_taps, (False, runs))
    to_weights = numba_blending.blend(Blending(ArrayType(shape, dtype), -3, 9, taps, True))
    assert to_weights is not None
    of_images, of_responses = (_channels_last(s, dtype) for s in (sizes.images, sizes.responses))
    direct = cache(make_direct)

    def kernel(responses: Array, images: Array) -> Array:
        terms = buffers.empty((runs, 16, *shape[1:]), wide)
        terms.fill(0)
        for part in layout.parts:
            run(
                terms=terms, images=of_images(images[part]), responses=of_responses(responses[part])
            )
        weights = to_weights(terms)
        if not np.isfinite(weights).all():
            return direct()(responses, images)
        return buffers.copy(weights[..., : sizes.outputs].T, dtype).reshape(sizes.filters)

    return quiet(kernel)
