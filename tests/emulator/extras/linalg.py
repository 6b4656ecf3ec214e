"""CuPy's linear algebra, which raises no error for a bad matrix and cannot be captured."""

from types import SimpleNamespace

import numpy as np

from tests.emulator.arrays import on_device, waiting

_AS_IN_NUMPY = ["sign", "eye", "stack", "tril", "triu", "ceil", "exp2", "log2", "isfinite"]


def _solver(function):
    def plain(*args, **kwargs):
        results = function(*args, **kwargs)
        return tuple(results) if isinstance(results, tuple) else results

    return waiting(on_device(plain))


def _cholesky(a):
    from scipy.linalg import get_lapack_funcs

    if a.ndim > 2:
        return np.stack(list(map(_cholesky, a)))
    factor, info = get_lapack_funcs("potrf", [a])(a, lower=True)
    if info:
        factor[info - 1 :, info - 1] = np.nan
    return factor


def _solve_triangular(a, b, *, lower=False, unit_diagonal=False):
    from scipy.linalg import get_blas_funcs

    if a.shape[:-2] != b.shape[:-2]:
        raise ValueError("incompatible batch count")
    trsm = get_blas_funcs("trsm", [a])
    entries = np.ndindex(a.shape[:-2])
    solutions = [trsm(1, a[i], b[i], lower=lower, diag=unit_diagonal) for i in entries]
    return np.reshape(solutions, b.shape)


def _lu_factor(a, *, check_finite=True):
    from scipy.linalg import lu_factor

    assert a.ndim == 2, "CuPy's lu_factor takes no batch"
    return lu_factor(a, check_finite=check_finite)


_FACTORISATIONS = ["qr", "svd", "eigh", "eigvalsh", "eig", "eigvals"]

NAMES = {
    **{name: on_device(getattr(np, name)) for name in _AS_IN_NUMPY},
    "count_nonzero": on_device(lambda a: np.int64(np.count_nonzero(a))),
    "linalg": SimpleNamespace(
        cholesky=_solver(_cholesky),
        **{name: _solver(getattr(np.linalg, name)) for name in _FACTORISATIONS},
    ),
}
SCIPY_NAMES = {"solve_triangular": _solver(_solve_triangular), "lu_factor": _solver(_lu_factor)}
