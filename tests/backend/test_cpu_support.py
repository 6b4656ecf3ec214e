"""What the CPU back end's tests share, and a check that its switch selects each path."""

import math
from typing import Any

import numpy as np
import pytest

from gradten._backend.common import numpy_dtype
from gradten._backend.cpu import BACKEND, cpu_backend
from gradten._backend.protocol import ArrayType

FLOATS = ["float32", "float64", "float16", "bfloat16"]
EPSILON = {"float32": 2.0**-23, "float64": 2.0**-52, "float16": 2.0**-10, "bfloat16": 2.0**-7}
LAYOUTS = ["contiguous", "transposed", "reversed", "stepped", "read-only", "unaligned"]


@pytest.fixture(params=["numpy", "numba"], autouse=True)
def path(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> str:
    """Every test of a module that imports this runs once on each path."""
    monkeypatch.setattr(cpu_backend, "COMPILE_FROM", 0 if request.param == "numba" else math.inf)
    return str(request.param)


def type_of(array: Any) -> ArrayType:
    return ArrayType(array.shape, array.dtype.name)


def normal(shape: tuple[int, ...], dtype: str = "float32", seed: int = 0) -> Any:
    return np.asarray(np.random.default_rng(seed).standard_normal(shape), numpy_dtype(dtype))


def laid_out(array: Any, layout: str) -> Any:
    """An equal array with other strides or flags."""
    if layout == "transposed":
        return array.T.copy().T
    if layout == "reversed" and array.ndim:
        return np.flip(np.flip(array).copy())
    if layout == "stepped":
        return np.stack([array, array], -1)[..., 0]
    if layout == "unaligned":
        return np.ndarray(array.shape, array.dtype, bytearray(b"\0" + array.tobytes()), 1)
    array = array.copy()
    array.flags.writeable = layout != "read-only"
    return array


def assert_close(
    actual: Any, expected: Any, dtype: str, units: float = 8, scale: float = 1
) -> None:
    """Equal within `units` of rounding, relative to each value or to `scale`."""
    assert type(actual) is np.ndarray
    assert type_of(actual) == (np.shape(expected), dtype)
    tolerance = EPSILON[dtype] * (units if actual.itemsize > 2 else 1)
    np.testing.assert_allclose(actual.astype("float64"), expected, tolerance, tolerance * scale)


def test_the_switch_selects_the_path(path: str) -> None:
    for shape in (2, 3, 4), (64, 64, 64):
        kernel = BACKEND.softmax_backward(ArrayType(shape, "float32"), 0, False)
        assert kernel.__module__.endswith("numba_axis") == (path == "numba")
