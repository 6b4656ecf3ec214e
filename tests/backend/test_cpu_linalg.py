"""The CPU's linear algebra on each of its paths and on any strides, against NumPy and SciPy."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg
from threadpoolctl import threadpool_info

from gradten._backend.cpu.cpu_backend import CpuBackend
from tests.backend.support import LAYOUTS, laid_out, normal, type_of
from tests.backend.support import path as path

LINALG = CpuBackend().linalg
# The last group of the 37 matrices fills only a part of a vector.
each_stack = pytest.mark.parametrize(("count", "size"), [(1, 1), (2, 35), (37, 5), (1, 70)])
each_dtype = pytest.mark.parametrize("dtype", ["float32", "float64"])


def run(method, *arguments):
    return LINALG.kernel(getattr(LINALG, method))(*arguments)


def assert_close(actual, expected, dtype):
    assert actual.dtype == dtype
    tolerance = 1e-3 if dtype == "float32" else 1e-10
    np.testing.assert_allclose(actual, expected, tolerance, tolerance)


def dominant(count, size, dtype):
    return normal((count, size, size), dtype) + 2 * size * np.eye(size, dtype=dtype)


@each_dtype
@each_stack
def test_cholesky_reads_one_triangle(count, size, dtype):
    a = dominant(count, size, dtype) + np.eye(size, dtype=dtype)
    for layout in LAYOUTS:
        for upper in False, True:
            expected = np.linalg.cholesky(a, upper=upper)
            assert_close(run("cholesky", laid_out(a, layout), upper), expected, dtype)


@each_dtype
@each_stack
@pytest.mark.parametrize("width", [1, 3, 33])
def test_the_solvers(count, size, width, dtype):
    a, b = dominant(count, size, dtype) / size, normal((count, size, width), dtype, 1)
    shuffled = a[:, np.random.default_rng(0).permutation(size)]
    lu, pivots = run("lu", shuffled, False)
    for layout in LAYOUTS:
        given = laid_out(b, layout)
        for upper, unit in (False, False), (True, False), (False, True), (True, True):
            triangle = np.triu(a, unit) if upper else np.tril(a, -unit)
            expected = np.linalg.solve(triangle + unit * np.eye(size), b)
            assert_close(
                run("solve_triangular", laid_out(a, layout), given, upper, unit), expected, dtype
            )
        for flip in False, True:
            x = run("lu_solve", laid_out(lu, layout), laid_out(pivots, layout), given, flip)
            assert_close(x, np.linalg.solve(shuffled.mT if flip else shuffled, b), dtype)
    assert_close(run("inverse", lu, pivots), np.linalg.inv(shuffled), dtype)
    identity = np.eye(size, dtype=dtype)
    product = (np.tril(lu, -1) + identity) @ np.triu(lu)
    order = run("row_order", pivots, size)[..., None]
    assert_close(product, np.take_along_axis(shuffled, order, 1), dtype)


@each_dtype
@pytest.mark.filterwarnings("ignore:Diagonal number")
@pytest.mark.parametrize("shape", [(37, 6, 4), (37, 3, 5), (2, 4, 4), (2, 70, 37), (2, 33, 70)])
def test_lu_and_qr_follow_lapack_even_at_a_column_of_zeros(shape, dtype):
    a = normal(shape, dtype)
    a[1, :, 1] = 0
    lu, pivots = run("lu", laid_out(a, "reversed"), False)
    for i, matrix in enumerate(a):
        expected, rows = scipy.linalg.lu_factor(matrix)
        assert_close(lu[i], expected, dtype)
        assert pivots[i].tolist() == (rows + 1).tolist()
    for mode, columns in ("reduced", min(shape[1:])), ("complete", shape[1]):
        for scale in 1, 1e-30, 1e30:
            (r, q), expected = run("qr", a * scale, columns), np.linalg.qr(a, mode)
            assert_close(q, expected.Q, dtype)
            assert_close(r / scale, expected.R, dtype)
    assert_close(run("triangle", a), np.linalg.qr(a, "r"), dtype)


@pytest.mark.parametrize("size", [3, 40])
def test_each_bad_matrix_among_many_is_found(size):
    a = np.tile(np.eye(size), (37, 1, 1))
    a[5, 1, 1], a[20, 2, 2], a[36, 0, 0] = -1, 0, np.nan
    status = run("first_bad_pivot", run("cholesky", a, False), True)
    assert {int(i): status[i] for i in np.flatnonzero(status)} == {5: 2, 20: 3, 36: 1}
    assert np.flatnonzero(run("first_bad_pivot", run("lu", a, False)[0], False)).tolist() == [20]


@each_dtype
def test_the_exponential_at_every_scale(dtype):
    a = normal((6, 4, 4), dtype)
    a = (a - a.mT) * np.array([0, 1e-6, 0.1, 1, 5, 40], dtype)[:, None, None]
    assert_close(LINALG.exponential(type_of(a))(a), scipy.linalg.expm(a.astype(float)), dtype)


def test_threads_may_factor_at_once_and_blas_keeps_its_own():
    a, before = normal((20, 40, 40), "float64"), threadpool_info()
    with ThreadPoolExecutor(3) as threads:
        for values, _ in threads.map(lambda _: run("svd", a, False, False), range(6)):
            assert_close(values, np.linalg.svdvals(a), "float64")
    assert threadpool_info() == before


@pytest.mark.parametrize("path", ["numpy"], indirect=True)
def test_a_limit_on_threads_reaches_the_blas_that_scipy_loads_later():
    program = """
import gradten as gt, sys, threadpoolctl
gt.set_num_threads(1)
gt.ones(2).sum()
assert not {"scipy.linalg", "gradten.linalg"} & set(sys.modules)
gt.eye(2).inverse()
assert "numba" not in sys.modules
assert {each["num_threads"] for each in threadpoolctl.threadpool_info()} == {1}
"""
    subprocess.run([sys.executable, "-c", program], check=True)
