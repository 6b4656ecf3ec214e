"""The indexing kernels, against NumPy."""

import itertools

import numpy as np
import pytest

from gradten._backend.cuda.slicing import move_source
from gradten.errors import ArgumentError, OutOfRangeError
from tests.backend import nvrtc
from tests.emulator import fixtures
from tests.emulator.fixtures import DTYPES, check, place, sample, type_of

gpu = fixtures.gpu

ROWS, COLUMNS = np.array([[2], [0]]), np.array([3, 0, 3], np.int32)


@nvrtc.needs_nvrtc
def test_the_kernels_compile():
    sources = [
        move_source(move, dtype, indices, len(indices))
        for move, dtype in itertools.product(["take", "put", "add"], DTYPES)
        for indices in (
            [("int64",), ("int32", "int64", "int64")] if dtype == "float32" else [("int64",)]
        )
    ]
    nvrtc.assert_compiles(sources, nvrtc.HOPPER_PTX)


@pytest.mark.parametrize(("dtype", "layout"), [("bfloat16", "reversed"), ("int8", "transposed")])
def test_take_and_add_through_two_indices(gpu, dtype, layout):
    x, source = sample((2, 3, 4, 5), dtype), sample((2, 2, 3, 5), dtype, seed=1)
    indices = [place(gpu, index, layout) for index in (ROWS, COLUMNS)]
    types = type_of(x), [type_of(ROWS), type_of(COLUMNS)], 1
    taken = gpu.slicing.take(*types)(place(gpu, x, layout), *indices)
    check(gpu, taken, x[:, ROWS, COLUMNS], dtype)

    expected = x.astype(np.float64)
    np.add.at(expected, (slice(None), ROWS, COLUMNS), source.astype(np.float64))
    added = gpu.slicing.put(*types, True)(place(gpu, x), place(gpu, source, layout), *indices)
    check(gpu, added, expected, dtype)


@pytest.mark.parametrize("bad", [-1, 3, 2**40])
def test_a_bad_index_is_reported_and_not_followed(gpu, bad):
    x, index = sample((3,), "float32"), np.array([0, bad])
    types, arrays = (type_of(x), [type_of(index)], 0), [place(gpu, a) for a in (x, x[:2], index)]
    for result in (
        lambda: gpu.slicing.take(*types)(arrays[0], arrays[2]),
        lambda: gpu.slicing.put(*types, False)(*arrays),
    ):
        with pytest.raises(OutOfRangeError, match=f"index {bad} is out of range for size 3"):
            gpu.to_host(result())


def test_run_indices(gpu):
    check(gpu, gpu.slicing.run_indices(place(gpu, np.array([0, 2, 0, 1]))), [1, 1, 3], "int64")
    check(gpu, gpu.slicing.run_indices(place(gpu, np.array([0]))), [], "int64")
    with pytest.raises(ArgumentError, match="negative"):
        gpu.slicing.run_indices(place(gpu, np.array([2, -1])))
