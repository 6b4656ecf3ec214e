"""The rows of the operation table, with complex operands in place of their floats."""

import zlib

import numpy as np

import gradten as gt
from tests.ops.running import evaluate, tensors


def takes_any_float(case):
    return any(x.dtype is None for x in case.operands.values())


def complex_arrays(case):
    """The row's values, with imaginary parts. What is not finite has no agreed complex meaning."""
    rng = np.random.default_rng(zlib.crc32(case.call.encode()))
    arrays = case.arrays()
    for name, values in arrays.items():
        if case.operands[name].dtype is None:
            real = np.where(np.abs(values) < 1e3, values, 1.5)
            imag = rng.uniform(0.2, 1, real.shape) * rng.choice([-1, 1], real.shape)
            arrays[name] = np.asarray((real + 1j * imag).astype(np.complex64), np.complex128)
    return arrays


def is_refused(case):
    """Whether a rule refuses the row. No kernel runs in a dry run, so none can be the cause."""
    try:
        with gt.dry_run():
            evaluate(case.call, tensors(case, "complex128", arrays=complex_arrays(case)))
    except gt.DryRunError:
        pass  # The call reads values, after its rule has passed.
    except gt.DTypeError:
        return True
    return False
