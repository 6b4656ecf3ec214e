"""`LinalgBackend` on LAPACK, and for large stacks of modest matrices on compiled kernels.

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

_FEWEST_FOR_LANES, _LONGEST_IN_LANES, _VECTOR_BYTES = 16, 20, 128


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


def _is_many(a: Array) -> bool:
    return len(a) >= _FEWEST_FOR_LANES and is_large((len(a), CALL_ELEMENTS))


def _is_for_lanes(*stacks: Array) -> bool:
    """Whether the matrices are so small and so many that each should get a lane."""
    is_small = all(max(x.shape[1:]) <= _LONGEST_IN_LANES for x in stacks)
    return is_small and stacks[0].dtype.kind == "f" and _is_many(stacks[0])


def _is_for_panels(a: Array, height: int, width: int) -> bool:
    """Whether the stack is large, but its matrices so small that LAPACK is far from its peak.

    The longest sides were measured. They also keep a kernel's panels within its workspace.
    """
    fits = a.shape[1] <= height and a.shape[2] <= width
    return fits and a.dtype.kind == "f" and (is_large(a.shape) or _is_many(a))


def _solves_in_panels(a: Array, width: int) -> bool:
    """Whether our own kernel is faster than BLAS at so many right-hand sides."""
    if width == 1:
        return _is_for_panels(a, 64, 64)
    longest = 1024 if width * a.itemsize <= _VECTOR_BYTES else 384
    is_worthwhile = is_large((*a.shape, width // 64 + 1)) or _is_many(a)
    return a.shape[1] <= longest and a.dtype.kind == "f" and is_worthwhile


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
        if (in_lanes := _is_for_lanes(a)) or _is_for_panels(a, 256, 256):
            return numba_linalg.cholesky(a, upper, in_lanes)
        size, factor = a.shape[1], _rows(a)
        routine("potrf", a.dtype, "L" if upper else "U", size, ..., size, IGNORED)(factor)
        _clear_triangle(factor, not upper)
        return factor

    def _solve_triangular(self, a: Array, b: Array, upper: bool, unit: bool) -> Array:
        _, size, width = b.shape
        if (in_lanes := _is_for_lanes(a, b) and size <= 16) or _solves_in_panels(a, width):
            return numba_linalg.solve_triangular(a, b, upper, unit, in_lanes)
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
        if (in_lanes := _is_for_lanes(a)) or _is_for_panels(a, 360, 360):
            return numba_linalg.lu(a, in_lanes)
        count, m, n = a.shape
        lu, pivots = _columns(a), np.empty((count, min(m, n)), INT)
        routine("getrf", a.dtype, m, n, ..., m, ..., IGNORED)(lu, pivots)
        return lu, pivots

    def _lu_solve(self, lu: Array, pivots: Array, b: Array, transposed: bool) -> Array:
        if (in_lanes := _is_for_lanes(lu, b)) or _solves_in_panels(lu, b.shape[2]):
            return numba_linalg.lu_solve(lu, pivots, b, transposed, in_lanes)
        (_, size, width), x = b.shape, _columns(b)
        form = "T" if transposed else "N"
        solve = routine("getrs", lu.dtype, form, size, width, ..., size, ..., ..., size, IGNORED)
        solve(lu if _is_column_major(lu) else _columns(lu), np.ascontiguousarray(pivots), x)
        return x

    def _inverse(self, lu: Array, pivots: Array) -> Array:
        if not _is_for_lanes(lu) and _solves_in_panels(lu, lu.shape[2]):
            return numba_linalg.lu_solve(lu, pivots, None, False, False)
        return super()._inverse(lu, pivots)

    def _row_order(self, pivots: Array, rows: int) -> Array:
        count, steps = pivots.shape
        if is_large((count, steps, rows)):
            return numba_linalg.row_order(pivots, rows)
        order = np.tile(np.arange(rows, dtype=np.float64), (count, 1))
        swap = routine("laswp", order.dtype, 1, ..., rows, 1, steps, ..., 1)
        swap(order, np.ascontiguousarray(pivots))
        return order.astype(np.int64)

    def _qr(self, a: Array, columns: int) -> tuple[Array, ...]:
        # A tall matrix with few columns would leave most lanes idle.
        height = min(256, max(32, 8 * a.shape[2]))
        if (in_lanes := _is_for_lanes(a)) or _is_for_panels(a, height, 128):
            return numba_linalg.qr(a, columns, in_lanes)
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
