"""Creating arrays, and reusing the memory of large results."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest

from gradten._backend.cpu import BACKEND, buffers
from gradten._backend.protocol import ArrayType

SHAPE, DTYPE = (256, 256), np.dtype("float32")


@pytest.fixture(autouse=True)
def empty_pool() -> Iterator[None]:
    buffers.release()
    yield
    buffers.release()


def test_a_dropped_result_is_reused() -> None:
    address = buffers.empty(SHAPE, DTYPE).ctypes.data
    held = buffers.held_bytes()
    assert buffers.empty((255, 256), DTYPE).ctypes.data == address
    assert buffers.held_bytes() == held


@pytest.mark.parametrize(
    "derive",
    [
        lambda a: a,
        lambda a: a[3:].T[::2],
        lambda a: np.broadcast_to(a[0], (2, 256)),
        lambda a: np.lib.stride_tricks.as_strided(a, (4,), (4,)),
        memoryview,
        np.from_dlpack,
    ],
)
def test_memory_is_not_reused_while_any_view_lives(derive: Callable[[Any], Any]) -> None:
    view = derive(buffers.empty(SHAPE, DTYPE))
    assert not np.shares_memory(buffers.empty(SHAPE, DTYPE), np.asarray(view))


def test_the_pool_is_bounded_and_dropped_blocks_stay_valid(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(buffers, "MAX_BYTES", 1 << 20)
    arrays = []
    for number in range(12):
        arrays.append(buffers.empty(SHAPE, DTYPE))
        arrays[-1].fill(number)
        assert buffers.held_bytes() <= 1 << 20
    assert all((array == number).all() for number, array in enumerate(arrays))


def test_ever_new_sizes_keep_at_most_twice_what_was_in_use() -> None:
    for mebibytes in range(1, 41):
        buffers.empty((mebibytes << 18,), DTYPE)
    assert 40 << 20 <= buffers.held_bytes() <= 81 << 20


def test_a_smaller_array_takes_a_free_block() -> None:
    address = buffers.empty((1024, 256), DTYPE).ctypes.data
    assert buffers.empty(SHAPE, DTYPE).ctypes.data == address


def test_kept_results_do_not_tie_up_larger_blocks() -> None:
    kept = []
    for _ in range(20):
        buffers.empty((1024, 256), DTYPE)
        kept.append(buffers.empty(SHAPE, DTYPE))
    assert buffers.held_bytes() < 1.5 * sum(array.nbytes for array in kept)


def test_arrays_of_changing_sizes_share_their_blocks() -> None:
    rng = np.random.default_rng(0)
    for _ in range(40):
        step = [buffers.empty((rows, 256), DTYPE) for rows in rng.integers(256, 512, 6).tolist()]
        step.clear()
    assert buffers.held_bytes() < 14 * 512 * 1024


def test_threads_never_share_a_block() -> None:
    def use(number: int) -> bool:
        array = buffers.empty(SHAPE, DTYPE)
        array.fill(number)
        return bool((array == number).all())

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(use, range(1000)))


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
def test_samples(dtype: str) -> None:
    rng, many = np.random.default_rng(0), ArrayType((50_000,), dtype)
    uniform = BACKEND.uniform(many, rng).astype("float64")
    assert uniform.min() >= 0
    assert uniform.max() < 1
    assert uniform.mean() == pytest.approx(0.5, abs=0.01)
    assert BACKEND.normal(many, rng).astype("float64").std() == pytest.approx(1, abs=0.02)
    for sample in BACKEND.uniform, BACKEND.normal:
        one = sample(ArrayType((), dtype), rng)
        assert (type(one), one.dtype.name) == (np.ndarray, dtype)


def test_integers_cover_their_range() -> None:
    samples = BACKEND.integers(ArrayType((500,), "int8"), np.random.default_rng(0), -2, 3)
    assert (samples.dtype, set(samples.tolist())) == ("int8", {-2, -1, 0, 1, 2})


def test_conversions_copy_and_never_warn() -> None:
    x = np.array([1e300, np.nan])
    assert BACKEND.astype(x, "float16")[0] == np.inf
    assert BACKEND.astype(x, "int32").dtype == "int32"
    assert not np.shares_memory(BACKEND.astype(x, "float64"), x)
    assert BACKEND.full(ArrayType((), "float16"), 1e9) == np.inf


@pytest.mark.parametrize("shape", [(2**58,), (2**40, 2**40), (2**70,)])
def test_an_impossible_allocation_is_a_memory_error(shape: tuple[int, ...]) -> None:
    with pytest.raises(MemoryError):
        BACKEND.full(ArrayType(shape, "float32"), 0)
    with pytest.raises(MemoryError):
        BACKEND.normal(ArrayType(shape, "float32"), np.random.default_rng(0))
