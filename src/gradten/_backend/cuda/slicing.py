"""`SlicingBackend` on a GPU. Its own kernels index, since CuPy wraps a bad index around."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from importlib import resources
from itertools import accumulate
from typing import Literal

import numpy as np

from gradten._backend.common import require_addressable
from gradten._backend.cuda import geometry
from gradten._backend.cuda.device import Device, by_value, strides_of
from gradten._backend.cuda.geometry import THREADS, Walk
from gradten._backend.cuda.pointwise import converted, copy, filler
from gradten._backend.cuda.source import ELEMENTS, Source, ctype, entry_point
from gradten._backend.protocol import Array, ArrayType, Backend, Kernel
from gradten._backend.slicing import (
    CoordinateLookups,
    Window,
    line,
    negative_count,
    piece,
    rows,
    viewer,
)

Move = Literal["take", "put", "add"]


@cache
def move_source(move: Move, dtype: str, indices: tuple[str, ...], rank: int) -> Source:
    indexed = ELEMENTS[dtype].total if move == "add" else dtype
    names = [f"index{k}" for k in range(len(indices))]
    parameters = [
        f"{ctype(dtype)}* dense, {ctype(indexed)}* indexed",
        f"const Walk<{rank}, {len(indices) + 2}> walk, const Walk<{len(indices)}, 1> axes",
        *(f"const {ctype(index)}* {name}" for index, name in zip(indices, names, strict=True)),
        "i64 count, i64* fault, i64 operation",
    ]
    arguments = ", ".join(["dense, indexed, walk, axes, count, fault, operation", *names])
    call = f"move_indexed<Move::{move}>({arguments});"
    source = entry_point(move, "indexing", parameters, [call], THREADS)
    templates = (resources.files(__package__) / "kernels" / "slicing.cuh").read_text("ascii")
    return source._replace(definition=templates + source.definition)


class CudaSlicing:
    def __init__(self, backend: Backend, device: Device) -> None:
        self._backend = backend
        self._device = device
        lookups = CoordinateLookups(device.cupy)
        self.check_coordinates = device.pinned(lookups.check_coordinates)
        self.elements_at = device.pinned(lookups.elements_at)
        self.entries_at = device.pinned(lookups.entries_at)

    view = staticmethod(viewer)
    piece = staticmethod(piece)
    line = staticmethod(line)
    rows = staticmethod(rows)

    def place(self, result: ArrayType, window: Window) -> Kernel:
        device, part = self._device, viewer(window)

        def kernel(x: Array, fill: float) -> Array:
            covered = x.size == math.prod(result.shape)
            out = device.empty(*result) if covered else filler(device, result)(fill)
            copy(device, x, out=part(out))
            return out

        return device.pinned(kernel)

    def concatenate(self, result: ArrayType, sizes: Sequence[int], axis: int) -> Kernel:
        device, before = self._device, (slice(None),) * axis
        ends = list(accumulate(sizes))

        def kernel(*arrays: Array) -> Array:
            out = device.empty(*result)
            for array, size, end in zip(arrays, sizes, ends, strict=True):
                copy(device, array, out=out[(*before, slice(end - size, end))])
            return out

        return device.pinned(kernel)

    def take(self, x: ArrayType, indices: Sequence[ArrayType], axis: int) -> Kernel:
        block = np.broadcast_shapes(*(index.shape for index in indices))
        shape = (*x.shape[:axis], *block, *x.shape[axis + len(indices) :])
        types = tuple(index.dtype for index in indices)

        def kernel(values: Array, *chosen: Array) -> Array:
            out = self._device.empty(shape, x.dtype)
            self._move("take", x.dtype, types, out, values, chosen, axis)
            return out

        return self._device.pinned(kernel)

    def put(self, x: ArrayType, indices: Sequence[ArrayType], axis: int, add: bool) -> Kernel:
        device, types = self._device, tuple(index.dtype for index in indices)

        def kernel(base: Array, source: Array, *chosen: Array) -> Array:
            out = copy(device, base, ELEMENTS[x.dtype].total if add else None)
            self._move("add" if add else "put", x.dtype, types, source, out, chosen, axis)
            return converted(device, out, x.dtype)

        return device.pinned(kernel)

    def put_into(self, x: Array, source: Array, *indices: Array, axis: int, add: bool) -> None:
        device, dtype = self._device, x.dtype.name
        types = tuple(index.dtype.name for index in indices)
        with device.entered:
            # Sums of a narrow dtype are taken in a wider one.
            total = ELEMENTS[dtype].total if add else dtype
            out = x if total == dtype else copy(device, x, total)
            self._move("add" if add else "put", dtype, types, source, out, indices, axis)
            if out is not x:
                copy(device, out, dtype, out=x)

    def _move(
        self,
        move: Move,
        dtype: str,
        types: tuple[str, ...],
        dense: Array,
        indexed: Array,
        indices: Sequence[Array],
        axis: int,
    ) -> None:
        end = axis + len(indices)
        strides, after = strides_of(indexed), indexed.ndim - end
        block = dense.ndim - axis - after
        rows = [strides_of(dense), (*strides[:axis], *(0,) * block, *strides[end:])]
        for index in indices:
            own = geometry.broadcast_strides(index.shape, strides_of(index), axis + block)
            rows.append((*own, *(0,) * after))
        walk = geometry.collapse(dense.shape, rows)
        axes = Walk(indexed.shape[axis:end], (strides[axis:end],))
        self._device.launch_checked(
            "gather" if move == "take" else "scatter_add",
            move_source(move, dtype, types, len(walk.sizes)),
            geometry.flat_launch(dense.size),
            *(dense, indexed, by_value(walk), by_value(axes), *indices, dense.size),
        )

    def nonzero(self, mask: Array) -> Array:
        with self._device.entered:
            if not mask.size:
                return self._device.empty((mask.ndim, 0), "int64")
            return self._device.cupy.argwhere(mask).transpose()

    def run_indices(self, counts: Array) -> Array:
        # The result's size must reach the host anyway, and the counts are few beside the result.
        host = self._backend.to_host(counts)
        if host.size and host.min() < 0:
            raise negative_count()
        total = int(host.sum(dtype=np.float64))
        with self._device.entered:
            if not total:
                return self._device.empty((0,), "int64")
            require_addressable((total,), 8)
            cupy, ends = self._device.cupy, self._backend.from_host(host.cumsum(dtype=np.int64))
            return cupy.searchsorted(ends, cupy.arange(total, dtype="int64"), side="right")
