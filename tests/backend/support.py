"""What the back ends' tests share."""

import math
from typing import Any

import numpy as np
import pytest

from gradten._backend.common import numpy_dtype
from gradten._backend.cpu import cpu_backend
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


def attention_and_gradients(q, k, v, bias, g):
    sharing = q.shape[1] // k.shape[1]
    keys, values, scale = k.repeat(sharing, 1), v.repeat(sharing, 1), q.shape[-1] ** -0.5
    weights = np.exp(q @ keys.mT * scale + bias)
    weights /= np.maximum(weights.sum(-1, keepdims=True), 1e-300)
    pulls = g @ values.mT
    slopes = weights * (pulls - (weights * pulls).sum(-1, keepdims=True)) * scale

    def shared(x):
        return x.reshape(*k.shape[:2], sharing, *x.shape[2:]).sum(2)

    return weights @ values, slopes @ keys, shared(slopes.mT @ q), shared(weights.mT @ g)
