"""`LinalgBackend` on a GPU, through CuPy's calls of cuSOLVER and cuBLAS."""

from __future__ import annotations

import warnings
from importlib import import_module

import numpy as np

from gradten._backend.cuda.device import Gpu, NotCapturable
from gradten._backend.linalg import LinalgBackend
from gradten._backend.protocol import Array, Backend, Kernel


class CudaLinalg(LinalgBackend):
    def __init__(self, backend: Backend, device: Gpu) -> None:
        super().__init__(backend)
        self._device, self._scipy = device, import_module("cupyx.scipy.linalg")

    def kernel(self, method: Kernel, *options: object) -> Kernel:
        def run(*arrays: Array) -> Array:
            if self._device.capture.key is not None:
                raise NotCapturable("CuPy's solvers wait for the device")
            return method(*arrays, *options)

        return self._device.pin(run)

    def _each(self, function: Kernel, a: Array, **options: object) -> tuple[Array, ...]:
        """The results of one of CuPy's functions. Its routines for batches suit small matrices."""
        results = function(a[0] if a.shape[0] == 1 else a, **options)
        results = results if isinstance(results, tuple) else (results,)
        return tuple([each[None] if a.shape[0] == 1 else each for each in results])

    def _with_status(self, *results: Array) -> tuple[Array, ...]:
        """CuPy keeps cuSOLVER's status to itself, so values that are not finite stand for that."""
        return *results, self._xp.isfinite(results[0]).all(1) == 0

    def _cholesky(self, a: Array, upper: bool) -> Array:
        (lower,) = self._each(self._xp.linalg.cholesky, a.transpose(0, 2, 1) if upper else a)
        return lower.transpose(0, 2, 1) if upper else lower

    def _solve_triangular(self, a: Array, b: Array, upper: bool, unit: bool) -> Array:
        solve, options = self._scipy.solve_triangular, {"lower": not upper, "unit_diagonal": unit}
        return self._each(solve, a, b=b[0] if a.shape[0] == 1 else b, **options)[0]

    def _lu(self, a: Array) -> tuple[Array, Array]:
        with warnings.catch_warnings(action="ignore"):  # CuPy warns of a singular matrix.
            pairs = [self._scipy.lu_factor(matrix, check_finite=False) for matrix in a]
        lu, pivots = (self._xp.stack(list(parts)) for parts in zip(*pairs, strict=True))
        return lu, pivots + 1

    def _lu_solve(self, lu: Array, pivots: Array, b: Array, transposed: bool) -> Array:
        entries = self._xp.arange(lu.shape[0])[:, None]
        order = self._row_order(pivots, lu.shape[1])
        if not transposed:
            b = self._solve_triangular(lu, b[entries, order], False, True)
            return self._solve_triangular(lu, b, True, False)
        lu = lu.transpose(0, 2, 1)
        x = self._xp.empty(b.shape, b.dtype)
        b = self._solve_triangular(lu, b, False, False)
        x[entries, order] = self._solve_triangular(lu, b, True, True)
        return x

    def _row_order(self, pivots: Array, rows: int) -> Array:
        """The swaps depend on each other, so the host follows them."""
        targets = self._backend.to_host(pivots) - 1
        order, entries = np.tile(np.arange(rows), (len(targets), 1)), np.arange(len(targets))
        for step, other in enumerate(targets.T):
            order[entries, other], order[:, step] = order[:, step].copy(), order[entries, other]
        return self._backend.from_host(order)

    def _qr(self, a: Array, columns: int) -> tuple[Array, ...]:
        mode = "r" if not columns else "complete" if columns > a.shape[2] else "reduced"
        return self._each(self._xp.linalg.qr, a, mode=mode)[::-1]

    def _eigh(self, a: Array, upper: bool, vectors: bool) -> tuple[Array, ...]:
        solve = self._xp.linalg.eigh if vectors else self._xp.linalg.eigvalsh
        return self._with_status(*self._each(solve, a, UPLO="U" if upper else "L"))

    def _eig(self, a: Array, vectors: bool) -> tuple[Array, ...]:
        solve = self._xp.linalg.eig if vectors else self._xp.linalg.eigvals
        dtype = np.dtype(a.dtype.char.upper())
        return self._with_status(*(each.astype(dtype) for each in self._each(solve, a)))

    def _svd(self, a: Array, full: bool, vectors: bool) -> tuple[Array, ...]:
        results = self._each(self._xp.linalg.svd, a, full_matrices=full, compute_uv=vectors)
        return self._with_status(*(results[i] for i in ((1, 0, 2) if vectors else (0,))))
