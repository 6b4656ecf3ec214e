"""The public methods of `LinalgBackend` for a few small real matrices, by SciPy's own wrappers.

On those, setting up a call for a stack costs several times what LAPACK does. A method gives
`None` where anything is amiss, and the general method then says what.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.linalg import blas, lapack

from gradten._backend.cpu import threads
from gradten._backend.cpu.lapack import INT, TINY_ELEMENTS
from gradten._backend.cpu.quiet import silence
from gradten._backend.protocol import Array, ArrayType, Kernel

_MOST_ELEMENTS, _MOST_MATRICES = 1 << 12, 3
_ONE = np.array(1, INT)


def _is_finite(a: Array) -> bool:
    """Whether `a` is finite. Very large values do not count as that."""
    flat = a.ravel("K")
    return bool(flat.dot(flat) < math.inf)


def _order(pivots: Array, rows: int) -> list[int]:
    order = list(range(rows))
    for row, other in enumerate(pivots.tolist()):
        order[row], order[other - 1] = order[other - 1], order[row]
    return order


def _is_odd(pivots: Array) -> int:
    return sum([row != other for row, other in enumerate(pivots.tolist(), 1)]) % 2


class _OneMatrix:
    """The methods, for operands and results of these types."""

    def __init__(self, dtype: str, results: Sequence[ArrayType]) -> None:
        self._dtype, self._results = np.dtype(dtype), results
        prefix = "s" if dtype == "float32" else "d"
        self._trsm = getattr(blas, f"{prefix}trsm")
        names = "potrf", "getrf", "getri", "geqrf", "orgqr", "syevd", "geev", "gesdd"
        self._routines = {name: getattr(lapack, prefix + name) for name in names}
        self._below = cache(lambda m, n: np.tri(m, n, -1, bool))

    def cholesky(self, a: Array, upper: bool) -> Array:
        factor, failed = self._routines["potrf"](a, not upper)
        return None if failed else factor

    def first_bad_pivot(self, a: Array, positive: bool) -> Array:
        entries = a.diagonal().tolist()
        is_good = min(entries) > 0 and sum(entries) > 0 if positive else 0.0 not in entries
        return np.zeros((), INT) if is_good else None

    def solve_triangular(self, a: Array, b: Array, upper: bool, unit: bool) -> Array:
        return self._trsm(1.0, a, b, 0, not upper, 0, unit)

    def lu(self, a: Array, flip: bool) -> Array:
        lu, pivots, _ = self._routines["getrf"](a.T if flip else a)
        return lu, pivots + _ONE

    def lu_solve(self, lu: Array, pivots: Array, b: Array, transposed: bool) -> Array:
        # LAPACK's own solver would start threads.
        trsm, order = self._trsm, _order(pivots, len(lu))
        if not transposed:
            return trsm(1.0, lu, trsm(1.0, lu, b.take(order, 0), 0, 1, 0, 1), 0, 0, 0, 0, 1)
        x = np.empty(b.shape, b.dtype)
        x[order] = trsm(1.0, lu, trsm(1.0, lu, b, 0, 0, 1), 0, 1, 1, 1, 1)
        return x

    def row_order(self, pivots: Array, rows: int) -> Array:
        return np.array(_order(pivots, rows), np.int64)

    def inverse(self, lu: Array, pivots: Array) -> Array:
        inverse, failed = self._routines["getri"](lu, pivots - _ONE)
        return None if failed else inverse

    def det(self, lu: Array, pivots: Array) -> Array:
        product = math.prod(lu.diagonal().tolist())
        return np.array(-product if _is_odd(pivots) else product, self._dtype)

    def slogdet(self, lu: Array, pivots: Array) -> Array:
        entries = lu.diagonal().tolist()
        if 0.0 in entries or not math.isfinite(log := sum(map(math.log, map(abs, entries)))):
            return None
        turns = _is_odd(pivots) + sum([entry < 0 for entry in entries])
        return np.array((-1) ** turns, self._dtype), np.array(log, self._dtype)

    def adjugate(self, lu: Array, pivots: Array) -> Array:
        det = self.det(lu, pivots)
        is_regular = abs(det.item()) >= np.finfo(self._dtype).tiny
        inverse = self.inverse(lu, pivots) if is_regular else None
        return None if inverse is None else inverse * det

    def qr(self, a: Array, columns: int) -> Array:
        (m, n), (packed, scales, *_) = a.shape, self._routines["geqrf"](a)
        if columns > n:
            return None
        r = packed[: min(m, n)].copy()
        np.putmask(r, self._below(*r.shape), 0)
        return r, self._routines["orgqr"](packed[:, :columns], scales)[0]

    def eigh(self, a: Array, upper: bool, vectors: bool) -> Array:
        if not _is_finite(a):
            return None
        *results, failed = self._routines["syevd"](a, vectors, not upper)
        return None if failed else (*results[: 1 + vectors], np.zeros((), INT))

    def eig(self, a: Array, vectors: bool) -> Array:
        if not _is_finite(a):
            return None
        real, imaginary, _, parts, failed = self._routines["geev"](a, 0, vectors)
        results = [real.astype(self._results[0].dtype)]
        results[0].imag = imaginary
        if vectors:
            results.append(v := parts.astype(results[0].dtype))
            # Two columns hold the parts of one vector, and stand for it and for its conjugate.
            for first, part in enumerate(imaginary.tolist()):
                if part > 0:
                    v.imag[:, first] = parts[:, first + 1]
                    v[:, first + 1] = v[:, first].conj()
        return None if failed else (*results, np.zeros((), INT))

    def svd(self, a: Array, full: bool, vectors: bool) -> Array:
        if not _is_finite(a):
            return None
        u, s, vh, failed = self._routines["gesdd"](a, vectors, full)
        return None if failed else (*(s, u, vh)[: 1 + 2 * vectors], np.zeros((), INT))


def shortcut(
    general: Kernel,
    method: str,
    operands: Sequence[ArrayType],
    results: Sequence[ArrayType],
    options: Sequence[object],
) -> Kernel:
    """A kernel that does what `general` does, by `_OneMatrix` if the types allow that."""
    first = operands[0]
    batch = first.shape[: -1 if method == "row_order" else -2]
    cores = [1 if x.dtype == "int32" else 2 for x in operands]
    elements = max(math.prod(x.shape) for x in (*operands, *results))
    if not (
        hasattr(_OneMatrix, method)
        and first.dtype in ("float32", "float64", "int32")
        and elements <= _MOST_ELEMENTS
        and math.prod(batch) <= _MOST_MATRICES
        and all(x.shape[:-core] == batch for x, core in zip(operands, cores, strict=True))
    ):
        return general
    function = getattr(_OneMatrix(first.dtype, results), method)
    if elements > TINY_ELEMENTS and method not in (
        "first_bad_pivot",
        "row_order",
        "det",
        "slogdet",
    ):
        function = _on_one_thread(function)
    if math.prod(batch) > 1:
        function = _in_turn(function, batch, [x.shape for x in results])
    elif batch:
        function = _in_batch_of_one(function, len(batch))

    def kernel(*arrays: Array) -> Array:
        found = silence().run(function, *arrays, *options)
        return general(*arrays) if found is None else found

    return kernel


def _on_one_thread(function: Kernel) -> Kernel:
    def run(*arguments: object) -> Array:
        with threads.single_threaded_blas:
            return function(*arguments)

    return run


def _in_batch_of_one(function: Kernel, rank: int) -> Kernel:
    only, lifted, array = (0,) * rank, (None,) * rank, np.ndarray

    def run(*arguments: Array) -> Array:
        found = function(*[x[only] if isinstance(x, array) else x for x in arguments])
        if type(found) is tuple:
            return tuple([x[lifted] for x in found])
        return None if found is None else found[lifted]

    return run


def _in_turn(function: Kernel, batch: tuple[int, ...], shapes: list[tuple[int, ...]]) -> Kernel:
    entries, array = list(np.ndindex(batch)), np.ndarray

    def run(*arguments: Array) -> Array:
        found = [
            function(*[x[i] if isinstance(x, array) else x for x in arguments]) for i in entries
        ]
        if any(each is None for each in found):
            return None
        if len(shapes) == 1:
            return np.array(found).reshape(shapes[0])
        stacks = map(np.array, zip(*found, strict=True))
        return tuple(map(array.reshape, stacks, shapes))

    return run
