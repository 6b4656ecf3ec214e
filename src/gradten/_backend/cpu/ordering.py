"""`OrderingBackend` on the CPU."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

import numpy as np

from gradten._backend.common import FLOATS, HALF_FLOATS, compute_dtype, numpy_dtype, split_shape
from gradten._backend.cpu import buffers
from gradten._backend.cpu.cpu_backend import is_large
from gradten._backend.cpu.memory_order import in_memory_order
from gradten._backend.cpu.quiet import quiet, silence
from gradten._backend.ordering import FoldKind, OrderingBackend, PickKind, ScanKind, along
from gradten._backend.protocol import Array, ArrayType, Kernel
from gradten._backend.retention import retain

_ACCUMULATED: dict[ScanKind, Any] = {
    "cumsum": np.add,
    "cumprod": np.multiply,
    "logcumsumexp": np.logaddexp,
}
_COMPARED: dict[FoldKind, Kernel] = {"amax": np.maximum, "amin": np.minimum}
_FOLDED: dict[FoldKind, Any] = {**_COMPARED, "any": np.logical_or, "all": np.logical_and}
_WIDE_FLOATS = FLOATS - HALF_FLOATS
# From this many elements on, a median is looked for only between two values of a sample.
_BRACKETED_FROM, _SAMPLE = 1 << 16, 4096
_SHORT_ROW, _MANY_ROWS = 16, 256
_DOUBLES = {"f": np.dtype(np.float64), "c": np.dtype(np.complex128)}
# From this many elements on, packing them costs less than NumPy's stable sort does.
_PACKED_FROM = 2048
_LARGEST = np.iinfo(np.int32).max
# From this length on, sorting by digits beats NumPy's quicksort.
_RADIX_FROM = 256
_INT64 = np.dtype(np.int64)
# With fewer columns than this, most lanes of a vector would be idle.
_FEW_COLUMNS = 4


class CpuOrdering(OrderingBackend):
    def _wrap(self, kernel: Kernel) -> Kernel:
        return quiet(kernel)

    def _accumulate(self, how: ScanKind, array: Array, axis: int) -> Array:
        # Terms are added one by one, so a float32 total would stall at 2**24.
        totals = buffers.empty(array.shape, _DOUBLES.get(array.dtype.kind, array.dtype))
        np.copyto(totals, array)
        if math.prod(array.shape[axis + 1 :]) < _MANY_ROWS:
            return _ACCUMULATED[how].accumulate(totals, axis, None, totals)
        # NumPy would walk down one column after another.
        for earlier, later in pairwise(np.moveaxis(totals, axis, 0)):
            _ACCUMULATED[how](earlier, later, later)
        return totals

    def scan(
        self, how: ScanKind, x: ArrayType, axis: int, reverse: bool, result: ArrayType
    ) -> Kernel:
        # Each step of a `logcumsumexp` waits for the last, so its vectors need several lines.
        suits = how != "logcumsumexp" or _has_lines(x, axis)
        if suits and x.dtype in FLOATS and x == result and is_large(x.shape):
            from gradten._backend.cpu import numba_reduce

            return numba_reduce.scan(how, x, axis, reverse)
        if x.dtype not in _WIDE_FLOATS or x != result or is_large(x.shape) or reverse:
            return super().scan(how, x, axis, reverse, result)
        accumulate, dtype = _ACCUMULATED[how].accumulate, numpy_dtype(x.dtype)

        def kernel(array: Array) -> Array:
            return accumulate(array, axis, _DOUBLES["f"]).astype(dtype, "C")

        return lambda array: silence().run(kernel, array)

    def cumprod_in_range(self, x: ArrayType, axis: int) -> Kernel | None:
        if x.dtype not in FLOATS or not is_large(x.shape):
            return None
        from gradten._backend.cpu import numba_reduce

        return numba_reduce.scan("cumprod", x, axis, False, in_range=True)

    def fold(self, how: FoldKind, x: ArrayType, axes: tuple[int, ...], result: ArrayType) -> Kernel:
        """NumPy starts a loop for each row, so many short rows are compared column by column."""
        short = axes == (len(x.shape) - 1,) and 1 < x.shape[-1] <= _SHORT_ROW
        is_compiled = (how in _COMPARED or how == "prod") and axes and not short
        if is_compiled and x.dtype in FLOATS and is_large(x.shape):
            from gradten._backend.cpu import numba_reduce

            return numba_reduce.reduce(how, x, axes, result)
        if how not in _COMPARED or not short or math.prod(result.shape) < _MANY_ROWS:
            if how == "prod" or x.dtype in HALF_FLOATS or 0 in x.shape or not axes:
                return super().fold(how, x, axes, result)
            reduce, keeps = _FOLDED[how].reduce, len(result.shape) == len(x.shape)
            return lambda array: np.asarray(silence().run(reduce, array, axes, None, None, keeps))
        compare = _COMPARED[how]

        def kernel(array: Array) -> Array:
            first, second, *others = np.moveaxis(self._comparable(array, x), -1, 0)
            best = compare(first, second)
            for column in others:
                compare(best, column, out=best)
            return self._finish(best, result)

        return quiet(kernel)

    def pick(self, how: PickKind, x: ArrayType, axis: int, result: ArrayType) -> Kernel:
        """NumPy is quick along the last axis, but moves any other axis there by a slow copy."""
        by_numpy = super().pick
        if not is_large(x.shape) or len(x.shape) == 1:
            if x.dtype in HALF_FLOATS or 0 in x.shape:
                return by_numpy(how, x, axis, result)
            find, shape = getattr(np.ndarray, how), result.shape
            return lambda array: np.asarray(find(array, axis), _INT64).reshape(shape)

        def make(x: ArrayType, axes: tuple[int, ...]) -> Kernel:
            outer, size, inner = split_shape(x.shape, axes[0], axes[0] + 1)
            if inner < _FEW_COLUMNS or size > _LARGEST:
                return by_numpy(how, x, axes[0], ArrayType((outer, inner), "int64"))
            from gradten._backend.cpu import numba_keys

            return numba_keys.track(x, axes[0], how == "argmax", False)

        return in_memory_order(make, x, (axis,), result)

    def leaders(self, x: ArrayType, axis: int, largest: bool) -> Kernel | None:
        if 0 in x.shape or x.shape[axis] > _LARGEST:
            return None
        if is_large(x.shape):
            from gradten._backend.cpu import numba_keys

            return numba_keys.track(x, axis, largest, True)
        extreme, shape = np.maximum if largest else np.minimum, x.shape[axis:]
        positions = retain(np.arange(shape[0]).reshape(-1, *[1] * (len(shape) - 1)))

        def kernel(array: Array) -> Array:
            array = self._comparable(array, x)
            # From the first NaN on, the running extreme is NaN, which no element equals.
            leads = (array == extreme.accumulate(array, axis)) | (array != array)
            return np.maximum.accumulate(positions * leads, axis)

        return quiet(kernel)

    def bounds(self, array: Array) -> tuple[float, float]:
        is_half = array.itemsize == 2 and array.dtype.kind != "i"
        flat = (self._backend.astype(array, "float32") if is_half else array).ravel("K")
        # `argmin` costs a fraction of `min` on a small array, and it finds a NaN too.
        return flat.item(flat.argmin()), flat.item(flat.argmax())

    def middle(self, x: ArrayType) -> Kernel | None:
        if x.dtype in HALF_FLOATS or x.dtype == "bool":
            return None
        rank, is_long = (math.prod(x.shape) - 1) // 2, math.prod(x.shape) >= _BRACKETED_FROM

        def kernel(array: Array) -> Array:
            flat = array.ravel("K")
            if (largest := flat[flat.argmax()]) != largest:
                return np.array(largest)
            candidates, place = _bracket(flat, rank) if is_long else (flat.copy(), rank)
            candidates.partition(place)
            return np.array(candidates[place])

        return kernel

    def distinct(self, array: Array) -> Array | None:
        if is_large(array.shape) or array.dtype.kind == "V":
            return None
        ascending, is_new = array.flatten(), np.empty(array.size, bool)
        ascending.sort(kind="stable")
        is_new[0] = True
        np.not_equal(ascending[1:], ascending[:-1], is_new[1:])
        return ascending[is_new]

    def sort(self, x: ArrayType) -> Kernel:
        if x.dtype in FLOATS and is_large(x.shape):
            return super().sort(x)

        def kernel(array: Array) -> Array:
            ascending = buffers.copy(
                array, compute_dtype(x.dtype) if x.dtype in FLOATS else "int64"
            )
            _sort_in_place(ascending, 0)
            return self._as_dtype(ascending, x.dtype)

        return quiet(kernel)

    def argsort(self, x: ArrayType, axis: int, descending: bool, start: int, stop: int) -> Kernel:
        if start == stop or not (is_large(x.shape) or math.prod(x.shape) >= _PACKED_FROM):
            if x.dtype in HALF_FLOATS or start == stop or 0 in x.shape:
                return super().argsort(x, axis, descending, start, stop)
            return _sort_few(x.shape[axis], axis, descending, start, stop)
        order = (*[i for i in range(len(x.shape)) if i != axis], axis)
        back = tuple(map(order.index, range(len(order))))
        rows = ArrayType(tuple([x.shape[i] for i in order]), x.dtype)
        sort_rows = _plan_sort(rows, descending, start, stop)
        return quiet(lambda array: sort_rows(array.transpose(order)).transpose(back))

    def searchsorted(self, rows: ArrayType, values: ArrayType, right: bool) -> Kernel:
        general, count = super().searchsorted(rows, values, right), math.prod(values.shape)
        # The compiled kernel reads all of the rows once, which a few searches would not repay.
        suits = rows.dtype == values.dtype and 0 < math.prod(rows.shape) <= 64 * count
        is_plain = len(rows.shape) == 1 and rows.dtype == values.dtype not in HALF_FLOATS
        if is_plain and not is_large(values.shape):
            side = "right" if right else "left"
            return lambda table, keys: np.asarray(table.searchsorted(keys, side), _INT64)
        if not (suits and is_large(values.shape)):
            return general
        from gradten._backend.cpu import numba_keys

        search = numba_keys.search(rows, values, right)

        def kernel(table: Array, keys: Array) -> Array:
            ends_in_nan = rows.dtype in FLOATS and np.isnan(table[..., -1]).any()
            return (general if ends_in_nan else search)(table, keys)

        return kernel


def _bracket(flat: Array, rank: int) -> tuple[Array, int]:
    """A copy of some elements, and the rank among those of the middle element, which has `rank`.

    A sample shows between which two values the middle lies. If it misleads, all elements are given.
    """
    sample = np.sort(flat[:: flat.size // _SAMPLE | 1])
    # The rank of the middle within a random sample has a standard deviation of half this.
    reach = 2 * math.isqrt(sample.size)
    low, high = sample[sample.size // 2 - reach], sample[sample.size // 2 + reach]
    kept, below = [], 0
    for start in range(0, flat.size, _BRACKETED_FROM):
        part = flat[start : start + _BRACKETED_FROM]
        is_above = part >= low
        below += part.size - np.count_nonzero(is_above)
        kept.append(part.compress(is_above & (part <= high)))
    candidates = np.concatenate(kept)
    if below <= rank < below + candidates.size:
        return candidates, rank - below
    return flat.copy(), rank


def _sort_few(length: int, axis: int, descending: bool, start: int, stop: int) -> Kernel:
    """`argsort` in the fewest calls of NumPy."""
    backwards, wanted = along(axis, slice(None, None, -1)), along(axis, slice(start, stop))
    if descending:
        # Reversing both before and after leaves equal elements in their order.
        last = np.array(length - 1, _INT64)
        return lambda x: last - x[backwards].argsort(axis, "stable")[backwards][wanted]
    if stop - start == length:
        return lambda x: x.argsort(axis, "stable").astype(_INT64, copy=False)
    return lambda x: x.argsort(axis, "stable")[wanted].astype(_INT64)


def _has_lines(x: ArrayType, axis: int) -> bool:
    outer, _, inner = split_shape(x.shape, axis, axis + 1)
    return (outer if inner == 1 else inner) >= _FEW_COLUMNS


def _plan_sort(x: ArrayType, descending: bool, start: int, stop: int) -> Kernel:
    """`argsort` along the last axis."""
    if not is_large(x.shape):
        return lambda rows: _sort_keys(_keys(rows, x.dtype, descending), start, stop)
    from gradten._backend.cpu import numba_keys

    if stop <= min(numba_keys.MOST_TOP, max(x.shape[-1] // 8, 4)):
        top = numba_keys.top(x, descending, stop)
        return (lambda rows: top(rows)[..., start:].copy()) if start else top
    if stop - start == 1:
        return numba_keys.ranked(x, descending, start)
    make_keys = numba_keys.keys(x, descending)
    return lambda rows: _sort_keys(make_keys(rows), start, stop)


def _sort_in_place(rows: Array, ignored_bits: int) -> None:
    """Sort along the last axis. Elements that differ only in the lowest bits are in order."""
    if rows.shape[-1] < _RADIX_FROM or not is_large(rows.shape):
        rows.sort()
    else:
        from gradten._backend.cpu import numba_keys

        numba_keys.sort_in_place(rows, ignored_bits)


def _sort_keys(keys: Array, start: int, stop: int) -> Array:
    """Pack each key into an int64 above its index, since plain int64s are quick to sort.

    No two of these are equal, so an unstable sort or a partition gives the stable order. Keys that
    are too wide lose their last bits, and a stable sort then mends the few that are out of order.
    """
    length, pairs = keys.shape[-1], buffers.empty(keys.shape, _INT64)
    bits, lost = length.bit_length(), 0
    if 8 * keys.itemsize + bits > 64:
        lost = max(0, max(int(keys.max()), ~int(keys.min())).bit_length() + bits - 63)
    np.left_shift(np.right_shift(keys, lost, pairs) if lost else keys, bits, pairs, dtype=_INT64)
    pairs |= np.arange(length)
    if stop <= length // 4 and not lost:
        pairs.partition(stop - 1)
        pairs = pairs[..., :stop].copy()
        pairs.sort()
    else:
        _sort_in_place(pairs, bits)
    pairs &= (1 << bits) - 1
    if lost:
        nearly = np.take_along_axis(keys, pairs, -1)
        if (nearly[..., 1:] < nearly[..., :-1]).any():
            pairs = np.take_along_axis(pairs, nearly.argsort(kind="stable"), -1)
    # A slice would keep all of the indices alive.
    return pairs if stop - start == length else pairs[..., start:stop].copy()


def _keys(x: Array, dtype: str, descending: bool) -> Array:
    """Integers in the order of a sort. Both zeros get one key, and so does every NaN."""
    integer = np.dtype(np.int64 if x.itemsize == 8 else np.int32)
    if dtype in FLOATS:
        # Adding zero turns -0.0 into 0.0.
        values = np.add(x.astype(compute_dtype(dtype), copy=False), 0, order="C")
        missing, keys, last = np.isnan(values), values.view(integer), 8 * integer.itemsize - 1
        keys ^= (keys >> last) & (1 << last) - 1
        np.copyto(keys, (1 << last) - 1, where=missing)
    else:
        keys = x.astype(integer, "C")
    return np.invert(keys, keys) if descending else keys
