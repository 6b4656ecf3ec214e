"""The formula primitives on each renderer, where one kernel holds many to spare compilations."""

import math

import numpy as np
import pytest
from scipy import special

from gradten._backend.cpu import BACKEND, numba_pointwise
from gradten._backend.protocol import ArrayType
from gradten._formulas import expr
from gradten._formulas.derivatives import differentiated
from gradten._formulas.formula import Formula, formula
from gradten.errors import ArgumentError
from tests.backend import nvrtc
from tests.emulator import fixtures
from tests.emulator.fixtures import INTEGERS, cast, check, place, type_of

gpu = fixtures.gpu

NUMERIC = [name for name, p in expr.PRIMITIVES.items() if p.gives == "n" and "b" not in p.takes]
OF_FLOATS = [name for name in NUMERIC if name not in expr.BITWISE]
OF_INTEGERS = ["floor_divide", "remainder", "fmod", *expr.BITWISE]
EDGES = [
    -np.inf,
    -30,
    -2.25,
    -1,
    -0.5,
    -0.0,
    0.0,
    1e-3,
    0.1,
    0.999,
    1,
    1.5,
    2.5,
    30,
    np.inf,
    np.nan,
]


def switch(names):
    """The formula that applies the primitive `names[k]` to `a`, or to `a` and `b`."""
    k, a, b = map(expr.Input, "kab")
    body = expr.Constant(0)
    for index, name in enumerate(names):
        value = expr.call(name, *[a, b][: len(expr.PRIMITIVES[name].takes)])
        body = expr.where(expr.equal(k, index), value, body)
    return Formula("switch", ("k", "a", "b"), body)


def reference(name, a, b):
    if name == "gammaln":
        a = np.where(np.isinf(a), np.inf, a)
    function = getattr(np, name, None) or getattr(special, name)
    with np.errstate(all="ignore"):
        return function(*[a, b][: function.nin])


def on_gpu(gpu, names, values, dtype):
    """Each primitive's name, result and expected result, on every pair of `values`."""
    a, b = np.meshgrid(cast(values, dtype), cast(values, dtype))
    kernel = gpu.pointwise(switch(names), [None, type_of(a), type_of(b)], dtype, type_of(a))
    for index, name in enumerate(names):
        yield name, kernel(index, place(gpu, a), place(gpu, b)), reference(name, a, b)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floats_on_cuda(gpu, dtype):
    for name, actual, expected in on_gpu(gpu, OF_FLOATS, EDGES, dtype):
        check(gpu, actual, expected, dtype)
        if name in OF_INTEGERS:
            zeros = expected == 0
            assert (np.signbit(gpu.to_host(actual)) == np.signbit(expected))[zeros].all(), name


@pytest.mark.parametrize("dtype", ["int64", "int8", "uint8"])
def test_integers_on_cuda(gpu, dtype):
    limits = np.iinfo(dtype)
    values = [limits.min, limits.max, -7, -2, -1, 0, 1, 2, 7]
    for _, actual, expected in on_gpu(gpu, OF_INTEGERS, values, dtype):
        check(gpu, actual, expected, dtype)


@nvrtc.needs_nvrtc
def test_nvrtc_accepts_every_primitive():
    sources = [nvrtc.pointwise(switch(OF_FLOATS), d, "strided") for d in ("float32", "float64")]
    sources += [nvrtc.pointwise(switch(OF_INTEGERS), d, "strided") for d in INTEGERS]
    nvrtc.assert_compiles(sources, nvrtc.HOPPER_PTX)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_vector_forms_are_within_three_ulps(dtype):
    names = ["sin", "cos", "log1p", "floor", "ceil", "rint", "trunc"]
    info = np.finfo(dtype)
    sizes = 2 ** np.linspace(info.minexp - info.nmant, info.maxexp - 0.01, 3000)
    # Multiples of pi / 2 are where the reduction of an angle cancels most.
    turns = np.concatenate([np.arange(20_000), np.arange(660_000, 670_000)]) * (math.pi / 2)
    spread = np.random.default_rng(0).uniform(-1, 1, 20_000)
    x = cast(np.concatenate([EDGES, sizes, -sizes, turns, spread, 2.0**21 * spread]), dtype)
    kernel = numba_pointwise.pointwise(switch(names), [None, type_of(x), None], dtype, type_of(x))
    for index, name in enumerate(names):
        actual, expected = kernel(index, x, 0), cast(reference(name, cast(x, "float64"), 0), dtype)
        finite = np.isfinite(expected)
        np.testing.assert_array_equal(actual[~finite], expected[~finite], name)
        np.testing.assert_array_equal(np.signbit(actual[finite]), np.signbit(expected[finite]))
        np.testing.assert_array_max_ulp(actual[finite], expected[finite], 3)


@pytest.mark.parametrize("name", [name for name in OF_FLOATS if name != "digamma"])
def test_slopes_match_differences(name):
    a = np.linspace(1.1, 2.4, 7) if name == "arccosh" else np.linspace(0.11, 0.87, 7)
    b, step = np.linspace(0.53, 0.07, 7), 1e-6
    inputs = ("a", "b")[: len(expr.PRIMITIVES[name].takes)]
    forward = differentiated(name, inputs, expr.call(name, *map(expr.Input, inputs)))
    known = {"a": a, "b": b, "g": np.full(7, 3.0), "y": reference(name, a, b)}
    for key, (da, db) in zip(inputs, [(step, 0), (0, step)], strict=False):
        derivative = forward.derivatives[key]
        types = [type_of(a)] * len(derivative.inputs)
        kernel = BACKEND.pointwise(derivative, types, "float64", type_of(a))
        slope = (reference(name, a + da, b + db) - reference(name, a - da, b - db)) / (2 * step)
        actual = kernel(*(known[each] for each in derivative.inputs))
        np.testing.assert_allclose(actual, 3 * slope, 1e-6, 1e-8)


def test_the_two_zeros_are_different_constants():
    both = formula("zeros", lambda x: x / 0.0 - x / -0.0)
    one = ArrayType((1,), "float32")
    assert BACKEND.pointwise(both, [one], "float32", one)(np.ones(1, "float32"))[0] == math.inf


def test_a_zero_divisor_leaves_out_alone():
    x, out = np.array([1, 0]), np.array([5, 5])
    each = formula("quotient", lambda a, b: expr.call("floor_divide", a, b))
    with pytest.raises(ArgumentError, match="divided by zero"):
        BACKEND.pointwise(each, [type_of(x)] * 2, "int64", type_of(x))(x, x, out=out)
    assert out.tolist() == [5, 5]
