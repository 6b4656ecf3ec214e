"""Every operation against PyTorch, on tensors large enough for the vector loops and the threads."""

from dataclasses import replace

import numpy as np
import pytest

import gradten as gt
from tests.conformance import enlarging
from tests.conformance.in_torch import run_torch
from tests.ops.running import assert_same, run

# Enough for three threads, and the sizes that follow from it leave each vector loop a tail.
ELEMENTS = 317**2

# Long sums that cancel, close eigenvalues and positions in a large image magnify the rounding of
# float32. PyTorch's own errors on these calls are as large, so they get a factor on the tolerance.
SLACK = {"sum:all": 10, "dot": 10, "vdot": 10, "grid_sample": 30, "linalg.cond": 5}
SLACK |= {"linalg.lstsq": 5, "linalg.eigvalsh": 10, "linalg.svdvals": 20}


def _row(name):
    """The enlarged row, in a form that takes either float dtype."""
    case = enlarging.enlarged(name, ELEMENTS)
    case.call = case.call.replace("window=gt.ones", "window=x.new_ones")
    case.reference = case.reference.replace("window=torch.ones", "window=x.new_ones")
    if name == "linalg.eig":
        # The phases of the eigenvectors are arbitrary, so an arbitrary loss has no gradient.
        case.operands = {key: replace(x, grad=False) for key, x in case.operands.items()}
    return case


def _bits(outcome):
    return [np.asarray(x).tobytes() for x in [*outcome.results, *outcome.gradients.values()]]


def _run(case, arrays, dtype, threads, strided=False):
    before = gt.get_num_threads()
    gt.set_num_threads(threads)
    gt.manual_seed(0)
    try:
        return run(case, dtype, strided=strided, arrays=arrays)
    finally:
        gt.set_num_threads(before)


@pytest.mark.parametrize("name", enlarging.names())
def test_values_and_gradients_on_any_number_of_threads(name):
    case = _row(name)
    arrays = {
        key: x.astype(np.float32).astype(x.dtype) if x.dtype == np.float64 else x
        for key, x in case.arrays().items()
    }
    # PyTorch's own float32 has rounding errors too, so float64 is the reference for both.
    expected = run_torch(case, "float64", arrays)
    assert_same(case, _run(case, arrays, "float64", 3), expected, "float64")
    case.slack *= SLACK.get(name, 1)
    shared = _run(case, arrays, "float32", 3)
    assert _bits(_run(case, arrays, "float32", 1)) == _bits(shared)
    for actual in shared, _run(case, arrays, "float32", 2, strided=True):
        assert_same(case, actual, expected, "float32", same_dtypes=False)
