"""Each row of the operation table against itself: by differences, and on every other path.

Compiling a kernel takes far longer than running it. So Numba and the emulated GPU run only the
first row of each operation, unless `GRADTEN_TEST_ALL=1`. `make conformance` runs every row on
Numba, and a real GPU runs every row.
"""

import os
from dataclasses import replace

import numpy as np
import pytest

import gradten as gt
from gradten._backend import cuda
from gradten._backend.common import numpy_dtype
from tests.ops.running import FIRST_ROWS, assert_same, compiled, evaluate, rows, run, tensors


def _is_differentiable(case):
    varied = [x for x in case.operands.values() if x.grad]
    in_float64 = all(x.dtype in (None, "float64") for x in varied)
    return case.smooth and not case.random and varied and in_float64


def _is_small(case):
    """Differences take two runs for each element. `make conformance` has the larger rows."""
    elements = sum(np.prod(x.shape) for x in case.operands.values())
    return elements <= 40 or os.environ.get("GRADTEN_TEST_ALL")


def _takes_half(case):
    open_dtype = any(x.dtype is None for x in case.operands.values())
    return case.half and open_dtype and not case.is_sparse


def _check_each_result(case, check):
    operands = tensors(case, "float64")
    for index, y in enumerate(evaluate(case.call, operands)):
        if isinstance(y, gt.Tensor) and y.requires_grad and y.dtype.to_real() is gt.float64:
            # A NaN, such as the mean of nothing, has gradients, but those have none.
            if check is gt.testing.gradgradcheck and y.to_dense().isnan().any():
                continue

            def result(*values, index=index):
                return evaluate(case.call, dict(zip(operands, values, strict=True)))[index]

            assert check(result, list(operands.values()), atol=1e-5 * case.slack)


@rows(_is_differentiable)
def test_gradients_match_differences(case):
    _check_each_result(case, gt.testing.gradcheck)


@rows(lambda case: case in FIRST_ROWS and _is_differentiable(case) and _is_small(case))
def test_second_derivatives_match_differences(case):
    _check_each_result(case, gt.testing.gradgradcheck)


@rows()
def test_strided_operands_match_contiguous(case):
    assert_same(case, run(case, "float32", strided=True), run(case, "float32"), "float32")


@rows(lambda case: case in FIRST_ROWS)
def test_numba_matches_numpy(case):
    expected = run(case, "float32")
    with compiled():
        assert_same(case, run(case, "float32"), expected, "float32")


@rows(_takes_half)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_floats_match_float32(case, dtype):
    def rounded(array):
        with np.errstate(over="ignore"):
            return array.astype(numpy_dtype(dtype)).astype(np.float32)

    arrays = {
        name: values if case.operands[name].dtype else rounded(values)
        for name, values in case.arrays().items()
    }
    expected = run(case, "float32", arrays=arrays)
    # What overflows 16 bits is expected to.
    expected = replace(
        expected,
        results=[rounded(y) if _is_float32(y) else y for y in expected.results],
        gradients={name: rounded(g) for name, g in expected.gradients.items()},
    )
    assert_same(case, run(case, dtype, arrays=arrays), expected, dtype, same_dtypes=False)


def _is_float32(value):
    return isinstance(value, np.ndarray) and value.dtype == np.float32


@rows(lambda case: case.operands and (case in FIRST_ROWS or cuda.device_count()))
def test_cuda_matches_cpu(case, device):
    assert_same(case, run(case, "float32", device), run(case, "float32"), "float32")
