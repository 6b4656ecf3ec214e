"""The CPU's vector forms of functions, against the C library and SciPy in higher precision."""

import math

import numpy as np
import pytest
from scipy import special

from gradten._backend.cpu import BACKEND, numba_pointwise
from gradten._formulas.derivatives import primitive
from tests.backend.support import type_of

ENDS = [0.0, -0.0, 1.0, -1.0, 2.0, -2.0, 3.0, -3.0, 0.5, -0.5, math.inf, -math.inf, math.nan]
TRIGONOMETRY = ["sin", "cos", "tan", "sinh", "cosh"]
INVERSES = ["arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"]
both_dtypes = pytest.mark.parametrize("dtype", ["float32", "float64"])


def compiled(name, *arrays):
    types = [type_of(x) for x in arrays]
    return numba_pointwise.pointwise(primitive(name), types, types[0].dtype, types[0])(*arrays)


def sweep(dtype):
    """Every magnitude, the usual range, and the edges of domains and of overflow."""
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    sizes = 2 ** rng.uniform(info.minexp - info.nmant, info.maxexp - 0.01, 5000)
    gaps = 2 ** rng.uniform(-info.nmant, 0, 2000)
    top = math.log(info.max) + rng.uniform(-1, 1, 500)
    positive = np.concatenate([sizes, 1 - gaps, 1 + gaps, rng.uniform(0, 30, 9000), top])
    return np.concatenate([ENDS, positive, -positive]).astype(dtype)


def assert_within(actual, exact, ulps, scale=0):
    """`scale` is the size of terms that cancel, in whose last place the error is counted."""
    with np.errstate(all="ignore"):
        expected = exact.astype(actual.dtype)
        finite = np.isfinite(expected)
        np.testing.assert_array_equal(actual[~finite], expected[~finite])
        unit = np.spacing(np.maximum(abs(expected), scale).astype(actual.dtype))
        errors = np.where(finite, abs(actual - exact) / unit, 0)
    assert errors.max() <= ulps, errors.argmax()
    zeros = (exact == 0) & (scale == 0)
    np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))


@both_dtypes
@pytest.mark.parametrize("name", ["exp2", "log2", "log10", "log1p", *TRIGONOMETRY, *INVERSES])
def test_elementary_functions(name, dtype):
    x = sweep(dtype)
    with np.errstate(all="ignore"):
        assert_within(compiled(name, x), getattr(np, name)(x.astype(np.longdouble)), 4)


@both_dtypes
@pytest.mark.parametrize("name", ["power", "arctan2", "fmod", "remainder", "floor_divide"])
def test_functions_of_two_operands(name, dtype):
    rng, x = np.random.default_rng(1), sweep(dtype)
    pairs = [[each.ravel() for each in np.meshgrid(ENDS, ENDS)], [x, rng.permutation(x)]]
    pairs += [[x, rng.integers(-9, 9, x.size)], [x, rng.normal(size=x.size)]]
    # The second operand of these pairs divides the first, or nearly does.
    units = rng.uniform(0, 2, 4000).astype(dtype)
    pairs.append([units * rng.integers(-999, 999, units.size), units])
    a, b = np.concatenate(pairs, 1).astype(dtype)
    ulps, wide = (4, np.longdouble) if name in ("power", "arctan2") else (0, dtype)
    with np.errstate(all="ignore"):
        assert_within(compiled(name, a, b), getattr(np, name)(a.astype(wide), b.astype(wide)), ulps)


@both_dtypes
def test_results_that_are_whole_numbers_are_exact(dtype):
    bits = np.finfo(dtype).nmant
    pairs = [(a, b) for a in range(-200, 200) for b in range(bits) if abs(a) ** b < 2**bits]
    assert compiled("power", *np.array(pairs, dtype).T).tolist() == [a**b for a, b in pairs]
    whole = np.arange(2000, dtype=dtype)
    assert compiled("power", whole * whole, np.full_like(whole, 0.5)).tolist() == whole.tolist()
    exponents = np.arange(-120, 120, dtype=dtype)
    assert compiled("log2", compiled("exp2", exponents)).tolist() == exponents.tolist()
    tens = np.array([10.0**n for n in range(-20, 23)], dtype)
    assert compiled("log10", tens).tolist() == list(range(-20, 23))


@both_dtypes
@pytest.mark.parametrize("name", ["erfc", "erfinv", "gammaln", "digamma"])
def test_special_primitives(name, dtype):
    x = sweep(dtype)
    x = x[~((abs(x) > 0) & (abs(x) < 1e-305))]  # SciPy overflows there.
    wide, scale = x.astype("float64"), 0
    with np.errstate(all="ignore"):
        exact = getattr(special, name)(wide)
        if name == "erfc":
            exact = np.array([math.erfc(each) for each in wide])
        elif name == "erfinv":
            exact = np.copysign(exact, x)
        else:
            if name == "digamma":  # SciPy's own reflection loses digits just above a pole.
                turns = wide - np.rint(wide)
                left = special.digamma(1 - wide) - np.pi / np.tan(np.pi * turns)
                exact = np.where((x < 0) & (turns != 0), left, exact)
            exact[np.isneginf(x)] = math.inf if name == "gammaln" else math.nan
            # SciPy's own error near a root is absolute.
            scale = np.where(x < 0, 4 + np.log1p(abs(wide)), 0.5 if dtype == "float64" else 0)
    assert_within(compiled(name, x), exact, 10, scale)


def compiled_special(name, *arrays, order=0):
    return BACKEND.special(name, list(map(type_of, arrays)), type_of(arrays[0]), order)(*arrays)


@pytest.mark.parametrize("name", ["erfcx", "log_ndtr", "ndtri", "i0", "i0e", "i1", "i1e"])
def test_other_special_functions(name):
    x, single = sweep("float64"), sweep("float32")
    actual = compiled_special(name, x)
    np.testing.assert_allclose(actual, getattr(special, name)(x), rtol=3e-13, atol=1e-305)
    exact = getattr(special, name)(single.astype("float64"))
    assert_within(compiled_special(name, single), exact, 10, 1e-45)


@pytest.mark.parametrize("order", [1, 2, 5, 8, 9])
def test_polygamma(order):
    rng = np.random.default_rng(0)
    sizes = np.concatenate([10 ** rng.uniform(-20, 20, 9000), rng.uniform(0, 30, 9000)])
    x = np.concatenate([ENDS, sizes, -sizes[sizes < 100]])
    # SciPy's terms cancel between the poles of an odd function.
    scale = np.where(x < 0, 1e-14 * math.factorial(order) * 2**order, 0)
    expected, actual = special.polygamma(order, x), compiled_special("polygamma", x, order=order)
    assert np.isclose(actual, expected, 1e-13, scale, True).all()


@pytest.mark.parametrize("name", ["zeta", "gammainc", "gammaincc"])
def test_series_of_two_operands(name):
    rng = np.random.default_rng(0)
    near = rng.uniform(0, 150, 9000)
    pairs = [[each.ravel() for each in np.meshgrid(ENDS, ENDS)]]
    pairs += [[near, near + rng.normal(size=near.size) * near**0.5], rng.uniform(-1, 9, (2, 9000))]
    pairs += [10 ** rng.uniform(-12, 3, (2, 9000)), 10 ** rng.uniform(-44, 38, (2, 9000))]
    pairs += [[rng.integers(1, 9, 900), rng.uniform(-9, 9, 900)]]
    a, b = np.concatenate(pairs, 1).astype("float32")
    exact = getattr(special, name)(a.astype("float64"), b.astype("float64"))
    if name == "zeta":  # SciPy gives NaN for some huge exponents, where the first term is all.
        with np.errstate(all="ignore"):
            exact = np.where((a > 1e9) & (a < math.inf) & (b > 0), b.astype("float64") ** -a, exact)
    assert_within(compiled_special(name, a, b), exact, 10, 1e-45)
