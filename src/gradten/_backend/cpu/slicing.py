"""`SlicingBackend` on the CPU."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from gradten._backend.common import (
    FLOATS,
    HALF_FLOATS,
    broadcast_shape,
    compute_dtype,
    numpy_dtype,
    require_addressable,
)
from gradten._backend.cpu import buffers, numpy_indexing
from gradten._backend.cpu.copying import copy_into, fill
from gradten._backend.cpu.cpu_backend import is_large
from gradten._backend.cpu.numpy_indexing import check_indices
from gradten._backend.cpu.quiet import quiet, silence
from gradten._backend.cpu.striding import with_strides
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._backend.slicing import Combination, SlicingBackend, Window, negative_count

# From this length on, adding whole rows beats adding their elements one by one.
_LONG_ROW = 8
# Adding an element in place takes about as long as copying this many.
_SLOWER_IN_PLACE = 16
# Between shorter rows than this, filling the gaps takes longer than filling everything.
_LONG_RUN = 256

# From this size on, a mask is searched as a vector.
_FLATTENED_FROM = 1024
# This skips NumPy's search for `__array_function__`, which is a third of a small call.
_concatenate = getattr(np.concatenate, "__wrapped__", np.concatenate)


class CpuSlicing(SlicingBackend):
    def windows(self, x: ArrayType, axis: int, size: int, step: int) -> Kernel:
        count = (x.shape[axis] - size) // step + 1
        shape, step = (*x.shape[:axis], count, *x.shape[axis + 1 :], size), step if count > 1 else 1

        def kernel(array: Array) -> Array:
            strides = [*array.strides, array.strides[axis]]
            strides[axis] *= step
            return with_strides(array, shape, tuple(strides))

        return kernel

    def place(self, result: ArrayType, window: Window) -> Kernel:
        allocate, part = (
            buffers.allocator(result.shape, numpy_dtype(result.dtype)),
            self.view(window),
        )

        def kernel(x: Array, value: float) -> Array:
            out = allocate()
            if x.size < out.size:
                out[...] = value
            part(out)[...] = x
            return out

        if not is_large(result.shape):
            return lambda x, value: silence().run(kernel, x, value)
        margins = _margins(result.shape, window)

        def large(x: Array, value: float) -> Array:
            out = allocate()
            if margins is None and x.size < out.size:
                fill(out, value)
            copy_into(part(out), x)
            for margin in margins or ():
                fill(out[margin], value)
            return out

        return large

    def concatenate(self, result: ArrayType, sizes: Sequence[int], axis: int) -> Kernel:
        allocate = buffers.allocator(result.shape, numpy_dtype(result.dtype))
        if not is_large((math.prod(result.shape) // len(sizes),)):
            return lambda *arrays: _concatenate(arrays, axis, allocate())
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
        block = broadcast_shape([index.shape for index in indices])
        shape = (*x.shape[:axis], *block, *x.shape[axis + len(indices) :])
        dtype, before = numpy_dtype(x.dtype), (slice(None),) * axis

        outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + len(indices) :])
        table, picks = ArrayType((outer, math.prod(sizes), inner), x.dtype), math.prod(block)
        compiled = self._line_taker(table, picks) if is_large(shape) and all(sizes) else None
        # A strided array is copied first only if a good part of it is read.
        reads_most = 4 * picks >= math.prod(sizes)

        def kernel(x: Array, *chosen: Array) -> Array:
            if compiled and (x.flags.c_contiguous or (reads_most and all(x.strides))):
                lines = buffers.row_major(x, table.dtype).reshape(table.shape)
                return compiled(lines, _line_numbers(chosen, sizes)).reshape(shape)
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

    def _line_taker(self, table: ArrayType, picks: int) -> Kernel | None:
        """A compiled `take` along the middle one of three axes, by a vector that it checks."""
        outer, lines, inner = table.shape
        if outer == 1 and inner >= _LONG_ROW:
            rows = ArrayType((lines, inner), table.dtype)
            look_up = self._backend.embedding(rows, ArrayType((picks,), "int64"))
            return lambda x, numbers: look_up(x[0], numbers)
        if inner >= 2 * _LONG_ROW:
            rows = ArrayType((outer * lines, inner), table.dtype)
            look_up_all = self._backend.embedding(rows, ArrayType((outer, picks), "int64"))

            def by_rows(x: Array, numbers: Array) -> Array:
                check_indices(numbers, lines)
                origins = np.arange(0, outer * lines, lines)[:, None]
                return look_up_all(x.reshape(rows.shape), origins + numbers)

            return by_rows
        if numpy_dtype(table.dtype).itemsize not in (4, 8):
            return None
        index = ArrayType((outer, picks, inner), "int64")
        gather = self._backend.gather(table, index, 1)
        return lambda x, numbers: gather(x, np.broadcast_to(numbers[:, None], index.shape))

    def put(self, x: ArrayType, indices: Sequence[ArrayType], axis: int, add: bool) -> Kernel:
        sizes = x.shape[axis : axis + len(indices)]
        before = (slice(None),) * axis
        lines = math.prod(sizes)
        outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + len(indices) :])
        wide = compute_dtype(x.dtype)

        def overwrite(base: Array, source: Array, *chosen: Array) -> Array:
            _check(chosen, sizes)
            out = buffers.copy(base, x.dtype)
            if inner > 1 and source.strides[-1] > source.itemsize and is_large(source.shape):
                source = buffers.copy(source, x.dtype)
            out[(*before, *chosen, ...)] = source
            return out

        def flat_targets(chosen: Sequence[Array]) -> Array:
            """Which run of `inner` elements each run of the source goes to. This checks them."""
            if len(chosen) == 1:
                check_indices(chosen[0], lines)
            targets = _line_numbers(chosen, sizes)
            return targets if outer == 1 else (np.arange(outer)[:, None] * lines + targets).ravel()

        def add_elements(base: Array, source: Array, *chosen: Array) -> Array:
            total, targets = buffers.copy(base, wide), flat_targets(chosen)
            if inner != 1:
                targets = (targets[:, None] * inner + np.arange(inner)).reshape(-1)
            # `add.at` is five times as fast on flat arrays.
            np.add.at(total.reshape(-1), targets, buffers.row_major(source, wide).reshape(-1))
            return buffers.row_major(total, x.dtype)

        if not add:
            return overwrite
        runs = outer * math.prod(broadcast_shape([index.shape for index in indices]))
        lookups = ArrayType((outer, runs // max(1, outer), inner), "int64")
        if x.dtype in FLOATS and is_large(lookups.shape) and (outer > 1 or inner < _LONG_ROW):
            table = ArrayType((outer, lines, inner), x.dtype)
            scatter = self.scatter(table, lookups, 1, "sum")

            def add_along(base: Array, source: Array, *chosen: Array) -> Array:
                index = np.broadcast_to(_line_numbers(chosen, sizes)[:, None], lookups.shape)
                total = scatter(base.reshape(table.shape), source.reshape(lookups.shape), index)
                return total.reshape(x.shape)

            return add_along
        if x.dtype not in FLOATS or inner < _LONG_ROW or not (lines and is_large((runs, inner))):
            return quiet(add_elements)
        from gradten._backend.cpu import numba_indexing

        def add_rows(base: Array, source: Array, *chosen: Array) -> Array:
            values = source.astype(numpy_dtype(wide), copy=False).reshape(runs, inner)
            # The base of a gradient is a broadcast zero, which need not be read.
            is_zero = not any(base.strides) and base.flat[0] == 0
            start = None if is_zero else buffers.row_major(base, wide)
            total = numba_indexing.add_rows(start, outer * lines, values, flat_targets(chosen))
            return buffers.row_major(total.reshape(x.shape), x.dtype)

        return quiet(add_rows)

    def put_into(self, x: Array, source: Array, *indices: Array, axis: int, add: bool) -> None:
        _check(indices, x.shape[axis : axis + len(indices)])
        key: Array = (*(slice(None),) * axis, *indices, ...)
        if not add:
            x[key] = source
        elif axis == 0 and len(indices) == 1 and _takes_rows_in_place(x, source):
            from gradten._backend.cpu import numba_indexing

            table = x.reshape(len(x), -1)
            values = source.reshape(-1, table.shape[1])
            numba_indexing.add_rows(table, len(x), values, indices[0], in_place=True)
        elif x.dtype.name in HALF_FLOATS or source.size * _SLOWER_IN_PLACE > x.size:
            types = [ArrayType(index.shape, index.dtype.name) for index in indices]
            put = self.put(ArrayType(x.shape, x.dtype.name), types, axis, add)
            x[...] = put(x, source, *indices)
        else:
            silence().run(np.add.at, x, key, source)

    def scatter(self, x: ArrayType, index: ArrayType, axis: int, how: Combination) -> Kernel:
        moves_bits = how == "put" and numpy_dtype(x.dtype).itemsize in (4, 8)
        suits = moves_bits or x.dtype in FLOATS or (how, x.dtype) == ("sum", "int64")
        if is_large(index.shape) and x.shape[axis] and suits:
            from gradten._backend.cpu import numba_along

            return numba_along.scatter(x, index, axis, how)
        return numpy_indexing.scatter(x, index, axis, how)

    def count(self, indices: ArrayType, length: int) -> Kernel:
        if is_large(indices.shape):
            return super().count(indices, length)
        return lambda x: np.bincount(x, None, length).astype(np.int64, copy=False)

    def scatter_into(self, x: Array, source: Array, index: Array, *, axis: int, add: bool) -> None:
        if source.size * _SLOWER_IN_PLACE > x.size:
            table, lookups = (ArrayType(array.shape, array.dtype.name) for array in (x, index))
            x[...] = self.scatter(table, lookups, axis, "sum" if add else "put")(x, source, index)
        else:
            super().scatter_into(x, source, index, axis=axis, add=add)

    def nonzero(self, mask: Array) -> Array:
        if mask.size < _FLATTENED_FROM:
            return np.array(mask.nonzero(), np.int64)
        # NumPy has a quick loop only for a vector.
        flat = buffers.row_major(mask, "bool").reshape(-1).nonzero()[0].astype(np.int64, copy=False)
        if mask.ndim == 1:
            return flat[None]
        found = buffers.empty((mask.ndim, flat.size), flat.dtype)
        for axis in range(mask.ndim - 1):
            step = math.prod(mask.shape[axis + 1 :])
            np.multiply(np.floor_divide(flat, step, found[axis]), step, found[-1])
            np.subtract(flat, found[-1], found[-1] if axis == mask.ndim - 2 else flat)
        return found

    def run_indices(self, counts: Array) -> Array:
        if counts.size and counts.min() < 0:
            raise negative_count()
        # Summed as floats, which cannot wrap around.
        require_addressable((int(counts.sum(dtype=np.float64)),), 8)
        return np.arange(counts.size, dtype=np.int64).repeat(counts)


def _margins(shape: tuple[int, ...], window: Window) -> list[tuple[slice, ...]] | None:
    """The keys of the blocks around a window, unless it is quicker to fill the whole array."""
    spans = [item for item in window if isinstance(item, range) and item.step == 1]
    if not spans or len(spans) != len(window) or 3 * math.prod(map(len, spans)) < math.prod(shape):
        return None
    if len(spans[-1]) < min(shape[-1], _LONG_RUN):
        return None
    inside = [slice(span.start, span.stop) for span in spans]
    return [
        (*inside[:axis], slice(start, stop))
        for axis, span in enumerate(spans)
        for start, stop in ((0, span.start), (span.stop, shape[axis]))
        if start < stop
    ]


def _takes_rows_in_place(x: Array, source: Array) -> bool:
    """Whether the compiled kernel can add the rows of `source` to those of `x`."""
    suits = x.dtype.char in "fd" and x.flags.c_contiguous and x.size >= _LONG_ROW * len(x)
    return suits and is_large(source.shape) and not np.may_share_memory(x, source)


def _line_numbers(indices: Sequence[Array], sizes: Sequence[int]) -> Array:
    """The indices as one vector, for the indexed axes flattened. Several are checked first."""
    numbers = indices[0].astype(np.int64, copy=False)
    if len(indices) > 1:
        _check(indices, sizes)
        total = buffers.empty(broadcast_shape([i.shape for i in indices]), numbers.dtype)
        for index, size in zip(indices[1:], sizes[1:], strict=True):
            numbers = np.add(np.multiply(numbers, size, total), index, total)
    return numbers.reshape(-1)


def _check(indices: Sequence[Array], sizes: Sequence[int]) -> None:
    for index, size in zip(indices, sizes, strict=True):
        check_indices(index, size)
