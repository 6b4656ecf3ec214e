"""Pointwise kernels on both paths, against float64 references from `math` and SciPy."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from scipy import special

from gradten._backend.common import compute_dtype
from gradten._backend.cpu import BACKEND, numba_pointwise
from gradten._backend.protocol import ArrayType
from gradten._formulas.expr import BITWISE, PRIMITIVES, Input, call, where
from gradten._formulas.formula import Formula
from gradten._formulas.pointwise import activations, arithmetic, comparison
from gradten._formulas.pointwise import where as where_formulas
from tests.backend.support import FLOATS, LAYOUTS, assert_close, laid_out, normal, type_of
from tests.backend.support import path as path

SPECIAL = [0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan]


def evaluate(formula: Formula, *operands: Any, dtype: str = "", out: Any = None) -> Any:
    """The last array gives the dtype to compute in."""
    types = [type_of(a) if isinstance(a, np.ndarray) else None for a in operands]
    arrays = [t for t in types if t]
    result = ArrayType(np.broadcast_shapes(*(t.shape for t in arrays)), dtype or arrays[-1].dtype)
    kernel = BACKEND.pointwise(formula, types, compute_dtype(arrays[-1].dtype), result)
    return kernel(*operands, out=out)


def primitive(name: str) -> Formula:
    inputs = tuple("abc"[: len(PRIMITIVES[name].takes)])
    return Formula(name, inputs, call(name, *map(Input, inputs)))


def sweep(dtype: str) -> Any:
    """Every magnitude of the dtype, and the places where `exp` overflows and underflows."""
    info = np.finfo(dtype)
    exponents = np.linspace(info.minexp - info.nmant, info.maxexp - 0.01, 5000)
    edges = [math.log(info.max), math.log(info.smallest_normal), math.log(info.smallest_subnormal)]
    near = [np.linspace(centre - 2, centre + 2, 4001) for centre in (*edges, -4, 0, 4, 8, 18)]
    return np.concatenate([SPECIAL, 2**exponents, -(2**exponents), *near]).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["exp", "expm1", "log", "tanh", "erf"])
def test_elementary_functions_are_within_four_ulps(name: str, dtype: str) -> None:
    def exact(value: float) -> float:
        try:
            return float(getattr(math, name)(value))
        except OverflowError:
            return math.inf
        except ValueError:
            return -math.inf if value == 0 else math.nan

    x = sweep(dtype)
    actual = evaluate(primitive(name), x)
    with np.errstate(all="ignore"):
        expected = np.array([exact(value) for value in x.tolist()]).astype(dtype)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    np.testing.assert_array_equal(np.signbit(actual[finite]), np.signbit(expected[finite]))
    np.testing.assert_array_max_ulp(actual[finite], expected[finite], 4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_step_made_of_erf_is_within_rounding_of_one_and_reaches_both_ends(dtype: str) -> None:
    x = sweep(dtype)
    actual = evaluate(Formula("step", ("x",), 0.5 + 0.5 * call("erf", Input("x"))), x)
    expected = special.erfc(-x.astype("float64")) / 2
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1.5 * np.finfo(dtype).eps)
    exact = (abs(x) > 6.5) | (x == 0)
    np.testing.assert_array_equal(actual[exact], (np.sign(x[exact]) + 1) / 2)
    assert (np.nanmin(actual), np.nanmax(actual)) == (0, 1)


@pytest.mark.parametrize("name", sorted(set(PRIMITIVES) & set(dir(np)) - set(BITWISE)))
def test_primitives_mean_what_numpy_does(name: str) -> None:
    formula = primitive(name)
    if PRIMITIVES[name].gives == "b":
        formula = Formula(name, formula.inputs, where(formula.body, 1, 0))
    operands = np.meshgrid(*[np.array([*SPECIAL, 2.5], "float32")] * len(formula.inputs))
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(*(a.astype("float64") for a in operands))
    assert_close(evaluate(formula, *operands), expected, "float32")


def _gelu_tanh(x: Any) -> Any:
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


ACTIVATIONS: dict[str, tuple[tuple[float, ...], Callable[[Any], Any]]] = {
    "THRESHOLD": ((0.5, 7.0), lambda x: np.where(x > 0.5, x, 7)),
    "RELU": ((), lambda x: x.clip(0)),
    "GELU": ((), lambda x: x * special.ndtr(x)),
    "GELU_TANH": ((), _gelu_tanh),
    "HARDTANH": ((-1.0, 2.0), lambda x: x.clip(-1, 2)),
    "HARDSWISH": ((), lambda x: x * (x / 6 + 0.5).clip(0, 1)),
    "ELU": ((0.5,), lambda x: x.clip(0) + 0.5 * special.expm1(x.clip(None, 0))),
    "SELU": (
        (),
        lambda x: np.where(x > 0, 1.0507009873554805 * x, 1.7580993408473768 * np.expm1(x)),
    ),
    "CELU": ((0.5,), lambda x: x.clip(0) + 0.5 * special.expm1(2 * x.clip(None, 0))),
    "PRELU": ((0.25,), lambda x: np.maximum(x, x / 4)),
    "SIGMOID": ((), special.expit),
    "TANH": ((), lambda x: 2 * special.expit(2 * x) - 1),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(name: str, dtype: str) -> None:
    numbers, reference = ACTIVATIONS[name]
    for shape in (), (0, 3), (1,), (8, 8), (7, 331):
        x = np.asarray(normal(shape, dtype) * 4, dtype)
        actual = evaluate(getattr(activations, name), x, *numbers)
        assert_close(actual, reference(x.astype("float64")), dtype)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_derivatives_match_finite_differences(name: str) -> None:
    numbers, reference = ACTIVATIONS[name]
    forward = getattr(activations, name)
    x, gradient = normal((300,), "float64") * 3, normal((300,), "float64", seed=1)
    known = dict(zip(forward.inputs, (x, *numbers), strict=True), g=gradient, y=reference(x))
    derivative = forward.derivatives["x"]
    actual = evaluate(derivative, *(known[key] for key in derivative.inputs))
    slope = (reference(x + 1e-6) - reference(x - 1e-6)) / 2e-6
    np.testing.assert_allclose(actual, gradient * slope, atol=1e-7)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("other", [(5, 7, 67), (67,), (7, 1), (5, 1, 67), (1, 1, 1, 1), ()])
def test_strides_and_broadcasting(layout: str, other: tuple[int, ...]) -> None:
    a, b = laid_out(normal((5, 7, 67)), layout), normal(other, seed=1)
    np.testing.assert_array_equal(evaluate(arithmetic.SUB, a, b), a - b, strict=True)
    np.testing.assert_array_equal(evaluate(arithmetic.SUB, laid_out(b, layout), a), b - a)
    stretched = np.broadcast_to(b, (a - b).shape)
    np.testing.assert_array_equal(evaluate(arithmetic.SUB, stretched, a), b - a)
    np.testing.assert_array_equal(evaluate(activations.PRELU, a, b), np.where(a > 0, a, a * b))


def test_one_kernel_serves_operands_whose_strides_change() -> None:
    x = normal((6, 5, 40))
    kernel = BACKEND.pointwise(arithmetic.SUB, [type_of(x)] * 2, "float32", type_of(x))
    moved = x.transpose(1, 2, 0).copy().transpose(2, 0, 1)
    for a in [moved, *(laid_out(x, layout) for layout in LAYOUTS)]:
        np.testing.assert_array_equal(kernel(a, 3 * x), x - 3 * x)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("layout", LAYOUTS[:4])
@pytest.mark.parametrize("name", ["GELU", "ELU", "RELU", "THRESHOLD"])
def test_out_may_be_the_operand_or_not(name: str, layout: str, dtype: str) -> None:
    formula, numbers = getattr(activations, name), ACTIVATIONS[name][0]
    for shape in (), (33, 70):
        x = normal(shape, dtype)
        expected = evaluate(formula, x, *numbers)
        out = laid_out(np.zeros_like(x), layout)
        assert evaluate(formula, x, *numbers, out=out) is out
        # With AVX-512, NumPy's own functions round differently for some strides.
        rounding = 4 * np.finfo(dtype).eps
        np.testing.assert_allclose(out, expected, rtol=rounding)
        np.testing.assert_array_equal(x, normal(shape, dtype))
        out = laid_out(x, layout)
        assert evaluate(formula, out, *numbers, out=out) is out
        np.testing.assert_allclose(out, expected, rtol=rounding)


def test_nothing_is_written_past_the_result() -> None:
    memory = np.full(100, -1, "float32")
    evaluate(activations.RELU, np.ones(37, "float32"), out=memory[:37])
    assert memory.tolist() == [1] * 37 + [-1] * 63


def test_the_identity_gives_a_copy() -> None:
    x = normal((4, 4))
    y = evaluate(arithmetic.ADD.derivatives["a"], x)
    np.testing.assert_array_equal(y, x)
    assert not np.shares_memory(x, y)


def test_numbers_are_converted_on_each_call() -> None:
    x = np.ones(3, "float32")
    kernel = BACKEND.pointwise(arithmetic.DIV, [type_of(x), None], "float32", type_of(x))
    results = [kernel(x, number)[0] for number in (0.0, -0.0, 1e300, 2, True)]
    assert results == [math.inf, -math.inf, 0, 0.5, 1]


def test_relu_keeps_nan_and_its_gradient_selects() -> None:
    x = np.array([math.nan, -1, 2], "float32")
    np.testing.assert_array_equal(evaluate(activations.RELU, x), [math.nan, 0, 2])
    gradient = np.array([5, math.nan, 3], "float32")
    np.testing.assert_array_equal(
        evaluate(activations.RELU.derivatives["x"], gradient, x), [5, 0, 3]
    )


def test_masks_integers_and_comparisons() -> None:
    mask, x, counts = (
        np.array([True, False]),
        np.array([1.5, 2.5], "float32"),
        np.array([2**60, -3]),
    )
    assert evaluate(arithmetic.MUL, mask, x).tolist() == [1.5, 0]
    assert evaluate(where_formulas.WHERE, mask, x, -math.inf).tolist() == [1.5, -math.inf]
    assert evaluate(where_formulas.WHERE, mask, 1, counts).tolist() == [1, -3]
    assert evaluate(where_formulas.WHERE, mask, ~mask, ~mask).tolist() == [False, True]
    assert evaluate(arithmetic.ADD, counts, 1).tolist() == [2**60 + 1, -2]
    assert evaluate(comparison.GT, x, 2, dtype="bool").tolist() == [False, True]
    assert evaluate(comparison.NE, mask, ~mask, dtype="bool").tolist() == [True, True]


def test_negative_integer_powers_truncate() -> None:
    bases, exponents = np.array([2, 1, -1, -1, 3]), np.array([-1, -5, -3, -2, 2])
    assert evaluate(arithmetic.POW, bases, exponents).tolist() == [0, 1, -1, 1, 9]


def test_names_never_reach_the_source() -> None:
    names = ("x):\n    raise SystemExit #", "out")
    formula = Formula("../'''", names, Input(names[0]) - Input(names[1]))
    assert evaluate(formula, np.array([3], "float32"), np.array([1], "float32")).tolist() == [2]
    types = ("float32", "float32"), "float32", "float32"
    source = numba_pointwise.render(formula, *types)
    assert source == numba_pointwise.render(arithmetic.SUB, *types)


@pytest.mark.parametrize("size", [2**29, 2**40])
def test_an_impossible_result_is_a_memory_error(size: int) -> None:
    column = np.broadcast_to(np.float32(1), (size, 1))
    types, result = [type_of(column), type_of(column.T)], ArrayType((size, size), "float32")
    with pytest.raises(MemoryError):
        BACKEND.pointwise(arithmetic.SUB, types, "float32", result)(column, column.T)
