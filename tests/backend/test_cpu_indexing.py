"""Embedding, gather and their adjoints on both paths, against Python loops."""

import numpy as np
import pytest

from gradten._backend.cpu import BACKEND
from gradten._backend.protocol import ArrayType
from gradten.errors import OutOfRangeError
from tests.backend.support import FLOATS, LAYOUTS, assert_close, laid_out, normal, type_of
from tests.backend.support import path as path

INDEX_SHAPES = [(), (0,), (5,), (30, 70)]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64", "bool"])
@pytest.mark.parametrize("shape", INDEX_SHAPES)
def test_embedding(shape: tuple[int, ...], dtype: str, layout: str) -> None:
    weight = laid_out(normal((11, 37), dtype), layout)
    for index_dtype in "int64", "int32":
        indices = np.asarray(np.random.default_rng(0).integers(0, 11, shape), index_dtype)
        indices = laid_out(indices, layout)
        result = BACKEND.embedding(type_of(weight), type_of(indices))(weight, indices)
        assert type_of(result) == ((*shape, 37), dtype)
        assert not np.shares_memory(result, weight)
        assert result.reshape(-1, 37).tolist() == [weight[i].tolist() for i in indices.flat]


@pytest.mark.parametrize(("rows", "bad"), [(4, -1), (4, 4), (4, 2**40), (4, -(2**63)), (0, 0)])
def test_an_index_out_of_range_is_named(rows: int, bad: int) -> None:
    weight, indices = normal((rows, 3)), np.array([[0, bad, 0]])
    words = f"index {bad} is out of range for size {rows}"
    with pytest.raises(OutOfRangeError, match=words):
        BACKEND.embedding(type_of(weight), type_of(indices))(weight, indices)
    with pytest.raises(OutOfRangeError, match=words):
        BACKEND.gather(type_of(weight), type_of(indices), 0)(weight, indices)


@pytest.mark.parametrize(("padding_idx", "scale"), [(None, False), (0, False), (3, True)])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", INDEX_SHAPES)
def test_embedding_backward(
    shape: tuple[int, ...], dtype: str, padding_idx: int | None, scale: bool
) -> None:
    indices = np.asarray(np.random.default_rng(0).integers(0, 90, shape), "int32")
    table = ArrayType((100, 37), dtype)
    kernel = BACKEND.embedding_backward(table, type_of(indices), padding_idx, scale)
    counts = np.bincount(indices.reshape(-1))
    for source in (*shape, 37), (37,), ():
        gradient = np.broadcast_to(normal(source, dtype), (*shape, 37))
        expected = np.zeros(table.shape)
        for row, values in zip(indices.flat, gradient.reshape(-1, 37), strict=True):
            if row != padding_idx:
                expected[row] += values.astype("float64") / (counts[row] if scale else 1)
        assert_close(kernel(gradient, indices), expected, dtype, 16, scale=4)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("shape", [(2, 3, 4), (9, 10, 12)])
def test_gather_and_scatter_add(shape: tuple[int, ...], axis: int) -> None:
    x = laid_out(normal(shape), "transposed")
    picked = (*shape[:axis], 5, *shape[axis + 1 :])
    index = np.random.default_rng(0).integers(0, shape[axis], picked, "int32")
    source = normal(picked, seed=1)
    gathered, scattered = np.zeros(picked), np.zeros(shape)
    for place in np.ndindex(picked):
        origin = (*place[:axis], index[place], *place[axis + 1 :])
        gathered[place] = x[origin]
        scattered[origin] += source[place]
    assert_close(BACKEND.gather(type_of(x), type_of(index), axis)(x, index), gathered, "float32")
    kernel = BACKEND.scatter_add(type_of(x), type_of(index), axis)
    assert_close(kernel(source, index), scattered, "float32")
