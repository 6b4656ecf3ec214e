"""`OrderingBackend` in the functions that NumPy and CuPy share."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from types import ModuleType

from gradten._backend.common import compute_dtype, numpy_dtype
from gradten._backend.ordering import FoldKind, PickKind, ScanKind
from gradten._backend.protocol import Array, ArrayType, Backend, Kernel


def along(axis: int, part: slice) -> tuple[slice, ...]:
    """The key that takes `part` of one axis."""
    return (*[slice(None)] * axis, part)


_BACKWARDS = slice(None, None, -1)


class ArrayOrdering(ABC):
    """The public methods are documented in the protocol."""

    def __init__(self, backend: Backend, xp: ModuleType) -> None:
        self._backend = backend
        self._xp = xp

    @abstractmethod
    def _prepared(self, kernel: Kernel) -> Kernel:
        """`kernel`, in the context that the device needs."""

    def _in(self, array: Array, dtype: str) -> Array:
        return array if array.dtype == numpy_dtype(dtype) else self._backend.astype(array, dtype)

    def _ordered(self, array: Array, x: ArrayType) -> Array:
        """The array in a dtype that both libraries compare and sort."""
        return self._in(array, "uint8" if x.dtype == "bool" else compute_dtype(x.dtype))

    def _constant(self, result: ArrayType, value: int = 0) -> Kernel:
        return lambda *_: self._backend.full(result, value)

    def _finished(self, array: Array, result: ArrayType) -> Array:
        return self._in(self._xp.asarray(array), result.dtype).reshape(result.shape)

    def fold(self, how: FoldKind, x: ArrayType, axes: tuple[int, ...], result: ArrayType) -> Kernel:
        if 0 in x.shape:
            return self._constant(result, int(how in ("prod", "all")))
        if not axes:
            return lambda array: self._backend.astype(array, result.dtype)
        function = getattr(self._xp, how)
        dtype = compute_dtype(result.dtype if how == "prod" else x.dtype)
        return self._prepared(
            lambda array: self._finished(function(self._in(array, dtype), axis=axes), result)
        )

    def pick(self, how: PickKind, x: ArrayType, axis: int, result: ArrayType) -> Kernel:
        if 0 in x.shape:
            return self._constant(result)
        function = getattr(self._xp, how)
        return self._prepared(
            lambda array: self._finished(function(self._ordered(array, x), axis=axis), result)
        )

    def scan(
        self, how: ScanKind, x: ArrayType, axis: int, reverse: bool, result: ArrayType
    ) -> Kernel:
        if 0 in x.shape:
            return self._constant(result)
        direction = along(axis, _BACKWARDS if reverse else slice(None))
        dtype = compute_dtype(result.dtype)

        def kernel(array: Array) -> Array:
            totals = self._running(how, self._in(array[direction], dtype), axis)
            return self._in(totals[direction], result.dtype)

        return self._prepared(kernel)

    @abstractmethod
    def _running(self, how: ScanKind, array: Array, axis: int) -> Array:
        """The running totals, in a new array that is at least as wide."""

    def argsort(self, x: ArrayType, axis: int, descending: bool, start: int, stop: int) -> Kernel:
        length = x.shape[axis]
        result = ArrayType((*x.shape[:axis], stop - start, *x.shape[axis + 1 :]), "int64")
        if 0 in result.shape:
            return self._constant(result)
        backwards, wanted = along(axis, _BACKWARDS), along(axis, slice(start, stop))

        def kernel(array: Array) -> Array:
            array = self._ordered(array, x)
            if descending:
                # Reversing both before and after leaves equal elements in their order.
                order = self._xp.argsort(array[backwards], axis=axis, kind="stable")
                return self._in(order[backwards][wanted] * -1 + (length - 1), "int64")
            order = self._xp.argsort(array, axis=axis, kind="stable")
            # A slice would keep all of the indices alive.
            return self._in(order if stop - start == length else order[wanted].copy(), "int64")

        return self._prepared(kernel)

    def searchsorted(self, rows: ArrayType, values: ArrayType, right: bool) -> Kernel:
        result = ArrayType(values.shape, "int64")
        if 0 in rows.shape or 0 in values.shape:
            return self._constant(result)
        count, length = math.prod(rows.shape[:-1]), rows.shape[-1]
        side = "right" if right else "left"

        def kernel(table: Array, keys: Array) -> Array:
            table = self._xp.ascontiguousarray(self._ordered(table, rows)).reshape(-1)
            keys = self._ordered(keys, values)
            if count == 1:
                found = self._xp.searchsorted(table, keys.reshape(-1), side=side)
            else:
                found = self._bisect(table, length, keys.reshape(count, -1), right)
            return self._finished(found, result)

        return self._prepared(kernel)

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
