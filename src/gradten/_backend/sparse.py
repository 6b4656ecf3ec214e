"""Sparse arrays, written once for NumPy with SciPy and for CuPy with `cupyx.scipy.sparse`.

Entries are stored as coordinates, because every compressed format holds a pointer for each row,
and an embedding's gradient must not pay for the rows that it never touched. The sparse library
comes in for products, through a CSR copy that is built once.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from gradten._backend.common import numpy_dtype, require_addressable, require_in_range
from gradten._backend.protocol import Array

# `sampled_matmul` gathers a row of each operand per entry; this many elements are held at once.
_GATHERED_ELEMENTS = 1 << 22


@dataclass(eq=False, slots=True)
class Coo:
    """The stored entries of an array of any rank.

    `positions` are int64 offsets into the row-major dense array, increasing and each stored once.
    The entries never change, so the CSR form and the transpose are kept once they are computed.
    """

    positions: Array
    values: Array
    shape: tuple[int, ...]
    csr: Array | None = None
    transposed: Coo | None = None


class SparseBackend:
    """Sparse arrays of float32, float64 or bool, on the array module `xp` and its `sparse` library.

    The cost of each method follows the number of stored entries.
    """

    def __init__(self, xp: ModuleType, sparse: ModuleType) -> None:
        self._xp = xp
        self._sparse = sparse

    def from_dense(self, array: Array) -> Coo:
        """The entries that are not zero. Any rank is taken."""
        flat = array.reshape(-1)
        positions = self._xp.flatnonzero(flat).astype("int64", copy=False)
        return Coo(positions, flat[positions], array.shape)

    def to_dense(self, array: Coo) -> Array:
        """A new dense array."""
        require_addressable(array.shape, array.values.dtype.itemsize)
        flat = self._xp.zeros(math.prod(array.shape), array.values.dtype)
        flat[array.positions] = array.values
        return flat.reshape(array.shape)

    def entries(self, array: Coo) -> tuple[Array, Array]:
        """The int64 coordinates `[rank, count]` in row-major order, each once, and the values."""
        return self._coordinates(array), array.values.copy()

    def count(self, array: Coo) -> int:
        """The number of `entries`, at no cost."""
        return int(array.positions.size)

    def part(self, array: Coo, which: range) -> Coo:
        """The `entries` whose numbers are in `which`, an ascending range."""
        kept = slice(which.start, which.stop, which.step)
        return Coo(array.positions[kept], array.values[kept], array.shape)

    def from_entries(self, coordinates: Array, values: Array, shape: tuple[int, ...]) -> Coo:
        """The inverse of `entries`, for coordinates that are in range, in any order.

        The values of a repeated coordinate are added up.
        """
        require_addressable(shape, 1)
        positions = self._xp.zeros(values.shape, "int64")
        for axis, size in enumerate(shape):
            positions = positions * size + coordinates[axis]
        return self._merge(positions, values, shape)

    @np.errstate(all="ignore")
    def astype(self, array: Coo, dtype: str) -> Coo:
        """The same entries in another dtype."""
        return Coo(array.positions, array.values.astype(numpy_dtype(dtype)), array.shape)

    def transpose(self, matrix: Coo) -> Coo:
        """The transpose of a matrix."""
        if matrix.transposed is None:
            height, width = matrix.shape
            rows, columns = self._coordinates(matrix)
            positions = columns * height + rows
            order = self._xp.argsort(positions)
            matrix.transposed = Coo(positions[order], matrix.values[order], (width, height))
        return matrix.transposed

    def add(self, a: Coo, b: Coo) -> Coo:
        """The sum of two float arrays of one type."""
        join = self._xp.concatenate
        return self._merge(join([a.positions, b.positions]), join([a.values, b.values]), a.shape)

    def sample(self, dense: Array, pattern: Coo) -> Coo:
        """The values of `dense` at the places that `pattern` stores."""
        if pattern.shape:
            # Flattening `dense` instead would copy all of a broadcast or transposed array.
            values = dense[tuple(self._coordinates(pattern))]
        else:
            values = dense.reshape(1)[pattern.positions]
        return Coo(pattern.positions, values, pattern.shape)

    def matmul(self, matrix: Coo, dense: Array) -> Array:
        """A sparse float matrix times a dense matrix or vector."""
        if not (matrix.positions.size and dense.size):
            return self._xp.zeros((matrix.shape[0], *dense.shape[1:]), dense.dtype)
        return self._csr(matrix) @ self._xp.ascontiguousarray(dense)

    @np.errstate(all="ignore")
    def sampled_matmul(self, a: Array, b: Array, pattern: Coo) -> Coo:
        """`sample(a @ b.T, pattern)` for matrices, without forming the product."""
        rows, columns = self._coordinates(pattern)
        values = self._xp.empty(rows.size, a.dtype)
        step = max(1, _GATHERED_ELEMENTS // max(1, a.shape[1]))
        for start in range(0, rows.size, step):
            part = slice(start, start + step)
            values[part] = (a[rows[part]] * b[columns[part]]).sum(axis=1)
        return Coo(pattern.positions, values, pattern.shape)

    def embedding(self, weight: Coo, indices: Array) -> Array:
        """Dense rows of a sparse matrix, with indices checked as in `Backend.embedding`."""
        xp = self._xp
        height, width = weight.shape
        require_in_range(indices, height)
        result = xp.zeros((indices.size, width), weight.values.dtype)
        if result.size and weight.positions.size:
            origins = indices.reshape(-1).astype("int64") * width
            stops = xp.searchsorted(weight.positions, origins + width)
            ends = xp.cumsum(stops - xp.searchsorted(weight.positions, origins))
            # Lay the looked-up rows' entries end to end, and find the lookup that each came from.
            slots = xp.arange(int(ends[-1]))
            lookups = xp.searchsorted(ends, slots, side="right")
            stored = slots + (stops - ends)[lookups]
            result[lookups, weight.positions[stored] - origins[lookups]] = weight.values[stored]
        return result.reshape((*indices.shape, width))

    @np.errstate(all="ignore")
    def embedding_backward(
        self,
        gradient: Array,
        indices: Array,
        rows: int,
        padding_idx: int | None,
        scale_by_freq: bool,
    ) -> Coo:
        """`Backend.embedding_backward` as a sparse matrix. Its cost does not depend on `rows`."""
        xp = self._xp
        width = gradient.shape[-1]
        if not gradient.size:
            return Coo(xp.zeros(0, "int64"), xp.zeros(0, gradient.dtype), (rows, width))
        lookups = indices.reshape(-1).astype("int64")
        used, slots, counts = xp.unique(lookups, return_inverse=True, return_counts=True)
        columns = xp.arange(width, dtype="int64")
        sums = xp.zeros((used.size, width), gradient.dtype)
        # NumPy's `add.at` is five times as fast on flat arrays.
        targets = slots.astype("int64")[:, None] * width + columns
        xp.add.at(sums.reshape(-1), targets.reshape(-1), gradient.reshape(-1))
        if scale_by_freq:
            sums /= counts.astype(gradient.dtype)[:, None]
        if padding_idx is not None:
            kept = used != padding_idx
            used, sums = used[kept], sums[kept]
        return Coo((used[:, None] * width + columns).reshape(-1), sums.reshape(-1), (rows, width))

    def _coordinates(self, array: Coo) -> Array:
        coordinates = self._xp.empty((len(array.shape), array.positions.size), "int64")
        rest = array.positions
        for axis in reversed(range(len(array.shape))):
            coordinates[axis] = rest % array.shape[axis]
            rest = rest // array.shape[axis]
        return coordinates

    @np.errstate(all="ignore")
    def _merge(self, positions: Array, values: Array, shape: tuple[int, ...]) -> Coo:
        """Sort entries, and add up those at the same position."""
        xp = self._xp
        if not positions.size:
            return Coo(positions, values.copy(), shape)
        distinct, slots = xp.unique(positions, return_inverse=True)
        # CuPy's `add.at` takes no bool.
        sums = xp.zeros(distinct.size, "int32" if values.dtype == bool else values.dtype)
        xp.add.at(sums, slots, values.astype(sums.dtype, copy=False))
        return Coo(distinct, sums.astype(values.dtype, copy=False), shape)

    def _csr(self, matrix: Coo) -> Array:
        if matrix.csr is None:
            xp = self._xp
            height, width = matrix.shape
            index = "int32" if max(height, width, matrix.positions.size) < 2**31 else "int64"
            starts = xp.searchsorted(matrix.positions, xp.arange(height + 1, dtype="int64") * width)
            columns = matrix.positions % width
            matrix.csr = self._sparse.csr_array(
                (matrix.values, columns.astype(index), starts.astype(index)), shape=matrix.shape
            )
        return matrix.csr
