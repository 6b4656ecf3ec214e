"""`SlicingBackend` on a GPU. Indexing uses our own kernels, as CuPy wraps a bad index around."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import Literal

import numpy as np

from gradten._backend.common import COMPLEX, require_addressable
from gradten._backend.cuda import geometry
from gradten._backend.cuda.device import Gpu, as_struct, strides_of, type_of
from gradten._backend.cuda.geometry import THREADS, Walk
from gradten._backend.cuda.pointwise import convert, copy, filler
from gradten._backend.cuda.source import ELEMENTS, KernelSource, ctype, entry_point
from gradten._backend.protocol import Array, ArrayType, Backend, Kernel
from gradten._backend.slicing import SlicingBackend, Window, negative_count

Move = Literal["take", "put", "add"]


@cache
def move_source(move: Move, dtype: str, indices: tuple[str, ...], rank: int) -> KernelSource:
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
    return entry_point(move, "indexing slicing", parameters, [call], THREADS)


def _total(dtype: str) -> str:
    """The dtype in which elements of `dtype` are summed."""
    return dtype if dtype in COMPLEX else ELEMENTS[dtype].total


class CudaSlicing(SlicingBackend):
    def __init__(self, backend: Backend, device: Gpu) -> None:
        super().__init__(backend, device.context)
        self._device = device

    def place(self, result: ArrayType, window: Window) -> Kernel:
        device, part = self._device, self.view(window)

        def kernel(x: Array, fill: float) -> Array:
            covered = x.size == math.prod(result.shape)
            out = device.empty(*result) if covered else filler(device, result)(fill)
            copy(device, x, out=part(out))
            return out

        return device.pin(kernel)

    def concatenate(self, result: ArrayType, sizes: Sequence[int], axis: int) -> Kernel:
        device, before = self._device, (slice(None),) * axis
        ends = list(accumulate(sizes))

        def kernel(*arrays: Array) -> Array:
            out = device.empty(*result)
            for array, size, end in zip(arrays, sizes, ends, strict=True):
                copy(device, array, out=out[(*before, slice(end - size, end))])
            return out

        return device.pin(kernel)

    def take(self, x: ArrayType, indices: Sequence[ArrayType], axis: int) -> Kernel:
        block = np.broadcast_shapes(*(index.shape for index in indices))
        shape = (*x.shape[:axis], *block, *x.shape[axis + len(indices) :])

        def kernel(values: Array, *chosen: Array) -> Array:
            out = self._device.empty(shape, x.dtype)
            self._move("take", out, values, chosen, axis)
            return out

        return self._device.pin(kernel)

    def put(self, x: ArrayType, indices: Sequence[ArrayType], axis: int, add: bool) -> Kernel:
        device = self._device

        def kernel(base: Array, source: Array, *chosen: Array) -> Array:
            out = copy(device, base, _total(x.dtype) if add else None)
            self._move("add" if add else "put", source, out, chosen, axis)
            return convert(device, out, x.dtype)

        return device.pin(kernel)

    def put_into(self, x: Array, source: Array, *indices: Array, axis: int, add: bool) -> None:
        device, dtype = self._device, x.dtype.name
        with device.context:
            # Sums of a narrow dtype are taken in a wider one.
            total = _total(dtype) if add else dtype
            out = x if total == dtype else copy(device, x, total)
            self._move("add" if add else "put", source, out, indices, axis)
            if out is not x:
                copy(device, out, dtype, out=x)

    def _move(
        self, move: Move, dense: Array, indexed: Array, indices: Sequence[Array], axis: int
    ) -> None:
        """Move each element of `dense` to or from the place in `indexed` that the indices give."""
        if dense.dtype.name in COMPLEX:
            self._move(move, dense.real, indexed.real, indices, axis)
            self._move(move, dense.imag, indexed.imag, indices, axis)
            return
        dtype, *index_dtypes = (type_of(array).dtype for array in (dense, *indices))
        end = axis + len(indices)
        strides, after = strides_of(indexed), indexed.ndim - end
        block = dense.ndim - axis - after
        rows = [strides_of(dense), (*strides[:axis], *(0,) * block, *strides[end:])]
        for index in indices:
            steps = geometry.broadcast_strides(index.shape, strides_of(index), axis + block)
            rows.append((*steps, *(0,) * after))
        walk = geometry.collapse(dense.shape, rows)
        axes = Walk(indexed.shape[axis:end], (strides[axis:end],))
        self._device.launch_checked(
            "gather" if move == "take" else "scatter_add",
            move_source(move, dtype, tuple(index_dtypes), len(walk.sizes)),
            geometry.flat_launch(dense.size),
            *(dense, indexed, as_struct(walk), as_struct(axes), *indices, dense.size),
        )

    def nonzero(self, mask: Array) -> Array:
        with self._device.context:
            if not mask.size:
                return self._device.empty((mask.ndim, 0), "int64")
            return self._device.cupy.argwhere(mask).transpose()

    def run_indices(self, counts: Array) -> Array:
        # The result's size must reach the host anyway, and the counts are few beside the result.
        host = self._backend.to_host(counts)
        if host.size and host.min() < 0:
            raise negative_count()
        total = int(host.sum(dtype=np.float64))
        with self._device.context:
            if not total:
                return self._device.empty((0,), "int64")
            require_addressable((total,), 8)
            cupy, ends = self._device.cupy, self._backend.from_host(host.cumsum(dtype=np.int64))
            return cupy.searchsorted(ends, cupy.arange(total, dtype="int64"), side="right")
