"""`SlicingBackend` on the CPU."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from gradten.backend.common import compute_dtype, numpy_dtype, require_addressable
from gradten.backend.cpu import buffers
from gradten.backend.cpu.numpy_indexing import check_indices
from gradten.backend.cpu.quiet import quiet
from gradten.backend.protocol import Array, ArrayType, Backend, Kernel
from gradten.backend.slicing import Window, negative_count, viewer


class CpuSlicing:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    view = staticmethod(viewer)

    def place(self, result: ArrayType, window: Window) -> Kernel:
        dtype, part = numpy_dtype(result.dtype), viewer(window)

        def kernel(x: Array, fill: float) -> Array:
            out = buffers.empty(result.shape, dtype)
            if x.size < out.size:
                out[...] = fill
            part(out)[...] = x
            return out

        return quiet(kernel)

    def concatenate(self, result: ArrayType, sizes: Sequence[int], axis: int) -> Kernel:
        dtype = numpy_dtype(result.dtype)
        return lambda *arrays: np.concatenate(arrays, axis, buffers.empty(result.shape, dtype))

    def take(self, x: ArrayType, indices: Sequence[ArrayType], axis: int) -> Kernel:
        sizes = x.shape[axis : axis + len(indices)]
        block = np.broadcast_shapes(*(index.shape for index in indices))
        shape = (*x.shape[:axis], *block, *x.shape[axis + len(indices) :])
        dtype, before = numpy_dtype(x.dtype), (slice(None),) * axis

        def kernel(x: Array, *chosen: Array) -> Array:
            _check(chosen, sizes)
            # `take` is quicker, but would first copy all of a strided array.
            if len(chosen) == 1 and x.flags.c_contiguous and x.size:
                # In the mode "raise" it would fill a buffer first.
                out = buffers.empty(shape, dtype)
                x.take(chosen[0], axis, out, "clip")
                return out
            # With 0-d indices alone NumPy gives a view.
            picked = x[(*before, *chosen, ...)]
            return picked if block else picked.copy()

        return kernel

    def put(self, x: ArrayType, indices: Sequence[ArrayType], axis: int, add: bool) -> Kernel:
        sizes = x.shape[axis : axis + len(indices)]
        before = (slice(None),) * axis
        outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + len(indices) :])
        wide = compute_dtype(x.dtype)

        def overwrite(base: Array, source: Array, *chosen: Array) -> Array:
            _check(chosen, sizes)
            out = buffers.converted(base, x.dtype)
            out[(*before, *chosen, ...)] = source
            return out

        def accumulate(base: Array, source: Array, *chosen: Array) -> Array:
            _check(chosen, sizes)
            total = buffers.converted(base, wide)
            if source.size:
                # `add.at` is five times as fast on flat arrays.
                targets = np.ravel_multi_index(chosen, sizes).reshape(-1)
                if outer > 1:
                    targets = np.arange(outer)[:, None] * math.prod(sizes) + targets
                if inner > 1:
                    targets = targets[..., None] * inner + np.arange(inner)
                values = buffers.packed(source, wide)
                np.add.at(total.reshape(-1), targets.reshape(-1), values.reshape(-1))
            return buffers.packed(total, x.dtype)

        return quiet(accumulate) if add else overwrite

    def nonzero(self, mask: Array) -> Array:
        return np.array(mask.nonzero(), np.int64)

    def run_indices(self, counts: Array) -> Array:
        if counts.size and counts.min() < 0:
            raise negative_count()
        # Summed as floats, which cannot wrap around.
        require_addressable((int(counts.sum(dtype=np.float64)),), 8)
        return np.arange(counts.size, dtype=np.int64).repeat(counts)


def _check(indices: Sequence[Array], sizes: Sequence[int]) -> None:
    for index, size in zip(indices, sizes, strict=True):
        check_indices(index, size)
