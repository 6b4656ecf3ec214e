"""Launching the kernels of `kernels/convolution.py`, which explains sources, phases and periods.

See `WindowsBackend`. Nothing is empty. A function gives `None` for sizes at which another method is
faster.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from gradten._backend.common import ceil_div, numpy_dtype
from gradten._backend.cpu import buffers, compiler, pool
from gradten._backend.cpu.numba_matmul import part_size
from gradten._backend.cpu.quiet import silence
from gradten._backend.protocol import Array, Kernel
from gradten._backend.retention import retain
from gradten._backend.windows import ConvSizes, Track

# With fewer filters in a group, most lanes would be idle.
_FEWEST_FILTERS = 5
# With more phases, a block has too few places of each.
_MOST_PHASES = 16
# The places of one phase in a block. Each block copies its weights, which this many places repay.
_PLACES = 576
# The padded copy of this many bytes of a batch is still in the cache when the windows read it.
_SOURCE_BYTES = 1 << 21
# A job is cut into at least so many items for the threads, if it is large enough.
_ITEMS = 4
_FLAT = Track(size=1, taps=1, stride=1, padding=0, dilation=1, windows=1)


class _Slide(NamedTuple):
    """How `places` results along one dim read a source of `size` entries, before its padding."""

    size: int
    places: int
    step: int
    phases: list[dict[int, int]]
    """For each phase, the entry that each of its taps reads in its first window."""

    @property
    def reach(self) -> range:
        """The entries that the source must have."""
        shifts = [shift for phase in self.phases for shift in phase.values()]
        last = (self.places - 1) // len(self.phases) * self.step
        return range(min(0, *shifts), max(self.size, last + max(shifts) + 1))


def _forward(t: Track) -> _Slide:
    shifts = {tap: tap * t.dilation - t.padding for tap in range(t.taps)}
    return _Slide(t.size, t.windows, t.stride, [shifts])


def _adjoint(t: Track) -> _Slide:
    phases: list[dict[int, int]] = [{} for _ in range(t.stride)]
    for tap in range(t.taps):
        shift, phase = divmod(tap * t.dilation - t.padding, t.stride)
        phases[phase][tap] = -shift
    return _Slide(t.windows, t.size, 1, phases)


def _in_three_dims(sizes: ConvSizes) -> tuple[Track, ...]:
    return (_FLAT, *sizes.tracks)[-3:]


def _all_sums(terms: Sequence[Sequence[int]], steps: Sequence[int]) -> Array:
    """The offset of each combination of indices along several dims, in row-major order."""
    along = [np.array(each, np.int64) * step for each, step in zip(terms, steps, strict=True)]
    return reduce(np.add.outer, along).ravel()


class _Source:
    """The padded operand of a convolution, which is made for a part of the batch at a time."""

    def __init__(self, batch: int, channels: int, groups: int, slides: list[_Slide], dtype: str):
        self._slides, self._dtype, self._channels, self._groups = slides, dtype, channels, groups
        self._reaches = [slide.reach for slide in slides]
        self._volume = channels, *(slide.size for slide in slides)
        self._padded = channels, *map(len, self._reaches)
        itemsize = numpy_dtype(dtype).itemsize
        self._strides = [math.prod(self._padded[i:]) * itemsize for i in range(5)]
        parts = ceil_div(batch * self._strides[0], _SOURCE_BYTES)
        is_copied = self._padded != self._volume
        length = ceil_div(batch, parts) if is_copied else batch
        self.parts = [slice(i, min(i + length, batch)) for i in range(0, batch, length)]
        self.volume_places = math.prod(slide.places for slide in slides)
        self.phases = list(product(*(slide.phases for slide in slides)))
        self.group_channels = range(channels // groups)
        self._kernels = compiler.load_module("convolution", dtype)
        self._copy_block = compiler.address(compiler.load_module("blocks", dtype).copy_block)
        self._corner = -int(_all_sums([r[:1] for r in self._reaches], self._strides[2:])[0])
        self._pad = is_copied and pool.launcher(
            self._kernels.pad,
            grain=pool.grain(math.prod(self._padded[1:])),
            copy_block=self._copy_block,
            corner=self._corner,
        )

    def make(self, x: Array) -> Array:
        if not self._pad:
            return buffers.row_major(x, self._dtype)
        padded = buffers.empty((len(x), *self._padded), x.dtype)
        self._pad(items=len(x) * self._channels, result=padded, x=x.reshape(-1, *self._volume))
        return padded

    def launcher(self, name: str, filters: int, **fixed: object) -> Callable[..., None]:
        """`pool.launcher` for the kernel `name`, with most fields of a `GatherJob` set."""
        kernels, slides, strides = self._kernels, self._slides, self._strides
        offsets = [
            _all_sums([self.group_channels, *(list(taps.values()) for taps in phase)], strides[1:])
            for phase in self.phases
        ]
        gathered = compiler.load_module("gathered", self._dtype)
        return pool.launcher(
            getattr(kernels, name),
            multiply=compiler.address(gathered.multiply_gathered),
            copy_block=self._copy_block,
            list_places=compiler.address(kernels.list_places),
            places=kernels.Triple(*(slide.places for slide in slides)),
            period=kernels.Triple(*(len(slide.phases) for slide in slides)),
            steps=kernels.Triple(*(s.step * n for s, n in zip(slides, strides[2:], strict=True))),
            volume_bytes=strides[0],
            group_bytes=strides[0] // self._groups,
            groups=self._groups,
            group_filters=filters,
            block_filters=block_filters(filters, self._dtype),
            offsets=retain(np.concatenate(offsets) + self._corner),
            **fixed,
        )


def block_filters(filters: int, dtype: str) -> int:
    """How many of the filters are multiplied at a time."""
    tiles = compiler.load_module("registers", dtype)
    return part_size(filters, ceil_div(filters, tiles.PANEL_COLUMNS), tiles.REGISTER_LANES)


def _convolution(sizes: ConvSizes, dtype: str, adjoint: bool) -> Kernel | None:
    tracks, groups, wide = _in_three_dims(sizes), sizes.groups, numpy_dtype(dtype)
    shape, channels = (sizes.images, sizes.outputs) if adjoint else (sizes.responses, sizes.inputs)
    filters, phases = shape[1] // groups, math.prod(t.stride for t in tracks) if adjoint else 1
    if filters < _FEWEST_FILTERS or phases > _MOST_PHASES:
        return None
    slides = list(map(_adjoint if adjoint else _forward, tracks))
    source, taps = _Source(sizes.batch, channels, groups, slides, dtype), [t.taps for t in tracks]
    steps = [filters * math.prod(taps), taps[1] * taps[2], taps[2], 1]
    entries = [_all_sums([source.group_channels, *map(list, p)], steps) for p in source.phases]
    weights = math.prod(sizes.filters[1:])
    run = source.launcher(
        "convolve",
        filters,
        bounds=retain(np.cumsum([0, *map(len, entries)], dtype=np.int64)),
        entries=retain(np.concatenate(entries) * wide.itemsize) if adjoint else None,
        filter_bytes=(math.prod(taps) if adjoint else weights) * wide.itemsize,
    )
    width = block_filters(filters, dtype)
    panels = groups * ceil_div(filters, width)
    most = min(_PLACES * phases, compiler.load_module("convolution", dtype).MOST_ROWS)

    @cache
    def blocks(volumes: int) -> dict[str, int]:
        places = volumes * source.volume_places
        runs = max(ceil_div(places, most), min(ceil_div(_ITEMS, panels), places // (96 * phases)))
        length = part_size(places, runs + (runs > 1 and runs * panels % 2), 48)
        grain = pool.grain(length * width * (1 + len(entries[0]) // 16))
        return {"items": panels * ceil_div(places, length), "grain": grain, "block_places": length}

    allocate = buffers.allocator(shape, wide)
    as_volumes = *shape[:2], *(slide.places for slide in slides)

    def kernel(x: Array, weight: Array, bias: Array = None) -> Array:
        out, grouped = allocate(), buffers.row_major(weight, dtype).reshape(groups, -1)
        volumes = out.reshape(as_volumes)
        bias = None if bias is None else buffers.row_major(bias, dtype)
        for part in source.parts:
            cut = blocks(part.stop - part.start)
            run(
                **cut, result=volumes[part], source=source.make(x[part]), filters=grouped, bias=bias
            )
        return out

    return kernel


def convolve(sizes: ConvSizes, dtype: str) -> Kernel | None:
    """`kernel(images, filters, bias=None)`."""
    return _convolution(sizes, dtype, adjoint=False)


def convolve_to_images(sizes: ConvSizes, dtype: str) -> Kernel | None:
    """`kernel(responses, filters, bias=None)`."""
    return _convolution(sizes, dtype, adjoint=True)


def convolve_to_filters(sizes: ConvSizes, dtype: str) -> Kernel | None:
    filters, weights = sizes.outputs // sizes.groups, math.prod(sizes.filters[1:])
    if filters < _FEWEST_FILTERS and sizes.inputs == sizes.groups:
        return None
    slides, wide = list(map(_forward, _in_three_dims(sizes))), numpy_dtype(dtype)
    source = _Source(sizes.batch, sizes.inputs, sizes.groups, slides, dtype)
    kernels, width = (
        compiler.load_module("convolution", dtype),
        block_filters(filters, dtype),
    )
    block_weights = part_size(weights, ceil_div(weights, kernels.MOST_ROWS // 2), 48)
    tiles = sizes.groups * ceil_div(filters, width) * ceil_div(weights, block_weights)
    run = source.launcher("convolve_to_filters", filters, block_weights=block_weights)
    as_volumes = sizes.batch, sizes.outputs, *(slide.places for slide in slides)

    def term(responses: Array, images: Array) -> Array:
        # The runs depend only on the sizes, so the order of the sum is the same on any threads.
        places = len(images) * source.volume_places
        runs = max(1, min(ceil_div(max(2 * _ITEMS, places >> 15), tiles), places // 512))
        length = part_size(places, runs, 16)
        terms = buffers.empty((ceil_div(places, length), *sizes.filters), wide)
        run(
            items=tiles * len(terms),
            grain=pool.grain(length * width * block_weights // 16),
            block_places=length,
            result=terms,
            source=source.make(images),
            responses=buffers.row_major(responses, dtype),
        )
        if len(terms) == 1:
            return terms[0]
        return np.add.reduce(terms, out=buffers.empty(sizes.filters, wide))

    def kernel(responses: Array, images: Array) -> Array:
        volumes = responses.reshape(as_volumes)
        terms = (term(volumes[part], images[part]) for part in source.parts)
        return silence().run(reduce, lambda total, more: np.add(total, more, out=total), terms)

    return kernel
