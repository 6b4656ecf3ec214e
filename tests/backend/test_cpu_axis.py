"""Softmax, sums and matrix products on both paths."""

import math
from typing import Any

import numpy as np
import pytest
from scipy import special

from gradten._backend.cpu import BACKEND
from gradten._backend.protocol import ArrayType, Reduction
from tests.backend.support import FLOATS, LAYOUTS, assert_close, laid_out, normal, type_of
from tests.backend.support import path as path

SHAPES = [(1,), (64,), (8, 8), (1, 9, 1), (3, 33), (5, 70, 37), (2, 9001), (300, 3)]
both = pytest.mark.parametrize("log", [False, True], ids=["softmax", "log_softmax"])


def softmax(x: Any, axis: int, log: bool, out: Any = None) -> Any:
    return BACKEND.softmax(type_of(x), axis, log)(x, out=out)


def reference(x: Any, axis: int, log: bool) -> Any:
    return (special.log_softmax if log else special.softmax)(x.astype("float64"), axis)


def reduce(how: Reduction, x: Any, axes: tuple[int, ...], keep: bool = False, to: str = "") -> Any:
    shape = tuple(1 if i in axes else n for i, n in enumerate(x.shape) if keep or i not in axes)
    return BACKEND.reduce(how, type_of(x), axes, ArrayType(shape, to or x.dtype.name))(x)


@both
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", SHAPES)
def test_softmax_along_every_axis(shape: tuple[int, ...], dtype: str, log: bool) -> None:
    x = normal(shape, dtype)
    for axis in range(len(shape)):
        assert_close(softmax(x, axis, log), reference(x, axis, log), dtype, 16, 1 if log else 1e-3)


@both
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", SHAPES)
def test_softmax_backward(shape: tuple[int, ...], dtype: str, log: bool) -> None:
    varying = normal(shape, dtype, seed=1)
    constant = np.broadcast_to(varying.flat[0], shape)
    for axis in range(len(shape)):
        y = reference(normal(shape), axis, log).astype(dtype)
        kernel = BACKEND.softmax_backward(type_of(y), axis, log)
        p = np.exp(y.astype("float64")) if log else y.astype("float64")
        for gradient in varying, constant, laid_out(varying, "transposed"):
            g = gradient.astype("float64")
            scaled = g if log else g * p
            assert_close(
                kernel(gradient, y), scaled - p * scaled.sum(axis, keepdims=True), dtype, 32
            )


@both
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(40,), (4, 6), (6, 50)])
def test_softmax_layouts_and_out(shape: tuple[int, ...], layout: str, log: bool) -> None:
    for axis in range(len(shape)):
        x = laid_out(normal(shape), layout)
        expected = reference(x, axis, log)
        assert_close(softmax(x, axis, log), expected, "float32")
        if x.flags.writeable:
            assert softmax(x, axis, log, out=x) is x
            assert_close(x, expected, "float32")


@both
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_softmax_of_special_rows(dtype: str, log: bool) -> None:
    inf, nan = math.inf, math.nan
    x = np.array([[-inf, -inf, -inf], [0, inf, 0], [0, nan, 1], [-inf, 0, 0], [1e30, 0, 0]], dtype)
    half = math.log(0.5)
    expected = np.array([[nan] * 3] * 3 + [[-inf, half, half], [0, -1e30, -1e30]])
    expected = expected if log else np.exp(expected)
    assert_close(softmax(x, 1, log), expected, dtype, scale=0)
    assert_close(softmax(x.T.copy(), 0, log), expected.T, dtype, scale=0)
    for row, wanted in zip(x, expected, strict=True):
        assert_close(softmax(row, 0, log), wanted, dtype, scale=0)


def test_softmax_keeps_subnormal_probabilities() -> None:
    y = softmax(np.array([0, -95], "float32"), 0, False)
    assert float(y[1]) == pytest.approx(math.exp(-95), rel=1e-3, abs=0)


@both
def test_softmax_of_a_scalar_and_of_nothing(log: bool) -> None:
    y = softmax(np.array(3, "float32"), 0, log)
    assert_close(y, 0 if log else 1, "float32")
    assert_close(BACKEND.softmax_backward(type_of(y), 0, log)(np.ones_like(y), y), 0, "float32")
    for axis in 0, 1:
        empty = np.zeros((2, 0), "float32")
        assert softmax(empty, axis, log).shape == (2, 0)
        assert BACKEND.softmax_backward(type_of(empty), axis, log)(empty, empty).shape == (2, 0)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("axes", [(), (0,), (1,), (2,), (0, 1), (0, 2), (1, 2), (0, 1, 2)])
@pytest.mark.parametrize("shape", [(2, 3, 4), (1, 1, 1), (131, 3, 67), (2, 300, 1), (1, 2, 5000)])
def test_sum_and_mean(shape: tuple[int, ...], axes: tuple[int, ...], dtype: str) -> None:
    x = normal(shape, dtype)
    exact, count = x.astype("float64"), math.prod(shape[axis] for axis in axes)
    for given in x, laid_out(x, "transposed"):
        total = reduce("sum", given, axes)
        assert_close(total, exact.sum(axes), dtype, 16, count**0.5)
        assert not np.shares_memory(total, given)
        assert_close(reduce("mean", given, axes, keep=True), exact.mean(axes, keepdims=True), dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_long_sums_do_not_drift(dtype: str) -> None:
    x = np.full((500_003, 2), 0.1, dtype)
    exact = 500_003 * float(x[0, 0])
    assert_close(reduce("sum", x, (0,)), [exact] * 2, dtype, 16)
    assert_close(reduce("sum", x.T, (1,)), [exact] * 2, dtype, 16)
    assert_close(reduce("sum", x, (0, 1)), 2 * exact, dtype, 16)


def test_sums_of_halves_integers_and_nothing() -> None:
    assert reduce("sum", np.ones((4096, 2), "float16"), (0,)).tolist() == [4096, 4096]
    assert reduce("sum", np.ones(300, "bool"), (0,), to="int64") == 300
    assert reduce("sum", np.full(3, 200, "uint8"), (0,), to="int64").dtype == "int64"
    assert reduce("sum", np.zeros((0, 2), "float32"), (0,)).tolist() == [0, 0]
    assert np.isnan(reduce("mean", np.zeros(0, "float32"), (0,)))
    assert_close(reduce("sum", np.array(2, "float32"), ()), 2, "float32")
    assert np.isnan(reduce("sum", np.array([math.inf, -math.inf], "float32"), (0,)))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("left", "right", "spec"),
    [
        ((5,), (5,), "k,k"),
        ((4, 5), (5,), "ik,k"),
        ((5,), (5, 3), "k,kj"),
        ((4, 5), (5, 3), "ik,kj"),
        ((4, 0), (0, 3), "ik,kj"),
        ((140, 9), (9, 150), "ik,kj"),
        ((2, 4, 5), (5,), "bik,k"),
        ((2, 4, 5), (5, 3), "bik,kj"),
        ((5,), (2, 5, 3), "k,bkj"),
        ((2, 1, 4, 5), (3, 5, 2), "...ik,...kj"),
    ],
)
def test_matmul(left: tuple[int, ...], right: tuple[int, ...], spec: str, dtype: str) -> None:
    b = laid_out(normal(right, dtype, seed=1), "transposed")
    for a in normal(left, dtype), np.broadcast_to(normal((), dtype), left):
        expected = np.einsum(spec, a.astype("float64"), b.astype("float64"))
        kernel = BACKEND.matmul(type_of(a), type_of(b), ArrayType(expected.shape, dtype))
        assert_close(kernel(a, b), expected, dtype, 16)


def test_the_switch_selects_the_path(path: str) -> None:
    for shape in (2, 3, 4), (64, 64, 64):
        kernel = BACKEND.softmax_backward(ArrayType(shape, "float32"), 0, False)
        assert kernel.__module__.endswith("numba_softmax") == (path == "numba")
