"""`SlicingBackend` on the CPU."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from gradten._backend.common import (
    FLOATS,
    HALF_FLOATS,
    compute_dtype,
    numpy_dtype,
    require_addressable,
)
from gradten._backend.cpu import buffers, numpy_indexing
from gradten._backend.cpu.copying import copy_into, fill
from gradten._backend.cpu.cpu_backend import is_large
from gradten._backend.cpu.numpy_indexing import check_indices
from gradten._backend.cpu.quiet import quiet, silence
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._backend.slicing import Combination, SlicingBackend, Window, negative_count

# From this length on, adding whole rows beats adding their elements one by one.
_LONG_ROW = 8
# Adding an element in place takes about as long as copying this many.
_SLOWER_IN_PLACE = 16


class CpuSlicing(SlicingBackend):
    def place(self, result: ArrayType, window: Window) -> Kernel:
        dtype, part = numpy_dtype(result.dtype), self.view(window)

        def kernel(x: Array, value: float) -> Array:
            out = buffers.empty(result.shape, dtype)
            if x.size < out.size:
                out[...] = value
            part(out)[...] = x
            return out

        def large(x: Array, value: float) -> Array:
            out = buffers.empty(result.shape, dtype)
            copy_into(part(fill(out, value) if x.size < out.size else out), x)
            return out

        return large if is_large(result.shape) else quiet(kernel)

    def concatenate(self, result: ArrayType, sizes: Sequence[int], axis: int) -> Kernel:
        allocate = buffers.allocator(result.shape, numpy_dtype(result.dtype))
        if not is_large((math.prod(result.shape) // len(sizes),)):
            return lambda *arrays: np.concatenate(arrays, axis, allocate())
        before = (slice(None),) * axis
        parts = [(*before, slice(*ends)) for ends in pairwise(accumulate(sizes, initial=0))]

        def kernel(*arrays: Array) -> Array:
            out = allocate()
            for part, array in zip(parts, arrays, strict=True):
                copy_into(out[part], array)
            return out

        return kernel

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
        lines = math.prod(sizes)
        outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + len(indices) :])
        wide = compute_dtype(x.dtype)

        def overwrite(base: Array, source: Array, *chosen: Array) -> Array:
            _check(chosen, sizes)
            out = buffers.copy(base, x.dtype)
            out[(*before, *chosen, ...)] = source
            return out

        def line_numbers(chosen: Sequence[Array]) -> Array:
            """The indices as one vector, for the indexed axes flattened."""
            targets = chosen[0].astype(np.int64, copy=False)
            for index, size in zip(chosen[1:], sizes[1:], strict=True):
                targets = targets * size + index
            return targets.reshape(-1)

        def flat_targets(chosen: Sequence[Array]) -> Array:
            """Which run of `inner` elements each run of the source goes to."""
            targets = line_numbers(chosen)
            return targets if outer == 1 else (np.arange(outer)[:, None] * lines + targets).ravel()

        def add_elements(base: Array, source: Array, *chosen: Array) -> Array:
            _check(chosen, sizes)
            total, targets = buffers.copy(base, wide), flat_targets(chosen)
            if inner != 1:
                targets = (targets[:, None] * inner + np.arange(inner)).reshape(-1)
            # `add.at` is five times as fast on flat arrays.
            np.add.at(total.reshape(-1), targets, buffers.row_major(source, wide).reshape(-1))
            return buffers.row_major(total, x.dtype)

        if not add:
            return overwrite
        runs = outer * math.prod(np.broadcast_shapes(*(index.shape for index in indices)))
        lookups = ArrayType((outer, runs // max(1, outer), inner), "int64")
        if x.dtype in FLOATS and is_large(lookups.shape) and (outer > 1 or inner < _LONG_ROW):
            table = ArrayType((outer, lines, inner), x.dtype)
            scatter = self.scatter(table, lookups, 1, "sum")

            def add_along(base: Array, source: Array, *chosen: Array) -> Array:
                if len(chosen) > 1:
                    _check(chosen, sizes)
                index = np.broadcast_to(line_numbers(chosen)[:, None], lookups.shape)
                total = scatter(base.reshape(table.shape), source.reshape(lookups.shape), index)
                return total.reshape(x.shape)

            return add_along
        if x.dtype not in FLOATS or inner < _LONG_ROW:
            return quiet(add_elements)
        sum_rows = self._backend.embedding_backward(
            ArrayType((outer * lines, inner), wide), ArrayType((runs,), "int64"), None, False
        )

        def add_rows(base: Array, source: Array, *chosen: Array) -> Array:
            _check(chosen, sizes)
            values = source.astype(numpy_dtype(wide), copy=False).reshape(runs, inner)
            total = sum_rows(values, flat_targets(chosen)).reshape(x.shape)
            # The base of a gradient is a broadcast zero, which need not be added.
            if base.size and (any(base.strides) or base.flat[0] != 0):
                total += base
            return buffers.row_major(total, x.dtype)

        return quiet(add_rows)

    def put_into(self, x: Array, source: Array, *indices: Array, axis: int, add: bool) -> None:
        _check(indices, x.shape[axis : axis + len(indices)])
        key: Array = (*(slice(None),) * axis, *indices, ...)
        if not add:
            x[key] = source
        elif x.dtype.name in HALF_FLOATS or source.size * _SLOWER_IN_PLACE > x.size:
            types = [ArrayType(index.shape, index.dtype.name) for index in indices]
            put = self.put(ArrayType(x.shape, x.dtype.name), types, axis, add)
            x[...] = put(x, source, *indices)
        else:
            silence().run(np.add.at, x, key, source)

    def scatter(self, x: ArrayType, index: ArrayType, axis: int, how: Combination) -> Kernel:
        moves_bits = how == "put" and numpy_dtype(x.dtype).itemsize in (4, 8)
        if is_large(index.shape) and x.shape[axis] and (moves_bits or x.dtype in FLOATS):
            from gradten._backend.cpu import numba_along

            return numba_along.scatter(x, index, axis, how)
        return numpy_indexing.scatter(x, index, axis, how)

    def scatter_into(self, x: Array, source: Array, index: Array, *, axis: int, add: bool) -> None:
        if source.size * _SLOWER_IN_PLACE > x.size:
            table, lookups = (ArrayType(array.shape, array.dtype.name) for array in (x, index))
            x[...] = self.scatter(table, lookups, axis, "sum" if add else "put")(x, source, index)
        else:
            super().scatter_into(x, source, index, axis=axis, add=add)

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
