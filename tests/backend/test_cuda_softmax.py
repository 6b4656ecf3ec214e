"""Each traversal of the softmax kernels against SciPy."""

import numpy as np
import pytest
from scipy import special

from tests.emulator import fixtures
from tests.emulator.fixtures import FLOATS, LAYOUTS, cast, check, place, sample, type_of

gpu = fixtures.gpu

both = pytest.mark.parametrize("log", [False, True], ids=["softmax", "log_softmax"])

# Parts of a warp, whole warps, a block, and two passes; in packs and not; then other axes.
ROWS = [(300, 1), (70, 3), (19, 24), (9, 101), (9, 384), (3, 513), (2, 1544), (2, 8192)]
LONG_ROWS = [(1, 16384), (5, 16391)]
COLUMNS = [(3, 2, 200), (2, 67, 35), (3, 700, 3), (1, 300, 40)]


def forward(x, axis, log):
    with np.errstate(all="ignore"):
        return (special.log_softmax if log else special.softmax)(cast(x, "float64"), axis)


def backward(gradient, y, axis, log):
    gradient, y = cast(gradient, "float64"), cast(y, "float64")
    if log:
        return gradient - np.exp(y) * gradient.sum(axis, keepdims=True)
    return y * gradient - y * (y * gradient).sum(axis, keepdims=True)


def check_both_ways(gpu, shape, axis, dtype, log, layout="contiguous"):
    x, gradient = sample(shape, dtype, 1), sample(shape, dtype, 2)
    typical = 1 if log else 1 / shape[axis] + (1e-4 if dtype == "float16" else 0)
    y = gpu.softmax(type_of(x), axis, log)(place(gpu, x, layout))
    check(gpu, y, forward(x, axis, log), dtype, typical)
    y = gpu.to_host(y)
    kernel = gpu.softmax_backward(type_of(x), axis, log)
    actual = kernel(place(gpu, gradient, layout), place(gpu, y))
    check(gpu, actual, backward(gradient, y, axis, log), dtype, typical)


@both
@pytest.mark.parametrize("dtype", FLOATS)
def test_every_traversal(gpu, dtype, log):
    for shape in ROWS + LONG_ROWS + COLUMNS:
        check_both_ways(gpu, shape, 1, dtype, log)


@both
@pytest.mark.parametrize("layout", LAYOUTS[1:])
def test_layouts(gpu, layout, log):
    for axis in range(3):
        check_both_ways(gpu, (4, 5, 8), axis, "float32", log, layout)
    check_both_ways(gpu, (1, 16400), 1, "float32", log, layout)


@both
@pytest.mark.parametrize("shape", [(7, 4), (7, 1001), (7, 16391), (7, 300, 2)])
def test_rows_that_are_not_finite(gpu, shape, log):
    x = sample(shape, "float32")
    x[0] = -np.inf
    x[1, -1] = np.inf
    x[2, 1] = np.nan
    x[3, :-1], x[3, -1] = -np.inf, np.nan
    x[4, :-2] = -np.inf
    x[5, 2] = 1e30
    x[6] -= 1e4
    expected = forward(x, 1, log)
    expected[:4] = np.nan
    check(gpu, gpu.softmax(type_of(x), 1, log)(place(gpu, x)), expected, "float32", 1e-6)


@both
def test_a_gradient_with_zero_strides(gpu, log):
    y = cast(forward(sample((3, 8), "float32"), 1, log), "float32")
    ones = gpu.broadcast(place(gpu, np.ones((), "float32")), y.shape)
    actual = gpu.softmax_backward(type_of(y), 1, log)(ones, place(gpu, y))
    check(gpu, actual, backward(np.ones(y.shape), y, 1, log), "float32")


@both
def test_a_scalar_and_empty_arrays(gpu, log):
    for shape, axis in [((), 0), ((0, 3), 1), ((3, 0), 1), ((2, 3, 0), 1)]:
        x = sample(shape, "float32")
        y = gpu.softmax(type_of(x), axis, log)(place(gpu, x))
        check(gpu, y, np.full(shape, 0 if log else 1), "float32")
        gradient = gpu.softmax_backward(type_of(x), axis, log)(place(gpu, x), y)
        check(gpu, gradient, np.zeros(shape), "float32")


@pytest.mark.parametrize("layout", ["contiguous", "misaligned", "transposed"])
@pytest.mark.parametrize("shape", [(5, 40), (2, 1100), (2, 16391), (2, 300, 3)])
def test_out_may_be_the_input(gpu, shape, layout):
    x = sample(shape, "float32")
    kernel, operand = gpu.softmax(type_of(x), 1, False), place(gpu, x, layout)
    other = place(gpu, 0 * x, layout)
    assert kernel(place(gpu, x), out=other) is other
    assert kernel(operand, out=operand) is operand
    for array in (other, operand):
        check(gpu, array, forward(x, 1, False), "float32", 1 / shape[1])


def test_a_float16_row_whose_sum_overflows_float16(gpu):
    x = np.zeros((1, 70000), "float16")
    actual = gpu.softmax(type_of(x), 1, True)(place(gpu, x))
    check(gpu, actual, np.full(x.shape, -np.log(70000)), "float16")
