"""Each row of the operation table against PyTorch."""

import warnings

import numpy as np
import pytest
import torch

import gradten as gt
from gradten._backend.common import numpy_dtype
from tests.ops.complex_rows import complex_arrays, is_refused, takes_any_float
from tests.ops.running import Outcome, assert_same, compiled, direction, evaluate, rows, run


def _host(x):
    if not isinstance(x, torch.Tensor):
        return x
    x = x.detach().to_dense()
    if x.dtype is torch.bfloat16:
        return x.float().numpy().astype(numpy_dtype("bfloat16"))
    return x.numpy(force=True)


def run_torch(case, dtype, arrays=None):
    operands = {}
    for name, values in (arrays or case.arrays()).items():
        operand = case.operands[name]
        x = torch.tensor(values).to(getattr(torch, operand.dtype or dtype))
        operands[name] = (x.to_sparse() if operand.sparse else x).requires_grad_(operand.grad)
    # oneDNN's results at infinity depend on the processor, and PyTorch's own do not.
    with warnings.catch_warnings(action="ignore"), torch.backends.mkldnn.flags(enabled=False):
        results = evaluate(case.reference, operands, torch=torch, F=torch.nn.functional, np=np)
        for index, y in enumerate(results):
            if isinstance(y, torch.Tensor) and y.requires_grad:
                seed = torch.tensor(direction(index, tuple(y.shape), y.is_complex()), dtype=y.dtype)
                y.to_dense().backward(seed, retain_graph=True)
    gradients = {name: _host(x.grad) for name, x in operands.items() if x.grad is not None}
    return Outcome([_host(y) for y in results], gradients)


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
