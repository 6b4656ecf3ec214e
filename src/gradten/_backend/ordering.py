"""Extremes, running sums and sorting, in the functions that NumPy and CuPy share."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Literal, TypeAlias

from gradten._backend.common import compute_dtype, numpy_dtype
from gradten._backend.protocol import Array, ArrayType, Backend, Kernel

FoldKind: TypeAlias = Literal["amax", "amin", "prod", "any", "all"]
PickKind: TypeAlias = Literal["argmax", "argmin"]
ScanKind: TypeAlias = Literal["cumsum", "cumprod", "logcumsumexp"]

_EXTREMES: tuple[FoldKind, ...] = ("amin", "amax")
_BACKWARDS = slice(None, None, -1)


def along(axis: int, part: slice) -> tuple[slice, ...]:
    """The key that takes `part` of one axis."""
    return (*[slice(None)] * axis, part)


class OrderingBackend(ABC):
    """The conventions are those of `protocol`. An `x` that comes with one `axis` is not 0-d."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._xp = backend.xp

    @abstractmethod
    def _wrap(self, kernel: Kernel) -> Kernel:
        """`kernel`, in the context that the device needs."""

    def _as_dtype(self, array: Array, dtype: str) -> Array:
        return array if array.dtype == numpy_dtype(dtype) else self._backend.astype(array, dtype)

    def _comparable(self, array: Array, x: ArrayType) -> Array:
        """The array in a dtype that both libraries compare and sort."""
        return self._as_dtype(array, "uint8" if x.dtype == "bool" else compute_dtype(x.dtype))

    def _constant(self, result: ArrayType, value: int = 0) -> Kernel:
        return lambda *_: self._backend.full(result, value)

    def _finish(self, array: Array, result: ArrayType) -> Array:
        return self._as_dtype(self._xp.asarray(array), result.dtype).reshape(result.shape)

    def fold(self, how: FoldKind, x: ArrayType, axes: tuple[int, ...], result: ArrayType) -> Kernel:
        """`kernel(x)` reduces `axes`, which `result.shape` drops or keeps as 1.

        An extreme is NaN if a term is, and has at least one term.
        """
        if 0 in x.shape:
            return self._constant(result, int(how in ("prod", "all")))
        if all(x.shape[axis] == 1 for axis in axes):
            return lambda array: self._backend.reshape(
                self._backend.astype(array, result.dtype), result.shape
            )
        function = getattr(self._xp, how)
        dtype = compute_dtype(result.dtype if how == "prod" else x.dtype)
        return self._wrap(
            lambda array: self._finish(function(self._as_dtype(array, dtype), axis=axes), result)
        )

    def pick(self, how: PickKind, x: ArrayType, axis: int, result: ArrayType) -> Kernel:
        """`kernel(x)` is the int64 index of the first extreme along `axis`, or of a NaN."""
        if 0 in x.shape:
            return self._constant(result)
        function = getattr(self._xp, how)
        return self._wrap(
            lambda array: self._finish(function(self._comparable(array, x), axis=axis), result)
        )

    def scan(
        self, how: ScanKind, x: ArrayType, axis: int, reverse: bool, result: ArrayType
    ) -> Kernel:
        """`kernel(x)` gives the running totals along `axis`; with `reverse`, from its end."""
        if 0 in x.shape:
            return self._constant(result)
        direction = along(axis, _BACKWARDS if reverse else slice(None))
        dtype = compute_dtype(result.dtype)

        def kernel(array: Array) -> Array:
            totals = self._accumulate(how, self._as_dtype(array[direction], dtype), axis)
            return self._as_dtype(totals[direction], result.dtype)

        return self._wrap(kernel)

    def cumprod_in_range(self, x: ArrayType, axis: int) -> Kernel | None:
        """`kernel(x)` is `cumprod`, or `None` if a product left the finite range even of float64.

        A back end may decline.
        """
        return None

    @abstractmethod
    def _accumulate(self, how: ScanKind, array: Array, axis: int) -> Array:
        """The running totals, in a new array that is at least as wide."""

    def argsort(self, x: ArrayType, axis: int, descending: bool, start: int, stop: int) -> Kernel:
        """`kernel(x)` is `start:stop` of the int64 indices that sort along `axis`.

        Equal elements keep their order in either direction, and NaN is larger than any number.
        """
        length = x.shape[axis]
        result = ArrayType((*x.shape[:axis], stop - start, *x.shape[axis + 1 :]), "int64")
        if 0 in result.shape:
            return self._constant(result)
        backwards, wanted = along(axis, _BACKWARDS), along(axis, slice(start, stop))

        def kernel(array: Array) -> Array:
            array = self._comparable(array, x)
            if descending:
                # Reversing both before and after leaves equal elements in their order.
                order = self._xp.argsort(array[backwards], axis=axis, kind="stable")
                return self._as_dtype(order[backwards][wanted] * -1 + (length - 1), "int64")
            order = self._xp.argsort(array, axis=axis, kind="stable")
            # A slice would keep all of the indices alive.
            return self._as_dtype(
                order if stop - start == length else order[wanted].copy(), "int64"
            )

        return self._wrap(kernel)

    def sort(self, x: ArrayType) -> Kernel:
        """`kernel(x)` is a vector's elements in ascending order, with any NaNs last."""
        order = self.argsort(x, 0, False, 0, x.shape[0])
        take = self._backend.gather(x, ArrayType(x.shape, "int64"), 0, "sort")
        return lambda array: take(array, order(array))

    def bounds(self, array: Array) -> tuple[float, float]:
        """The least and the largest element, or NaN. There is one at least. A GPU is waited for."""
        x, one = ArrayType(array.shape, array.dtype.name), ArrayType((), array.dtype.name)
        folds = (self.fold(how, x, tuple(range(array.ndim)), one) for how in _EXTREMES)
        low, high = (self._backend.to_host(fold(array)).item() for fold in folds)
        return low, high

    def middle(self, x: ArrayType) -> Kernel | None:
        """`kernel(x)` is the lower median of all elements, or NaN. A back end may decline."""
        return None

    def distinct(self, array: Array) -> Array | None:
        """The elements in ascending order, without repeats. A back end may decline."""
        return None

    def leaders(self, x: ArrayType, axis: int, largest: bool) -> Kernel | None:
        """`kernel(x)` is, for each element, the last int64 index up to its own of the extreme.

        NaN is more extreme than any number. A back end may decline.
        """
        return None

    def searchsorted(self, rows: ArrayType, values: ArrayType, right: bool) -> Kernel:
        """`kernel(rows, values)` is NumPy's `searchsorted` along the last axis, as int64.

        `rows` is one row, or agrees with `values` on the other axes.
        """
        result = ArrayType(values.shape, "int64")
        if 0 in rows.shape or 0 in values.shape:
            return self._constant(result)
        count, length = math.prod(rows.shape[:-1]), rows.shape[-1]
        side = "right" if right else "left"

        def kernel(table: Array, keys: Array) -> Array:
            table = self._xp.ascontiguousarray(self._comparable(table, rows)).reshape(-1)
            keys = self._comparable(keys, values)
            if count == 1:
                found = self._xp.searchsorted(table, keys.reshape(-1), side=side)
            else:
                found = self._bisect(table, length, keys.reshape(count, -1), right)
            return self._finish(found, result)

        return self._wrap(kernel)

    def _bisect(self, table: Array, length: int, keys: Array, right: bool) -> Array:
        """A binary search in all rows at once, which lie end to end in `table`."""
        starts = (self._xp.arange(keys.shape[0]) * length).reshape(-1, 1)

        def comes_before(places: Array) -> Array:
            # A NaN key fails either comparison, and so goes to the end.
            return (keys < table[places] if right else table[places] >= keys) == 0

        places = starts
        while length > 1:
            half = length // 2
            places = places + comes_before(places + (half - 1)) * half
            length -= half
        return places - starts + comes_before(places)
