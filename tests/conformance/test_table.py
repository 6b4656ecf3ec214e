"""Each row of the operation table against PyTorch."""

import pytest

import gradten as gt
from tests.conformance.in_torch import run_torch
from tests.ops.complex_rows import complex_arrays, is_refused, takes_any_float
from tests.ops.running import assert_same, compiled, rows, run


def _compare(case, device="cpu"):
    for dtype in ("float32", "float64"):
        expected = run_torch(case, dtype)
        for strided in (False, True):
            assert_same(case, run(case, dtype, device, strided), expected, dtype)


@rows(lambda case: case.reference)
def test_numpy_path(case):
    _compare(case)


@rows(lambda case: case.reference)
def test_numba_path(case):
    with compiled():
        _compare(case)


@rows(lambda case: case.reference and takes_any_float(case))
def test_complex_operands(case):
    if is_refused(case):
        return
    arrays = complex_arrays(case)
    try:
        expected = run_torch(case, "complex128", arrays)
    except (RuntimeError, NotImplementedError) as error:
        pytest.skip(f"PyTorch does not take complex operands: {error}")
    actual = run(case, "complex128", arrays=arrays)
    # PyTorch gives NaN for the gradient of `0 ** z`, where the slope is 0.
    for name in ("x",) if case.call == "0 ** x" else ():
        del actual.gradients[name], expected.gradients[name]
    assert_same(case, actual, expected, "complex128")


@rows(lambda case: case.reference and case.operands and gt.cuda.is_available())
def test_cuda(case):
    _compare(case, "cuda")
