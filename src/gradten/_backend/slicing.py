"""Slices, concatenation and indexing."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from operator import itemgetter
from typing import Literal, TypeAlias

from gradten._backend.common import require_in_range
from gradten._backend.protocol import Array, ArrayType, Backend, Kernel, SparseArray
from gradten.errors import ArgumentError

Window: TypeAlias = tuple[int | range | None, ...]
"""A view, dim by dim: one position, the positions in a range, or `None` for a new dim of size 1.

It covers every dim, and its positions are not negative. Unlike a slice, a range can be hashed.
"""

Combination: TypeAlias = Literal["put", "sum", "prod", "amax", "amin"]
"""What a scatter makes of a place's old element and a value for it."""

_WHOLE = slice(None)


class SlicingBackend(ABC):
    """The conventions are those of `protocol`. Every dtype is taken."""

    def __init__(self, backend: Backend, context: AbstractContextManager[object]) -> None:
        """The array module works on this back end's device while `context` is entered."""
        self._backend, self._xp, self._context = backend, backend.xp, context

    def view(self, window: Window, shape: tuple[int, ...] = ()) -> Kernel:
        """`kernel(x)` is that part of `x`, in its memory. With the `shape` of `x` it is quicker."""
        sizes, key = iter(shape), list[object]()
        for item in window:
            size = None if item is None else next(sizes, None)
            if not isinstance(item, range):
                key.append(item)
            else:
                key.append(_WHOLE if size is not None and item == range(size) else _as_slice(item))
        while key and key[-1] is _WHOLE:
            key.pop()
        # The ellipsis makes a single element a 0-d view rather than a scalar.
        return itemgetter((*key, ...))

    def rows(self, array: Array, part: int | range) -> Array:
        """The view of one position of the first axis, or of a range of them with step 1."""
        return array[part, ...] if isinstance(part, int) else array[part.start : part.stop]

    def line(self, array: Array, axis: int) -> Array | None:
        """If the strides show that `array` is a vector along `axis`, broadcast, that vector."""
        others = [i for i in range(array.ndim) if i != axis]
        if not array.size or any(array.strides[i] and array.shape[i] > 1 for i in others):
            return None
        return array[tuple(slice(None) if i == axis else 0 for i in range(array.ndim))]

    def piece(self, array: Array, axis: int, part: int | range) -> Array:
        """`rows`, along any axis."""
        item = part if isinstance(part, int) else slice(part.start, part.stop)
        return array[(*(slice(None),) * axis, item, ...)]

    def windows(self, x: ArrayType, axis: int, size: int, step: int) -> Kernel:
        """`kernel(x)` has a window of `size` every `step` along `axis`, and may be a view.

        The elements of a window lie along a new last axis.
        """
        count, xp = (x.shape[axis] - size) // step + 1, self._xp
        take = self.take(x, [ArrayType((count, size), "int64")], axis)
        order = (*range(axis + 1), *range(axis + 2, len(x.shape) + 1), axis + 1)

        def kernel(array: Array) -> Array:
            with self._context:
                starts = xp.arange(count, dtype="int64")[:, None] * min(step, x.shape[axis])
                return take(array, starts + xp.arange(size, dtype="int64")).transpose(order)

        return kernel

    @abstractmethod
    def place(self, result: ArrayType, window: Window) -> Kernel:
        """`kernel(x, fill)` holds `x` in that part, and the number `fill` everywhere else."""

    @abstractmethod
    def concatenate(self, result: ArrayType, sizes: Sequence[int], axis: int) -> Kernel:
        """`kernel(*arrays)` joins arrays that have these `sizes` along `axis`."""

    @abstractmethod
    def take(self, x: ArrayType, indices: Sequence[ArrayType], axis: int) -> Kernel:
        """`kernel(x, *indices)` indexes the axes from `axis` on, one with each array.

        The indices broadcast, and their dims replace those axes, as in NumPy. They are checked as
        in `Backend.embedding`.
        """

    @abstractmethod
    def put(self, x: ArrayType, indices: Sequence[ArrayType], axis: int, add: bool) -> Kernel:
        """`kernel(x, source, *indices)` is a copy of `x` with `source` where `take` would read.

        `source` has the shape of `take`'s result. With `add` it is added, as often as a position
        occurs; else one of the values for a position wins.
        """

    @abstractmethod
    def put_into(self, x: Array, source: Array, *indices: Array, axis: int, add: bool) -> None:
        """Do what `put` does, in the memory of `x`. The cost follows the size of `source`."""

    def scatter(self, x: ArrayType, index: ArrayType, axis: int, how: Combination) -> Kernel | None:
        """`kernel(x, source, index)` is a copy of `x`, combined with `source` where `gather` reads.

        `source` has the index's shape. A back end may decline all but "put" and "sum".
        """
        if how not in ("put", "sum"):
            return None
        whole = ArrayType(index.shape, "int64")
        types = [index if i == axis else whole for i in range(len(x.shape))]
        put = self.put(x, types, 0, how == "sum")
        return lambda x, source, index: put(x, source, *self._with_positions(index, axis))

    def count(self, indices: ArrayType, length: int) -> Kernel:
        """`kernel(indices)` is how often each of `range(length)` is in an int64 vector of those."""
        backend = self._backend
        add = backend.scatter_add(ArrayType((length,), "int64"), indices, 0)
        one = backend.full(ArrayType((), "int64"), 1)
        return partial(add, backend.broadcast(one, indices.shape))

    def scatter_into(self, x: Array, source: Array, index: Array, *, axis: int, add: bool) -> None:
        """Do what `scatter` does, in the memory of `x`. The cost follows the size of `source`."""
        self.put_into(x, source, *self._with_positions(index, axis), axis=0, add=add)

    def _with_positions(self, index: Array, axis: int) -> list[Array]:
        """An index for every axis. Those of the other axes count the positions, and broadcast."""
        with self._context:
            return [
                index
                if i == axis
                else self._xp.arange(size, dtype="int64")[(..., *[None] * (index.ndim - 1 - i))]
                for i, size in enumerate(index.shape)
            ]

    @abstractmethod
    def nonzero(self, mask: Array) -> Array:
        """The int64 coordinates `[rank, count]` of a bool array's true elements, row by row.

        The array has at least one dim. On a GPU this waits for the device.
        """

    def check_coordinates(self, coordinates: Array, shape: tuple[int, ...]) -> None:
        """Raise unless each column of `[rank, count]` lies in `shape`. A GPU is waited for."""
        with self._context:
            for axis, size in enumerate(shape):
                require_in_range(coordinates[axis], size)

    def elements_at(self, array: Array, coordinates: Array) -> Array:
        """The elements of a dense array at coordinates that are in range."""
        with self._context:
            # The new dim serves a 0-d array, which has no coordinate.
            front = self._xp.zeros(coordinates.shape[1], "int64")
            return array[None][(front, *coordinates)]

    def entries_at(self, array: SparseArray, coordinates: Array) -> Array:
        """`elements_at` for a sparse array."""
        with self._context:
            xp, count = self._xp, coordinates.shape[1]
            zeros = xp.zeros(count, array.values.dtype)
            if not (count and array.positions.size):
                return zeros
            wanted = xp.zeros(count, "int64")
            for axis, size in enumerate(array.shape):
                wanted = wanted * size + coordinates[axis]
            slots = xp.searchsorted(array.positions, wanted) % array.positions.size
            return xp.where(array.positions[slots] == wanted, array.values[slots], zeros)

    @abstractmethod
    def run_indices(self, counts: Array) -> Array:
        """The int64 vector in which each index `i` occurs `counts[i]` times, in order.

        A negative count raises `negative_count()`. On a GPU this waits for the device.
        """


def _as_slice(positions: range) -> slice:
    if len(positions) < 2:
        # A huge step would overflow the stride.
        return slice(positions[0], positions[0] + 1) if positions else slice(0, 0)
    return slice(positions.start, None if positions.stop < 0 else positions.stop, positions.step)


def negative_count() -> ArgumentError:
    return ArgumentError("repeats cannot be negative")
