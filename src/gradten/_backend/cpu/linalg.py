"""`LinalgBackend` on LAPACK.

LAPACK's matrices are column-major, so it sees the transpose of a row-major one. Where a routine can
work on the transpose, no elements are reordered. Elsewhere `_columns` makes a column-major copy,
and the result stays in that order.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradten._backend.cpu import buffers, numba_linalg, single_matrix
from gradten._backend.cpu.cpu_backend import is_large
from gradten._backend.cpu.lapack import CALL_ELEMENTS, IGNORED, INT, Scratch, Work, routine
from gradten._backend.cpu.quiet import silence
from gradten._backend.linalg import LinalgBackend
from gradten._backend.protocol import Array, ArrayType, Kernel

_FEWEST_FOR_LANES = 16
# One thread solves for a row of right-hand sides that fits a vector, unless the system is large.
_VECTOR_BYTES, _MOST_NARROW_ROWS = 128, 1024


def _rows(a: Array) -> Array:
    """A copy of a stack, with row-major matrices."""
    if a.nbytes < buffers.MIN_BYTES:
        return a.copy()
    result = buffers.empty(a.shape, a.dtype)
    result[...] = a
    return result


def _columns(a: Array) -> Array:
    """A copy of a stack, with column-major matrices."""
    return _rows(a.mT).mT


def _new_columns(like: Array, height: int, width: int) -> Array:
    return buffers.empty((len(like), width, height), like.dtype).mT


def _is_column_major(a: Array) -> bool:
    return bool(a[0].flags.f_contiguous)


def _real(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(dtype.char.lower())


def _if_complex(dtype: np.dtype[Any], argument: object) -> tuple[object, ...]:
    return (argument,) if dtype.kind == "c" else ()


def _clear_triangle(a: Array, upper: bool) -> None:
    """Zero what lies above or below the diagonal, in a stack of row-major matrices."""
    _, height, width = a.shape
    if (width if upper else height) > 1:
        zero, sizes = a.dtype.type(0), (width - upper, height - (not upper))
        clear = routine("laset", a.dtype, "L" if upper else "U", *sizes, zero, zero, ..., width)
        clear(a[:, :, 1:] if upper else a[:, 1:])


def _is_for_lanes(*stacks: Array, longest: int = 32) -> bool:
    """Whether the matrices are so small and so many that our own kernels are faster than LAPACK.

    The longest sides were measured. At most 32 keeps a kernel's tiles within its workspace.
    """
    count, is_real = len(stacks[0]), stacks[0].dtype.kind == "f"
    is_many = count >= _FEWEST_FOR_LANES and is_large((count, CALL_ELEMENTS))
    return is_many and is_real and all(max(x.shape[1:]) <= longest for x in stacks)


class CpuLinalg(LinalgBackend):
    def kernel(self, method: Kernel, *options: object) -> Kernel:
        return lambda *arrays: silence().run(method, *arrays, *options)

    def typed_kernel(
        self,
        method: str,
        operands: Sequence[ArrayType],
        results: Sequence[ArrayType],
        options: Sequence[object],
    ) -> Kernel:
        general = super().typed_kernel(method, operands, results, options)
        return single_matrix.shortcut(general, method, operands, results, options)

    def _cholesky(self, a: Array, upper: bool) -> Array:
        if _is_for_lanes(a, longest=24):
            return numba_linalg.cholesky(a, upper)
        size, factor = a.shape[1], _rows(a)
        routine("potrf", a.dtype, "L" if upper else "U", size, ..., size, IGNORED)(factor)
        _clear_triangle(factor, not upper)
        return factor

    def _solve_triangular(self, a: Array, b: Array, upper: bool, unit: bool) -> Array:
        if _is_for_lanes(a, b) and b.shape[1] <= 16:
            return numba_linalg.solve_triangular(a, b, upper, unit)
        _, size, width = b.shape
        is_narrow = width > 1 and width * a.itemsize <= _VECTOR_BYTES and size <= _MOST_NARROW_ROWS
        if is_narrow and a.dtype.kind == "f" and is_large((*a.shape, width)):
            return numba_linalg.solve_narrow(a, _rows(b), upper, unit)
        if not (a[0].flags.forc and a.flags.aligned):
            a = _rows(a)
        flipped = not _is_column_major(a)
        # The rows of a row-major `x` are found as columns, by solving from the right.
        is_left = width == 1 or _is_column_major(b)
        x = _columns(b) if is_left else _rows(b)
        form = "U" if upper != flipped else "L", "NT"[flipped == is_left], "U" if unit else "N"
        if width == 1:
            routine("trsv", a.dtype, *form, size, ..., size, ..., 1)(a, x)
            return x
        side, (m, n) = ("L", (size, width)) if is_left else ("R", (width, size))
        routine("trsm", a.dtype, side, *form, m, n, a.dtype.type(1), ..., size, ..., m)(a, x)
        return x

    def _lu(self, a: Array) -> tuple[Array, Array]:
        if _is_for_lanes(a):
            return numba_linalg.lu(a)
        count, m, n = a.shape
        lu, pivots = _columns(a), np.empty((count, min(m, n)), INT)
        routine("getrf", a.dtype, m, n, ..., m, ..., IGNORED)(lu, pivots)
        return lu, pivots

    def _lu_solve(self, lu: Array, pivots: Array, b: Array, transposed: bool) -> Array:
        if _is_for_lanes(lu, b):
            return numba_linalg.lu_solve(lu, pivots, b, transposed)
        (_, size, width), x = b.shape, _columns(b)
        form = "T" if transposed else "N"
        solve = routine("getrs", lu.dtype, form, size, width, ..., size, ..., ..., size, IGNORED)
        solve(lu if _is_column_major(lu) else _columns(lu), np.ascontiguousarray(pivots), x)
        return x

    def _row_order(self, pivots: Array, rows: int) -> Array:
        count, steps = pivots.shape
        order = np.tile(np.arange(rows, dtype=np.float64), (count, 1))
        swap = routine("laswp", order.dtype, 1, ..., rows, 1, steps, ..., 1)
        swap(order, np.ascontiguousarray(pivots))
        return order.astype(np.int64)

    def _qr(self, a: Array, columns: int) -> tuple[Array, ...]:
        if _is_for_lanes(a, longest=32 if a.itemsize == 4 else 24):
            return numba_linalg.qr(a, columns)
        (count, m, n), dtype = a.shape, a.dtype
        steps, packed = min(m, n), _new_columns(a, m, max(n, columns))
        packed[:, :, :n] = a
        scales = np.empty((count, steps), dtype)
        routine("geqrf", dtype, m, n, ..., m, ..., Work(dtype), IGNORED)(packed, scales)
        r = _columns(packed[:, : max(steps, columns), :n])
        _clear_triangle(r.mT, True)
        if not columns:
            return (r,)
        name, q = "ungqr" if dtype.kind == "c" else "orgqr", packed[:, :, :columns]
        routine(name, dtype, m, columns, steps, ..., m, ..., Work(dtype), IGNORED)(q, scales)
        return r, _columns(q) if n > columns else q

    def _eigh(self, a: Array, upper: bool, vectors: bool) -> tuple[Array, ...]:
        (count, size, _), dtype, real = a.shape, a.dtype, _real(a.dtype)
        v, w, failed = _columns(a), np.empty((count, size), real), np.empty(count, INT)
        name = "heevd" if dtype.kind == "c" else "syevd"
        form = "V" if vectors else "N", "U" if upper else "L"
        work = Work(dtype), *_if_complex(dtype, Work(real)), Work(INT)
        routine(name, dtype, *form, size, ..., size, ..., *work, ...)(v, w, failed)
        return (w, v, failed) if vectors else (w, failed)

    def _eig(self, a: Array, vectors: bool) -> tuple[Array, ...]:
        (count, size, _), dtype = a.shape, a.dtype
        is_real, failed = dtype.kind != "c", np.empty(count, INT)
        # For a real matrix, the eigenvalues come as their real and imaginary parts.
        parts = np.empty((1 + is_real, count, size), dtype)
        v = _new_columns(a, size, size if vectors else 1)
        matrices = "N", "V" if vectors else "N", size, ..., size, *[...] * len(parts)
        work = Work(dtype), *_if_complex(dtype, Scratch(2 * size, _real(dtype)))
        solve = routine("geev", dtype, *matrices, IGNORED, 1, ..., size, *work, ...)
        solve(_columns(a), *parts, v, failed)
        w = parts[0] + 1j * parts[1] if is_real else parts[0]
        if vectors and is_real:
            # Two columns hold the parts of one vector, and stand for it and for its conjugate.
            entries, first = np.nonzero(parts[1] > 0)
            pairs = v[entries, :, first] + 1j * v[entries, :, first + 1]
            v = v.astype(w.dtype)
            v[entries, :, first], v[entries, :, first + 1] = pairs, pairs.conj()
        return (w, v, failed) if vectors else (w, failed)

    def _svd(self, a: Array, full: bool, vectors: bool) -> tuple[Array, ...]:
        (count, m, n), dtype, real = a.shape, a.dtype, _real(a.dtype)
        k = min(m, n)
        form, width, height = ("N", 1, 1) if not vectors else ("A", m, n) if full else ("S", k, k)
        u, vh = _new_columns(a, m, width), _new_columns(a, height, n)
        s, failed = np.empty((count, k), real), np.empty(count, INT)
        reals = Scratch(k * max(5 * k + 7, 2 * (m + n) + 1) if vectors else 7 * k, real)
        work = Work(dtype), *_if_complex(dtype, reals), Scratch(8 * k, INT)
        factor = routine("gesdd", dtype, form, m, n, ..., m, ..., ..., m, ..., height, *work, ...)
        factor(_columns(a), s, u, vh, failed)
        return (s, u, vh, failed) if vectors else (s, failed)

    def _least_squares(self, a: Array, b: Array, cutoff: float) -> tuple[Array, ...]:
        (count, m, n), dtype, real = a.shape, a.dtype, _real(a.dtype)
        height, width = max(m, n), b.shape[2]
        x, order = _new_columns(a, height, width), np.zeros((count, n), INT)
        x[:, :m], x[:, m:], rank = b, 0, np.empty(count, INT)
        matrices = m, n, width, ..., m, ..., height, ..., real.type(cutoff), ...
        work = Work(dtype), *_if_complex(dtype, Scratch(2 * n, real))
        routine("gelsy", dtype, *matrices, *work, IGNORED)(_columns(a), x, order, rank)
        return _rows(x[:, :n]), rank.astype(np.int64), np.zeros(count, INT)
