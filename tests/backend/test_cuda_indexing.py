"""Embedding, gather, their adjoints, and the index errors that they defer."""

import numpy as np
import pytest

from gradten._backend.protocol import ArrayType
from gradten.errors import OutOfRangeError
from tests.emulator import fixtures
from tests.emulator.fixtures import DTYPES, FLOATS, LAYOUTS, cast, check, place, sample, type_of

gpu = fixtures.gpu


def choices(size, shape, dtype="int64"):
    return np.asarray(np.random.default_rng(3).integers(0, size, shape), dtype)


def embed(gpu, weight, indices, layout="contiguous"):
    kernel = gpu.embedding(type_of(weight), type_of(indices))
    return kernel(place(gpu, weight, layout), place(gpu, indices, layout))


def row_sums(gradient, indices, rows, padding_idx=None, scale_by_freq=False):
    table = np.zeros((rows, gradient.shape[-1]))
    for row in range(rows):
        hits = cast(gradient, "float64")[indices == row]
        if row != padding_idx and len(hits):
            table[row] = hits.mean(0) if scale_by_freq else hits.sum(0)
    return table


@pytest.mark.parametrize("dtype", DTYPES)
def test_embedding(gpu, dtype):
    for width in [0, 1, 3, 6, 48, 1100]:
        weight, indices = sample((7, width), dtype), choices(7, (3, 5))
        check(gpu, embed(gpu, weight, indices), weight[indices], dtype, 0)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("index", ["int64", "int32"])
def test_embedding_layouts(gpu, index, layout):
    weight = sample((7, 8), "float32")
    for shape in [(), (0,), (2, 0), (30, 11)]:
        indices = choices(7, shape, index)
        check(gpu, embed(gpu, weight, indices, layout), weight[indices], "float32", 0)


def test_embedding_from_part_of_a_wider_table(gpu):
    weight, indices = sample((7, 10), "float32"), choices(7, 20)
    kernel = gpu.embedding(ArrayType((7, 8), "float32"), type_of(indices))
    actual = kernel(place(gpu, weight)[:, :8], place(gpu, indices))
    check(gpu, actual, weight[indices, :8], "float32", 0)


@pytest.mark.parametrize("scale_by_freq", [False, True])
@pytest.mark.parametrize("padding_idx", [None, 0, 4])
@pytest.mark.parametrize("dtype", FLOATS)
def test_embedding_backward(gpu, dtype, padding_idx, scale_by_freq):
    for shape, width in [((6, 5), 3), ((9,), 1100), ((), 4), ((0,), 4), ((2,), 0)]:
        indices, gradient = choices(6, shape), sample((*shape, width), dtype)
        weight = ArrayType((8, width), dtype)
        kernel = gpu.embedding_backward(weight, type_of(indices), padding_idx, scale_by_freq)
        actual = kernel(place(gpu, gradient), place(gpu, indices))
        check(gpu, actual, row_sums(gradient, indices, 8, padding_idx, scale_by_freq), dtype)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_embedding_backward_layouts(gpu, layout):
    indices, gradient = choices(6, (4, 5), "int32"), sample((4, 5, 8), "float32")
    kernel = gpu.embedding_backward(ArrayType((6, 8), "float32"), type_of(indices), None, False)
    actual = kernel(place(gpu, gradient, layout), place(gpu, indices, layout))
    check(gpu, actual, row_sums(gradient, indices, 6), "float32")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_gradients_do_not_stall(gpu, dtype):
    indices, table = np.zeros(3072, "int64"), ArrayType((1, 2), dtype)
    ones = gpu.broadcast(place(gpu, cast(1, dtype)), (3072, 2))
    kernel = gpu.embedding_backward(table, type_of(indices), None, False)
    check(gpu, kernel(ones, place(gpu, indices)), [[3072, 3072]], dtype)
    index = gpu.broadcast(place(gpu, np.zeros((), "int64")), (3072, 2))
    check(gpu, gpu.scatter_add(table, type_of(index), 0)(ones, index), [[3072, 3072]], dtype)


def check_gather_and_scatter(gpu, shape, axis, taken, dtype, layout, index_dtype):
    x = sample(shape, dtype)
    index = choices(shape[axis], (*shape[:axis], taken, *shape[axis + 1 :]), index_dtype)
    on_device = place(gpu, index, layout)
    actual = gpu.gather(type_of(x), type_of(index), axis)(place(gpu, x, layout), on_device)
    check(gpu, actual, np.take_along_axis(x, index, axis), dtype, 0)

    source, expected = sample(index.shape, dtype), np.zeros(shape)
    for at in np.ndindex(index.shape):
        expected[(*at[:axis], index[at], *at[axis + 1 :])] += float(source[at])
    kernel = gpu.scatter_add(type_of(x), type_of(index), axis)
    if dtype not in FLOATS:
        expected = cast(cast(expected, "int64"), dtype)
    check(gpu, kernel(place(gpu, source, layout), on_device), expected, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_gather_and_scatter_add(gpu, dtype):
    check_gather_and_scatter(gpu, (50, 4), 1, 7, dtype, "contiguous", "int64")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_gather_and_scatter_add_on_each_axis(gpu, layout):
    for axis in range(3):
        for taken in [0, 1, 6]:
            check_gather_and_scatter(gpu, (3, 4, 5), axis, taken, "float32", layout, "int32")


BAD = [5, -1, 2**32, 2**62, -(2**63)]


@pytest.mark.parametrize("bad", BAD)
@pytest.mark.parametrize("operation", ["embedding", "backward", "gather", "scatter_add"])
def test_a_bad_index_is_raised_once_at_the_next_read(gpu, operation, bad):
    table, indices = sample((5, 1), "float32"), np.array([[0], [bad], [4]])
    operand, kernel = {
        "embedding": (table, gpu.embedding(type_of(table), type_of(indices))),
        "backward": (
            table[:3, None],
            gpu.embedding_backward(type_of(table), type_of(indices), None, True),
        ),
        "gather": (table, gpu.gather(type_of(table), type_of(indices), 0)),
        "scatter_add": (table[:3], gpu.scatter_add(type_of(table), type_of(indices), 0)),
    }[operation]
    unrelated = place(gpu, table)
    kernel(place(gpu, operand), place(gpu, indices))
    name = "embedding" if operation == "backward" else operation
    with pytest.raises(OutOfRangeError, match=f"^{name}: index {bad} is out of range for size 5"):
        gpu.to_host(unrelated)
    check(gpu, unrelated, table, "float32")


def test_the_first_error_survives_later_kernels(gpu):
    weight = sample((5, 4), "float32")
    for index in [7, 1, 9]:
        result = embed(gpu, weight, np.array([index]))
    with pytest.raises(IndexError, match="index 7 "):
        gpu.to_host(result)
    check(gpu, embed(gpu, weight, np.array([2])), weight[[2]], "float32")


@pytest.mark.parametrize("shape", [(0, 4), (3, 0)])
def test_indices_into_an_empty_table_are_checked(gpu, shape):
    result = embed(gpu, sample(shape, "float32"), np.array([3]))
    with pytest.raises(OutOfRangeError, match=f"index 3 is out of range for size {shape[0]}"):
        gpu.to_host(result)
