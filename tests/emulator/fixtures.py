"""What the CUDA tests share: a real GPU if there is one, and else an emulated one."""

import os
import pkgutil
import sys
from contextlib import contextmanager
from importlib import import_module

import numpy as np
import pytest

from gradten import _formulas
from gradten._backend import cuda
from gradten._backend.common import numpy_dtype
from gradten._backend.protocol import ArrayType
from gradten._formulas.formula import Formula
from tests import emulator
from tests.emulator import fake_cupy

FLOATS = ["float32", "float64", "float16", "bfloat16"]
INTEGERS = ["int64", "int32", "int16", "int8", "uint8"]
DTYPES = [*FLOATS, *INTEGERS, "bool"]

_TOLERANCES = {"float64": 1e-12, "float32": 4e-6, "float16": 1e-3, "bfloat16": 8e-3}


@contextmanager
def emulated():
    """The emulator, for a while: the tests that follow see the machine as it is."""
    if not emulator.available():
        if os.environ.get("CI") == "true" and sys.platform == "linux":
            pytest.fail("CI must have g++, to run the CUDA kernels on the emulator")
        pytest.skip("the emulator needs Linux and g++")
    with pytest.MonkeyPatch.context() as patch:
        for name, module in fake_cupy.modules().items():
            patch.setitem(sys.modules, name, module)
        patch.setattr(cuda, "_backends", {})
        yield


@pytest.fixture(scope="module")
def gpu():
    """The last device's back end. With two devices, each test thus runs off the current one."""
    if cuda.device_count():
        yield cuda.backend(cuda.device_count() - 1)
    else:
        with emulated():
            yield cuda.backend(cuda.device_count() - 1)


def all_formulas():
    """Each formula of `gradten._formulas` and each derivative, by a name that tells where it is."""
    found = {}

    def add(label, formula):
        if all(formula is not known for known in found.values()):
            found[label] = formula
            for name, derivative in formula.derivatives.items():
                add(f"{label}.{name}", derivative)

    for module in pkgutil.walk_packages(_formulas.__path__, f"{_formulas.__name__}."):
        for name, value in vars(import_module(module.name)).items():
            if isinstance(value, Formula):
                add(f"{module.name.rpartition('.')[2]}.{name}", value)
    return found


def type_of(array):
    return ArrayType(array.shape, array.dtype.name)


def cast(values, dtype):
    with np.errstate(all="ignore"):
        return np.asarray(values).astype(numpy_dtype(dtype))


def sample(shape, dtype, seed=0):
    """Normal floats, or small integers."""
    rng = np.random.default_rng(seed)
    if dtype in FLOATS:
        return cast(rng.standard_normal(shape), dtype)
    return cast(
        rng.integers(0, 2, shape) if dtype == "bool" else rng.integers(-9, 10, shape), dtype
    )


LAYOUTS = ["contiguous", "misaligned", "transposed", "stepped", "reversed"]


def place(gpu, host, layout="contiguous"):
    """A device array that equals `host`, and lies in memory as `layout` says."""
    if layout == "misaligned":
        padded = np.concatenate([np.zeros(1, host.dtype), host.reshape(-1)])
        return gpu.reshape(gpu.from_host(padded)[1:], host.shape)
    if layout == "contiguous" or host.ndim == 0:
        return gpu.from_host(host)
    if layout == "transposed":
        return gpu.permute(gpu.from_host(host.T), tuple(reversed(range(host.ndim))))
    if layout == "stepped":
        return gpu.from_host(np.repeat(host, 2, -1))[..., ::2]
    assert layout == "reversed"
    return gpu.from_host(np.flip(host))[(slice(None, None, -1),) * host.ndim]


def check(gpu, array, expected, dtype, scale=1.0):
    """The array has the expected type and values. Errors are small against them, or `scale`."""
    actual = gpu.to_host(array)
    assert type_of(actual) == ArrayType(np.shape(expected), dtype)
    if dtype in FLOATS:
        tolerance = _TOLERANCES[dtype]
        wanted = cast(cast(expected, dtype), "float64")
        np.testing.assert_allclose(cast(actual, "float64"), wanted, tolerance, tolerance * scale)
    else:
        np.testing.assert_array_equal(actual, expected)
