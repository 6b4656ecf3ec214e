"""The sparse kernels on SciPy, against dense NumPy."""

import tracemalloc
from typing import Any

import numpy as np
import pytest

from gradten._backend.cpu import BACKEND
from gradten.errors import OutOfRangeError

SPARSE = BACKEND.sparse


def holey(shape: tuple[int, ...], dtype: str = "float32", seed: int = 0) -> Any:
    """Small integers, so that sums are exact; about half are zero."""
    rng = np.random.default_rng(seed)
    return np.asarray(rng.integers(-4, 5, shape) * rng.integers(0, 2, shape), dtype)


def assert_holds(array: Any, expected: Any) -> None:
    np.testing.assert_array_equal(SPARSE.to_dense(array), expected, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64", "bool"])
@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (9,), (4, 5), (2, 3, 4)])
def test_round_trips(shape: tuple[int, ...], dtype: str) -> None:
    dense = holey(shape, dtype).T
    array = SPARSE.from_dense(dense)
    assert_holds(array, dense)
    coordinates, values = SPARSE.entries(array)
    assert (coordinates.dtype, coordinates.shape) == ("int64", (len(shape), values.size))
    assert coordinates.T.tolist() == np.argwhere(dense).tolist()
    assert_holds(SPARSE.from_entries(coordinates[:, ::-1], values[::-1], dense.shape), dense)
    assert_holds(SPARSE.astype(array, "float64"), dense.astype("float64"))
    other = np.asarray(holey(dense.shape, seed=1) + 5)
    assert_holds(SPARSE.sample(other, array), np.where(dense, other, 0))


def test_repeated_entries_add_up() -> None:
    array = SPARSE.from_entries(np.array([[2, 0, 2, 1, 1]]), np.array([1.0, 5, 2, 1, -1]), (4,))
    assert_holds(array, np.array([5.0, 0, 3, 0]))
    assert_holds(SPARSE.astype(array, "bool"), np.array([True, False, True, False]))
    assert_holds(SPARSE.sample(np.ones(4), array), np.array([1.0, 1, 1, 0]))


def test_arguments_and_results_do_not_alias_the_entries() -> None:
    dense = np.ones(3)
    array = SPARSE.from_dense(dense)
    dense[:] = SPARSE.entries(array)[1][:] = 7
    assert_holds(array, np.ones(3))


@pytest.mark.parametrize("shape", [(6, 7), (0, 3), (3, 0)])
def test_matrix_algebra(shape: tuple[int, int]) -> None:
    a, b = holey(shape), holey(shape, seed=1)
    matrix = SPARSE.from_dense(a)
    assert_holds(SPARSE.transpose(matrix), a.T)
    assert_holds(SPARSE.add(matrix, SPARSE.from_dense(b)), a + b)
    for right in holey((4, shape[1]), seed=2).T, holey(shape[1:], seed=2), holey((shape[1], 1)):
        np.testing.assert_array_equal(SPARSE.matmul(matrix, right), a @ right, strict=True)
    left, right = holey((shape[0], 3), seed=3), holey((shape[1], 3), seed=4)
    assert_holds(SPARSE.sampled_matmul(left, right, matrix), np.where(a, left @ right.T, 0))


def test_overflow_does_not_warn() -> None:
    large = SPARSE.from_dense(np.array([1.5e308]))
    assert_holds(SPARSE.add(large, large), np.array([np.inf]))
    assert_holds(SPARSE.astype(large, "float32"), np.array([np.inf], "float32"))


@pytest.mark.parametrize("shape", [(), (0,), (4, 5)])
def test_embedding(shape: tuple[int, ...]) -> None:
    weight = holey((6, 3))
    weight[2] = 0
    indices = np.asarray(np.random.default_rng(0).integers(0, 6, shape), "int32")
    rows = SPARSE.embedding(SPARSE.from_dense(weight), indices)
    np.testing.assert_array_equal(rows, weight[indices], strict=True)


@pytest.mark.parametrize("bad", [-1, 6])
def test_embedding_checks_its_indices(bad: int) -> None:
    with pytest.raises(OutOfRangeError, match=f"index {bad} is out of range for size 6"):
        SPARSE.embedding(SPARSE.from_dense(holey((6, 3))), np.array([0, bad]))


@pytest.mark.parametrize(
    ("padding_idx", "scale", "expected"),
    [(None, False, [0, 4, 0, 2]), (3, False, [0, 4, 0, 0]), (None, True, [0, 2, 0, 2])],
)
def test_embedding_backward(padding_idx: int | None, scale: bool, expected: list[int]) -> None:
    gradient, indices = np.array([[[1.0, -1], [2, -2], [3, -3]]]), np.array([[1, 3, 1]])
    result = SPARSE.embedding_backward(gradient, indices, 4, padding_idx, scale)
    assert_holds(result, np.outer(expected, [1.0, -1]))


def test_a_gradient_never_pays_for_the_rows_of_its_table() -> None:
    rows, indices = 10**15, np.array([10**14, 3, 10**14])
    tracemalloc.start()
    try:
        gradient = SPARSE.embedding_backward(np.ones((3, 2)), indices, rows, None, False)
        total = SPARSE.astype(SPARSE.add(gradient, gradient), "float32")
        coordinates, values = SPARSE.entries(total)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert coordinates.tolist() == [[3, 3, 10**14, 10**14], [0, 1, 0, 1]]
    assert values.tolist() == [2, 2, 4, 4]
    assert peak < 10**7
