"""Slices, concatenation and indexing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Protocol, TypeAlias

from gradten._backend.common import require_in_range
from gradten._backend.protocol import Array, ArrayType, Kernel, SparseArray
from gradten.errors import ArgumentError

Window: TypeAlias = tuple[int | range | None, ...]
"""A view, dim by dim: one position, the positions in a range, or `None` for a new dim of size 1.

It covers every dim, and its positions are not negative. Unlike a slice, a range can be hashed.
"""


class SlicingBackend(Protocol):
    """The conventions are those of `protocol`. Every dtype is taken."""

    def view(self, window: Window) -> Kernel:
        """`kernel(x)` is that part of `x`, in its memory."""

    def rows(self, array: Array, part: int | range) -> Array:
        """The view of one position of the first axis, or of a range of them with step 1."""

    def line(self, array: Array, axis: int) -> Array | None:
        """The vector along `axis` that `array` is stretched from, if its memory shows one."""

    def piece(self, array: Array, axis: int, part: int | range) -> Array:
        """`rows`, along any axis."""

    def place(self, result: ArrayType, window: Window) -> Kernel:
        """`kernel(x, fill)` holds `x` in that part, and the number `fill` everywhere else."""

    def concatenate(self, result: ArrayType, sizes: Sequence[int], axis: int) -> Kernel:
        """`kernel(*arrays)` joins arrays that have these `sizes` along `axis`."""

    def take(self, x: ArrayType, indices: Sequence[ArrayType], axis: int) -> Kernel:
        """`kernel(x, *indices)` indexes the axes from `axis` on, one with each array.

        The indices broadcast, and their dims replace those axes, as in NumPy. They are checked as
        in `Backend.embedding`.
        """

    def put(self, x: ArrayType, indices: Sequence[ArrayType], axis: int, add: bool) -> Kernel:
        """`kernel(x, source, *indices)` is a copy of `x` with `source` where `take` would read.

        `source` has the shape of `take`'s result. With `add` it is added, as often as a position
        occurs; else one of the values for a position wins.
        """

    def put_into(self, x: Array, source: Array, *indices: Array, axis: int, add: bool) -> None:
        """Do what `put` does, in the memory of `x`. The cost follows the size of `source`."""

    def nonzero(self, mask: Array) -> Array:
        """The int64 coordinates `[rank, count]` of a bool array's true elements, row by row.

        The array has at least one dim. On a GPU this waits for the device.
        """

    def check_coordinates(self, coordinates: Array, shape: tuple[int, ...]) -> None:
        """Raise unless each column of `[rank, count]` lies in `shape`. A GPU is waited for."""

    def elements_at(self, array: Array, coordinates: Array) -> Array:
        """The elements of a dense array at coordinates that are in range."""

    def entries_at(self, array: SparseArray, coordinates: Array) -> Array:
        """The same for a sparse array, whose cost follows the entries."""

    def run_indices(self, counts: Array) -> Array:
        """Each position of the integer vector `counts`, as often as it says, in int64.

        A negative count raises `negative_count()`. On a GPU this waits for the device.
        """


def viewer(window: Window) -> Callable[[Array], Array]:
    """`SlicingBackend.view`, for arrays that are indexed as NumPy's are."""
    # The ellipsis makes a single element a 0-d view rather than a scalar.
    key = (*(_as_slice(item) if isinstance(item, range) else item for item in window), ...)
    return lambda x: x[key]


def rows(array: Array, part: int | range) -> Array:
    """`SlicingBackend.rows`, for the same arrays."""
    return array[part, ...] if isinstance(part, int) else array[part.start : part.stop]


def line(array: Array, axis: int) -> Array | None:
    """`SlicingBackend.line`, for the same arrays."""
    others = [i for i in range(array.ndim) if i != axis]
    if not array.size or any(array.strides[i] and array.shape[i] > 1 for i in others):
        return None
    return array[tuple(slice(None) if i == axis else 0 for i in range(array.ndim))]


def piece(array: Array, axis: int, part: int | range) -> Array:
    """`SlicingBackend.piece`, for the same arrays."""
    item = part if isinstance(part, int) else slice(part.start, part.stop)
    return array[(*(slice(None),) * axis, item, ...)]


def _as_slice(positions: range) -> slice:
    if len(positions) < 2:
        # A huge step would overflow the stride.
        return slice(positions[0], positions[0] + 1) if positions else slice(0, 0)
    return slice(positions.start, None if positions.stop < 0 else positions.stop, positions.step)


class CoordinateLookups:
    """The part of `SlicingBackend` that only needs the array module `xp`."""

    def __init__(self, xp: ModuleType) -> None:
        self._xp = xp

    def check_coordinates(self, coordinates: Array, shape: tuple[int, ...]) -> None:
        for axis, size in enumerate(shape):
            require_in_range(coordinates[axis], size)

    def elements_at(self, array: Array, coordinates: Array) -> Array:
        # The new dim serves a 0-d array, which has no coordinate.
        front = self._xp.zeros(coordinates.shape[1], "int64")
        return array[None][(front, *coordinates)]

    def entries_at(self, array: SparseArray, coordinates: Array) -> Array:
        xp, count = self._xp, coordinates.shape[1]
        zeros = xp.zeros(count, array.values.dtype)
        if not (count and array.positions.size):
            return zeros
        wanted = xp.zeros(count, "int64")
        for axis, size in enumerate(array.shape):
            wanted = wanted * size + coordinates[axis]
        slots = xp.searchsorted(array.positions, wanted) % array.positions.size
        return xp.where(array.positions[slots] == wanted, array.values[slots], zeros)


def negative_count() -> ArgumentError:
    return ArgumentError("repeats cannot be negative")
