"""Convolutions of volumes `[batch, channel, depth, height, width]`, by those of images.

The planes that one window sees along the depth are *stacked* as further channels of an image. In
that form a filter `[out, in, depth, height, width]` is one of `in * depth` channels, and a device's
convolution of images does all the arithmetic. Stacking repeats each plane for every tap, so it is
done for one *slab* of windows at a time.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from gradten._backend.common import ceil_div
from gradten._backend.protocol import Array, ArrayType, Backend, Kernel
from gradten._backend.retention import retain_bytes
from gradten._formulas.pointwise.arithmetic import ADD

if TYPE_CHECKING:
    from gradten._backend.windows import ConvSizes

_ALL = slice(None)
# Exchanges the channels and the depth.
_SWAP = (0, 2, 1, 3, 4)
# About what the Python objects of one `_Slab` take.
_SLAB_BYTES = 256


class _Slab(NamedTuple):
    """Some volumes of the batch, and a run of their windows along the depth."""

    volumes: range
    windows: range

    @property
    def lead(self) -> tuple[int, int]:
        return len(self.volumes), len(self.windows)


def _as_slice(positions: range) -> slice:
    return slice(positions.start, positions.stop, positions.step)


class VolumeConvolution:
    """The three kernels of a convolution with three tracks, as `WindowsBackend` describes them."""

    def __init__(self, backend: Backend, sizes: ConvSizes, dtype: str) -> None:
        self._backend, self._sizes, self._dtype = backend, sizes, dtype
        self._depth = depth = sizes.tracks[0]
        self._plane = sizes.images[3:]
        stacked = max(1, sizes.inputs * depth.taps * math.prod(self._plane))
        room = max(1, 2 * backend.windows.budget(sizes) // stacked)
        run = max(1, room // depth.windows)
        length = ceil_div(depth.windows, ceil_div(depth.windows, room))
        self._slabs = [
            _Slab(range(sizes.batch)[start : start + run], range(depth.windows)[at : at + length])
            for start, at in product(range(0, sizes.batch, run), range(0, depth.windows, length))
        ]
        retain_bytes(_SLAB_BYTES * len(self._slabs))
        self._filters = self._stacked_sizes((1, 1)).filters

    def convolve(self) -> Kernel:
        backend, steps = self._backend, self._steps(self._backend.windows.convolve)
        result = ArrayType(self._sizes.responses, self._dtype)

        def kernel(volumes: Array, filters: Array) -> Array:
            out, filters = backend.windows.empty(result), backend.reshape(filters, self._filters)
            for slab in self._slabs:
                target = self._part(out, slab.volumes, slab.windows)
                responses = steps[slab.lead](self._stack(volumes, slab), filters)
                backend.write(target, backend.reshape(responses, target.shape))
            return out

        return kernel

    def convolve_to_images(self) -> Kernel:
        backend, steps = self._backend, self._steps(self._backend.windows.convolve_to_images)
        result = ArrayType(self._sizes.images, self._dtype)
        adders = {
            lead: self._adder((*lead, self._sizes.inputs, *self._plane))
            for lead in {
                (len(slab.volumes), len(planes))
                for slab in self._slabs
                for _, _, planes in self._taps(slab)
            }
        }

        def kernel(responses: Array, filters: Array) -> Array:
            out, filters = backend.full(result, 0), backend.reshape(filters, self._filters)
            for slab in self._slabs:
                images = steps[slab.lead](self._unstacked_responses(responses, slab), filters)
                stacked = backend.reshape(images, self._stacked_shape(slab))
                for tap, windows, planes in self._taps(slab):
                    target = self._part(out, slab.volumes, planes)
                    adders[target.shape[:2]](target, stacked[:, windows, :, tap], out=target)
            return out

        return kernel

    def convolve_to_filters(self) -> Kernel:
        backend, steps = self._backend, self._steps(self._backend.windows.convolve_to_filters)
        result, add = ArrayType(self._filters, self._dtype), self._adder(self._filters)

        def kernel(responses: Array, volumes: Array) -> Array:
            total = backend.full(result, 0)
            for slab in self._slabs:
                given = self._unstacked_responses(responses, slab), self._stack(volumes, slab)
                add(total, steps[slab.lead](*given), out=total)
            return backend.reshape(total, self._sizes.filters)

        return kernel

    def _stacked_sizes(self, lead: tuple[int, int]) -> ConvSizes:
        sizes = self._sizes
        inputs = sizes.inputs * self._depth.taps
        return sizes._replace(batch=math.prod(lead), inputs=inputs, tracks=sizes.tracks[1:])

    def _stacked_shape(self, slab: _Slab) -> tuple[int, ...]:
        return *slab.lead, self._sizes.inputs, self._depth.taps, *self._plane

    def _steps(self, make: Callable[[ConvSizes, str], Kernel]) -> dict[tuple[int, int], Kernel]:
        leads = {slab.lead for slab in self._slabs}
        return {lead: make(self._stacked_sizes(lead), self._dtype) for lead in leads}

    def _adder(self, shape: tuple[int, ...]) -> Kernel:
        kind = ArrayType(shape, self._dtype)
        return self._backend.pointwise(ADD, [kind, kind], self._dtype, kind)

    def _part(self, array: Array, volumes: range, planes: range) -> Array:
        """A view of some planes, as `[volume, plane, channel, height, width]`."""
        return self._backend.permute(array[_as_slice(volumes), _ALL, _as_slice(planes)], _SWAP)

    def _taps(self, slab: _Slab) -> Iterator[tuple[int, slice, range]]:
        """Each tap along the depth, the slab's windows in which it sees planes, and those."""
        depth = self._depth
        for tap in range(depth.taps):
            origin = slab.windows.start * depth.stride + tap * depth.dilation - depth.padding
            first = max(0, ceil_div(-origin, depth.stride))
            end = min(len(slab.windows), ceil_div(depth.size - origin, depth.stride))
            if first < end:
                planes = range(origin, depth.size, depth.stride)[first:end]
                yield tap, slice(first, end), planes

    def _stack(self, volumes: Array, slab: _Slab) -> Array:
        backend, kind = self._backend, ArrayType(self._stacked_shape(slab), self._dtype)
        stacked, filled = backend.windows.empty(kind), {}
        for tap, windows, planes in self._taps(slab):
            backend.write(stacked[:, windows, :, tap], self._part(volumes, slab.volumes, planes))
            filled[tap] = windows
        for tap in range(self._depth.taps):
            windows = filled.get(tap, slice(0, 0))
            for rest in slice(windows.start), slice(windows.stop, None):
                if (padding := stacked[:, rest, :, tap]).size:
                    zero = backend.full(ArrayType((), self._dtype), 0)
                    backend.write(padding, backend.broadcast(zero, padding.shape))
        return backend.reshape(stacked, self._stacked_sizes(slab.lead).images)

    def _unstacked_responses(self, responses: Array, slab: _Slab) -> Array:
        part = self._part(responses, slab.volumes, slab.windows)
        return self._backend.reshape(part, self._stacked_sizes(slab.lead).responses)
