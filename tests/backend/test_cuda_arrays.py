"""Transfer, views, reductions, products, random numbers and sparse arrays on a GPU."""

import itertools
from importlib import import_module

import numpy as np
import pytest
from scipy import stats

from gradten._backend.protocol import ArrayType
from gradten.errors import OutOfRangeError
from tests.emulator import fixtures
from tests.emulator.fixtures import (
    DTYPES,
    FLOATS,
    INTEGERS,
    LAYOUTS,
    cast,
    check,
    place,
    sample,
    type_of,
)

gpu = fixtures.gpu


@pytest.mark.parametrize("dtype", DTYPES)
def test_round_trip(gpu, dtype):
    for host in [cast(-0.0, dtype), sample((0, 3), dtype), sample((4, 6), dtype)[::-1, ::2]]:
        back = gpu.to_host(gpu.from_host(host))
        assert (type_of(back), back.tobytes()) == (type_of(host), host.tobytes())


def test_views(gpu):
    x = sample((2, 3, 4), "float32")
    permuted = gpu.permute(place(gpu, x), (2, 0, 1))
    check(gpu, gpu.reshape(permuted, (8, 3)), x.transpose(2, 0, 1).reshape(8, 3), "float32", 0)
    check(gpu, gpu.broadcast(place(gpu, x), (5, 2, 3, 4)), np.stack([x] * 5), "float32", 0)


def reduce(gpu, how, array, axes, dtype):
    shape = tuple(size for axis, size in enumerate(array.shape) if axis not in axes)
    return gpu.reduce(how, type_of(array), axes, ArrayType(shape, dtype))(array)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_sums_over_any_axes(gpu, layout):
    x = sample((5, 37, 9), "float64")
    for count in range(4):
        for axes in itertools.combinations(range(3), count):
            actual = reduce(gpu, "sum", place(gpu, x, layout), axes, "float64")
            check(gpu, actual, x.sum(axes), "float64")


@pytest.mark.parametrize("dtype", FLOATS)
def test_means_that_take_several_passes(gpu, dtype):
    for shape, axes in [((20000,), (0,)), ((3, 9000), (1,)), ((700, 35), (0,))]:
        x = cast(sample(shape, "float64") + 10, dtype)
        actual = reduce(gpu, "mean", place(gpu, x), axes, dtype)
        check(gpu, actual, cast(x, "float64").mean(axes), dtype)


@pytest.mark.parametrize("axes", [(0,), (0, 1)])
def test_long_sums_keep_their_precision(gpu, axes):
    tenths = gpu.broadcast(place(gpu, cast(0.1, "float32")), (2**18, 2))
    expected = np.full((2**18, 2), 0.1).sum(axes)
    np.testing.assert_allclose(
        gpu.to_host(reduce(gpu, "sum", tenths, axes, "float32")), expected, 4e-7
    )


@pytest.mark.parametrize("dtype", [*INTEGERS, "bool"])
def test_integer_sums_are_exact(gpu, dtype):
    x = np.full((3, 500), 1 if dtype == "bool" else np.iinfo(dtype).max // 4, dtype)
    check(gpu, reduce(gpu, "sum", place(gpu, x), (1,), "int64"), x.sum(1, "int64"), "int64")


def test_reductions_of_nothing_and_of_a_scalar(gpu):
    empty = place(gpu, sample((0, 3), "float32"))
    check(gpu, reduce(gpu, "sum", empty, (0,), "float32"), [0, 0, 0], "float32")
    check(gpu, reduce(gpu, "mean", empty, (0, 1), "float32"), np.nan, "float32")
    check(gpu, reduce(gpu, "mean", empty, (1,), "float32"), [], "float32")
    check(gpu, reduce(gpu, "mean", place(gpu, cast(2, "float32")), (), "float32"), 2, "float32")


def test_a_reduction_may_keep_its_axes(gpu):
    x = sample((3, 4), "float32")
    kernel = gpu.reduce("sum", type_of(x), (1,), ArrayType((3, 1), "float32"))
    check(gpu, kernel(place(gpu, x)), x.sum(1, keepdims=True), "float32")


PRODUCTS = [
    ((5,), (5,)),
    ((1, 5), (5, 1)),
    ((3, 5), (5,)),
    ((5,), (5, 4)),
    ((3, 5), (5, 4)),
    ((2, 3, 5), (5, 4)),
    ((2, 3, 5), (5,)),
    ((5,), (2, 5, 4)),
    ((2, 1, 3, 5), (6, 5, 4)),
    ((3, 0), (0, 4)),
    ((0, 3, 5), (5, 4)),
]


@pytest.mark.parametrize("dtype", [*FLOATS, "int64", "int32"])
def test_matmul(gpu, dtype):
    for (left, right), layout in itertools.product(PRODUCTS, ["contiguous", "transposed"]):
        a, b = sample(left, dtype, 1), sample(right, dtype, 2)
        expected = cast(a, "float64") @ cast(b, "float64")
        kernel = gpu.matmul(type_of(a), type_of(b), ArrayType(np.shape(expected), dtype))
        check(gpu, kernel(place(gpu, a, layout), place(gpu, b, layout)), expected, dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_distributions(gpu, dtype):
    rng, result = np.random.default_rng(0), ArrayType((8000,), dtype)
    uniform = cast(gpu.to_host(gpu.uniform(result, rng)), "float64")
    assert 0 <= uniform.min() <= uniform.max() < 1
    assert stats.kstest(uniform, "uniform").pvalue > 1e-3
    normal = cast(gpu.to_host(gpu.normal(result, rng)), "float64")
    assert stats.kstest(normal, "norm").pvalue > 1e-3
    assert abs(np.corrcoef(normal[1:], normal[:-1])[0, 1]) < 0.05


@pytest.mark.parametrize("dtype", INTEGERS)
def test_random_integers(gpu, dtype):
    rng, result, limits = np.random.default_rng(0), ArrayType((3000,), dtype), np.iinfo(dtype)
    few = gpu.to_host(gpu.integers(result, rng, limits.min, limits.min + 3))
    values, counts = np.unique(few, return_counts=True)
    assert values.tolist() == [limits.min + step for step in range(3)]
    assert stats.chisquare(counts).pvalue > 1e-3
    span = limits.max + 1 - limits.min
    whole = gpu.to_host(gpu.integers(result, rng, limits.min, limits.max + 1))
    assert stats.kstest((cast(whole, "float64") - limits.min) / span, "uniform").pvalue > 1e-3


def test_the_generator_determines_the_samples_and_advances(gpu):
    def draws(seed):
        rng, result = np.random.default_rng(seed), ArrayType((2, 3), "float32")
        return [gpu.to_host(gpu.normal(result, rng)).tolist() for _ in range(2)]

    first, second = draws(5)
    assert [first, second] == draws(5) != draws(6)
    assert first != second


def test_philox_gives_its_published_answer(gpu):
    """For a zero key and counter, Random123 gives 6627e8d5 e169c58d bc57ac4c 9b00dbd8."""

    class ZeroKey:
        def integers(self, high, dtype):
            return dtype(0)

    whole = gpu.integers(ArrayType((1,), "int64"), ZeroKey(), -(2**63), 2**63)
    assert int(gpu.to_host(whole)[0]) + 2**63 == 0x9B00DBD8_BC57AC4C
    fraction = gpu.to_host(gpu.uniform(ArrayType((1,), "float64"), ZeroKey()))[0]
    assert fraction == (0xE169C58D_6627E8D5 >> 11) / 2**53


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sparse_arrays(gpu, dtype):
    sparse = gpu.sparse
    x = sample((6, 5), dtype) * sample((6, 5), "bool", 1)
    dense, indices = sample((5, 3), dtype, 2), np.array([[4, 0], [4, 2]])
    matrix = sparse.from_dense(place(gpu, x))

    check(gpu, sparse.to_dense(sparse.from_entries(*sparse.entries(matrix), x.shape)), x, dtype)
    check(gpu, sparse.to_dense(sparse.transpose(sparse.add(matrix, matrix))), 2 * x.T, dtype)
    check(gpu, sparse.to_dense(sparse.astype(matrix, "bool")), x != 0, "bool")
    check(gpu, sparse.to_dense(sparse.sample(place(gpu, x + 1), matrix)), (x + 1) * (x != 0), dtype)
    check(gpu, sparse.matmul(matrix, place(gpu, dense)), x @ dense, dtype)
    sampled = sparse.sampled_matmul(place(gpu, x @ dense), place(gpu, dense), matrix)
    check(gpu, sparse.to_dense(sampled), (x @ dense @ dense.T) * (x != 0), dtype, 10)
    check(gpu, sparse.embedding(matrix, place(gpu, indices)), x[indices], dtype)

    gradient = sparse.embedding_backward(place(gpu, x[indices]), place(gpu, indices), 6, 0, True)
    check(gpu, sparse.to_dense(gradient), x * np.isin(range(6), [2, 4])[:, None], dtype)
    with pytest.raises(OutOfRangeError, match="index 6 is out of range for size 6"):
        gpu.to_host(sparse.embedding(matrix, place(gpu, indices + 2)))


@pytest.mark.parametrize("size", [0, 1, 7, 8, 3967, 3968, 3969, 65536, 65537])
def test_an_upload_of_any_size(gpu, size):
    host = np.random.default_rng(size).integers(0, 256, size, np.uint8)
    check(gpu, gpu.from_host(host[::-1]), host[::-1], "uint8")


@pytest.mark.parametrize("size", [8, 1 << 20])
def test_pinned_memory_may_be_reused_as_soon_as_it_is_uploaded(gpu, size):
    batch, uploads = import_module("cupyx").empty_pinned((size,), np.uint8), []
    for number in range(3):
        batch[...] = number
        uploads.append(gpu.from_host(batch))
    batch[...] = 9
    assert [np.unique(gpu.to_host(x)).tolist() for x in uploads] == [[0], [1], [2]]
