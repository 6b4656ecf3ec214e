"""Running a row of the table, and comparing what two runs gave."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pytest

import gradten as gt
from gradten._backend import cuda
from gradten._backend.common import numpy_dtype
from gradten._backend.cpu import cpu_backend
from gradten._core.dispatch import clear_plans, handle, wrap
from gradten._core.storage import _METAS
from tests.emulator.fixtures import emulated
from tests.ops.table import INF, NAN, all_cases

TOLERANCES = {"float64": 1e-11, "float32": 1e-5, "float16": 4e-3, "bfloat16": 3e-2}
TOLERANCES |= {"complex128": TOLERANCES["float64"], "complex64": TOLERANCES["float32"]}


def _first_rows():
    """For the slow tests: the first row of each file that uses an operation, dense or sparse."""
    chosen, seen = set(), set()
    for case in all_cases():
        uses = {(case.path, name) for name in case.mentions}
        # These options each select a kernel of their own.
        uses |= {(case.path, word) for word in ("alpha=", "rounding_mode=") if word in case.call}
        uses |= {(name, "sparse") for name in case.mentions if case.is_sparse}
        if uses - seen or os.environ.get("GRADTEN_TEST_ALL"):
            chosen.add(case)
        seen |= uses
    return chosen


FIRST_ROWS = _first_rows()


def rows(condition=lambda case: True):
    """Run a test on each row that meets the condition."""
    return pytest.mark.parametrize("case", list(filter(condition, all_cases())), ids=repr)


@contextmanager
def compiled():
    """Make the CPU use its Numba kernels, however small the operands are."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu_backend, "COMPILE_FROM", 1)
        clear_plans()
        try:
            yield
        finally:
            clear_plans()


@contextmanager
def a_gpu():
    """The last GPU, real or else emulated. With two, a test thus runs off the current one."""
    if cuda.device_count():
        yield f"cuda:{cuda.device_count() - 1}"
        return
    try:
        with emulated():
            yield f"cuda:{cuda.device_count() - 1}"
    finally:
        # These caches would keep the emulated back ends.
        clear_plans()
        for key in [key for key, meta in _METAS.items() if meta.device != "cpu"]:
            _METAS.pop(key, None)


def tensor(operand, values, dtype, device="cpu", strided=False):
    """A `strided` tensor lies in memory transposed, and with a gap after each element."""
    name = operand.dtype or dtype
    with np.errstate(over="ignore"):
        values = np.asarray(values).astype(numpy_dtype(name))
    x = gt.tensor(values, names=operand.names, dtype=getattr(gt, name), device=device)
    if operand.sparse:
        x = x.to_sparse()
    elif strided and values.ndim:
        backend = x._meta.backend
        spaced = backend.from_host(np.repeat(values.T, 2, -1))[..., ::2]
        x = wrap(x._meta, backend.permute(spaced, tuple(reversed(range(values.ndim)))))
    if not operand.grad:
        return x
    leaf = gt.parameter(x)
    leaf._value.is_parameter = False
    return handle(leaf._meta, leaf._value)


def tensors(case, dtype="float32", device="cpu", strided=False, arrays=None):
    return {
        name: tensor(case.operands[name], values, dtype, device, strided)
        for name, values in (arrays or case.arrays()).items()
    }


def evaluate(source, operands, **modules):
    """The results of an expression, as a flat list."""
    return flat(eval(source, {"nan": NAN, "inf": INF, **(modules or {"gt": gt}), **operands}))


def flat(result):
    if isinstance(result, tuple | list | Iterator):
        return [leaf for item in result for leaf in flat(item)]
    return [result]


def direction(index, shape, is_complex=False):
    """The gradient that result `index` starts from. Every float dtype holds it exactly."""
    if is_complex:
        return np.asarray(direction(index, shape) + 1j * direction(index + 100, shape))
    rng = np.random.default_rng(index)
    return np.asarray(rng.integers(4, 13, shape) / 8 * rng.choice([-1, 1], shape))


@dataclass
class Outcome:
    """What a run gave: arrays or Python values, and gradients by the operand's name."""

    results: list
    gradients: dict


def host(x):
    return x.to_dense().to("cpu").numpy() if isinstance(x, gt.Tensor) else x


def run(case, dtype, device="cpu", strided=False, arrays=None):
    """Run a row forward and backward, and check that this changed no operand."""
    operands = tensors(case, dtype, device, strided, arrays)
    before = {name: host(x).tobytes() for name, x in operands.items()}
    results = evaluate(case.call, operands)
    for index, y in enumerate(results):
        if isinstance(y, gt.Tensor):
            data = y.to_dense()._value.data
            assert (data.shape, data.dtype.name) == (y.shape, y.dtype.__name__)
            if y.requires_grad:
                seed = gt.tensor(
                    direction(index, y.shape, y.is_complex()), dtype=y.dtype, device=y.device
                )
                y.to_dense().backward(seed, retain_graph=True)
    gradients = {}
    for name, x in operands.items():
        assert host(x).tobytes() == before[name], f"the call changed {name}"
        if x.requires_grad and x.grad is not None:
            gradients[name] = gradient = host(x.grad)
            assert (gradient.shape, gradient.dtype.name) == (x.shape, x.dtype.__name__)
    return Outcome([host(y) for y in results], gradients)


def assert_same(case, actual, expected, dtype, same_dtypes=True):
    """Two outcomes agree to the precision of `dtype`, or of a coarser result."""
    assert len(actual.results) == len(expected.results)
    pairs = [
        (f"result {index}", a, b)
        for index, (a, b) in enumerate(zip(actual.results, expected.results, strict=True))
    ]
    for name in sorted(actual.gradients.keys() | expected.gradients.keys()):
        a, b = actual.gradients.get(name), expected.gradients.get(name)
        assert a is not None or not b.any(), f"{name} got no gradient"
        assert b is not None or not a.any(), f"{name} should get no gradient"
        if a is not None and b is not None:
            pairs.append((f"gradient of {name}", a, b))
    coarsest = max(TOLERANCES.get(np.asarray(a).dtype.name, 0) for a in [0, *actual.results])
    tolerance = max(TOLERANCES[dtype], coarsest) * case.slack
    for label, a, b in pairs:
        a, b = np.asarray(a), np.asarray(b)
        label = f"{label} of {case.call} in {dtype}"
        assert a.shape == b.shape, label
        assert not same_dtypes or a.dtype == b.dtype, label
        if case.random:
            continue
        if a.dtype.name in TOLERANCES:
            wide = np.complex128 if a.dtype.kind == "c" else np.float64
            a, b = a.astype(wide), b.astype(wide)
            # Rounding errors follow the typical term, not a sum in which the terms cancel.
            scale = np.median(np.abs(b[np.isfinite(b)])) if np.isfinite(b).any() else 0
            np.testing.assert_allclose(a, b, tolerance, tolerance * max(scale, 1), err_msg=label)
        else:
            np.testing.assert_array_equal(a, b, err_msg=label)
