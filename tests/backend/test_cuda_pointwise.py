"""Pointwise kernels, copies and fills against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import special

from gradten._backend.common import compute_dtype, numpy_dtype
from gradten._backend.protocol import ArrayType
from gradten._formulas import expr
from gradten._formulas.formula import Formula, formula
from gradten._formulas.pointwise import activations, arithmetic, comparison, where
from tests.emulator import fixtures
from tests.emulator.fixtures import (
    DTYPES,
    FLOATS,
    INTEGERS,
    LAYOUTS,
    all_formulas,
    cast,
    check,
    place,
    sample,
    type_of,
)

gpu = fixtures.gpu

EDGES = [-np.inf, -30, -3, -1, -0.5, -(2.0**-12), -0.0, 0.0, 0.25, 1, 2, 3, 30, np.inf, np.nan]
AFFINE = formula("affine", lambda a, b, c: a * b - c)


def by_numpy(node, inputs, dtype):
    """The meaning that `expr.PRIMITIVES` gives an expression: NumPy's, name for name."""
    if isinstance(node, expr.Input):
        return inputs[node.name]
    if isinstance(node, expr.Constant):
        return cast(node.value, dtype)
    function = getattr(np, node.function, None) or getattr(special, node.function)
    with np.errstate(all="ignore"):
        return function(*(by_numpy(argument, inputs, dtype) for argument in node.arguments))


def run(gpu, formula, operands, compute, result, **keywords):
    types = [None if isinstance(each, int | float) else type_of(each) for each in operands]
    return gpu.pointwise(formula, types, compute, result)(*operands, **keywords)


def check_formula(gpu, formula, values, dtype):
    """On every combination of `values`."""
    grids = np.meshgrid(*[cast(values, dtype)] * len(formula.inputs))
    compute = compute_dtype(dtype)
    inputs = {name: cast(grid, compute) for name, grid in zip(formula.inputs, grids, strict=True)}
    result = ArrayType(grids[0].shape, "bool" if expr.is_truth(formula.body) else dtype)
    actual = run(gpu, formula, [place(gpu, grid) for grid in grids], compute, result)
    expected = np.broadcast_to(by_numpy(formula.body, inputs, compute), result.shape)
    # Two maths libraries differ in the last place, and the largest finite edge multiplies that.
    check(gpu, actual, expected, result.dtype, scale=30)


@pytest.mark.parametrize("name", all_formulas())
def test_every_formula_at_its_edges(gpu, name):
    """Each primitive is tested in float64 on its own."""
    each = all_formulas()[name]
    check_formula(gpu, each, EDGES if len(each.inputs) < 4 else EDGES[::2], "float32")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("each", [activations.GELU, activations.CELU, arithmetic.POW])
def test_16_bit_floats_are_computed_in_float32(gpu, each, dtype):
    for part in [each, *each.derivatives.values()]:
        check_formula(gpu, part, EDGES[::2], dtype)


@pytest.mark.parametrize(
    ("each", "reference"),
    [
        (activations.GELU, lambda x: x * special.ndtr(x)),
        (activations.SIGMOID, special.expit),
        (activations.HARDSWISH, lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    ],
)
def test_closed_forms(gpu, each, reference):
    x = 3 * sample(1001, "float64")
    check(gpu, run(gpu, each, [place(gpu, x)], "float64", type_of(x)), reference(x), "float64")


def test_relu_keeps_a_negative_zero(gpu):
    x = cast([-0.0, -1, 0.0], "float32")
    y = gpu.to_host(run(gpu, activations.RELU, [place(gpu, x)], "float32", type_of(x)))
    assert np.signbit(y).tolist() == [True, False, False]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_and_are_exact(gpu, dtype):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, limits.max, limits.max - 1, 0, 1, 7], dtype)
    ring = formula("ring", lambda a, b: expr.absolute(a * b + a) - expr.maximum(-b, a))
    for each in [ring, comparison.LT]:
        check_formula(gpu, each, values, dtype)
    check_formula(gpu, arithmetic.POW, values[1:], dtype)


def test_negative_integer_powers_round_to_zero(gpu):
    base = np.array([-2, -1, 1, 2])
    actual = run(gpu, arithmetic.POW, [place(gpu, base), -3], "int64", type_of(base))
    check(gpu, actual, [0, -1, 1, 0], "int64")


def test_truth_values(gpu):
    for each in [arithmetic.MUL, comparison.NE, where.WHERE]:
        check_formula(gpu, each, [False, True], "bool")


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "int8"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_and_tails(gpu, layout, dtype):
    for shape in [(), (0,), (3, 0), (1,), (7,), (16,), (4099,), (5, 1, 7), (3, 32)]:
        a, b = sample(shape, dtype, 1), sample(shape, dtype, 2)
        operands = [place(gpu, a, layout), place(gpu, b), 3]
        actual = run(gpu, AFFINE, operands, compute_dtype(dtype), type_of(a))
        check(gpu, actual, cast(a, "float64") * cast(b, "float64") - 3, dtype)


@pytest.mark.parametrize(
    "shapes",
    [
        [(6, 8), (8,), (6, 1)],
        [(6, 7), (7,), (6, 1)],
        [(), (9,), (1,)],
        [(2, 1, 3, 1, 8), (4, 1, 5, 1), (3, 1, 8)],
        [(0, 4), (4,), (1, 1)],
    ],
)
def test_broadcasting(gpu, shapes):
    a, b, c = hosts = [sample(shape, "float32", seed) for seed, shape in enumerate(shapes)]
    expected = a * b - c
    operands = [place(gpu, host) for host in hosts]
    check(gpu, run(gpu, AFFINE, operands, "float32", type_of(expected)), expected, "float32")
    stretched = [gpu.broadcast(operand, expected.shape) for operand in operands]
    check(gpu, run(gpu, AFFINE, stretched, "float32", type_of(expected)), expected, "float32")


def test_rows_of_a_slice_that_are_not_aligned(gpu):
    x = sample((5, 9), "float32")
    actual = run(gpu, arithmetic.NEG, [place(gpu, x)[:, :8]], "float32", type_of(x[:, :8]))
    check(gpu, actual, -x[:, :8], "float32")


def test_one_kernel_serves_every_layout_and_may_overwrite_its_operand(gpu):
    x = sample((9, 12), "float32")
    kernel = gpu.pointwise(AFFINE, [type_of(x), type_of(x), None], "float32", type_of(x))
    for layout in LAYOUTS:
        operand, other = place(gpu, x, layout), place(gpu, 0 * x, layout)
        assert kernel(place(gpu, x), place(gpu, x), 0.5, out=other) is other
        assert kernel(operand, operand, 0.5, out=operand) is operand
        for array in (other, operand):
            check(gpu, array, x * x - 0.5, "float32")


def test_out_leaves_its_neighbours_alone(gpu):
    whole, x = gpu.from_host(np.ones(16, "float32")), sample(6, "float32")
    run(gpu, arithmetic.NEG, [place(gpu, x)], "float32", type_of(x), out=whole[4:10])
    check(gpu, whole, [1] * 4 + list(-x) + [1] * 6, "float32")


def test_operands_of_other_dtypes(gpu):
    mask, counts, x = sample(37, "bool"), sample(37, "int64"), sample(37, "float16")
    operands = [place(gpu, host) for host in (mask, counts, x)]
    actual = run(gpu, AFFINE, operands, "float32", type_of(x))
    check(gpu, actual, mask * counts - cast(x, "float64"), "float16")


def test_numbers_keep_the_precision_of_the_computation(gpu):
    def scaled(value, dtype, number):
        x = cast([value], dtype)
        return run(gpu, arithmetic.MUL, [place(gpu, x), number], compute_dtype(dtype), type_of(x))

    check(gpu, scaled(0.125, "float16", 1e5), [12500], "float16")
    check(gpu, scaled(1, "float32", -1e300), [-np.inf], "float32")
    check(gpu, scaled(1, "float64", 0.1), [0.1], "float64")
    check(gpu, scaled(1, "int64", 2**62 + 1), [2**62 + 1], "int64")


def test_names_are_not_code(gpu):
    names = ("out", "x); } //", "T")
    a, b, c = map(expr.Input, names)
    x = sample(5, "float32")
    hostile = Formula('"\n#error', names, a * b - c)
    actual = run(gpu, hostile, [place(gpu, x), 2.0, 1.0], "float32", type_of(x))
    check(gpu, actual, 2 * x - 1, "float32")


@pytest.mark.parametrize("dtype", DTYPES)
def test_conversions(gpu, dtype):
    for other in ["float32", "int64"]:
        x = cast([0, 1, 2.75, 100.5, 0.25] * 7, dtype)
        check(gpu, gpu.astype(place(gpu, x), other), cast(x, other), other)
        x = cast([0, 1, 2.75, 100.5, 0.25] * 7, other)
        check(gpu, gpu.astype(place(gpu, x), dtype), cast(x, dtype), dtype)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_conversion_is_exact_and_rounds_to_even(gpu, dtype):
    every = np.arange(2**16, dtype=np.uint16).view(numpy_dtype(dtype))
    wide = cast(every, "float32")
    np.testing.assert_array_equal(gpu.to_host(gpu.astype(place(gpu, every), "float32")), wide)

    # Halfway between neighbours, and one step to each side. A GPU may flush float32's subnormals.
    finite = np.sort(wide[np.isfinite(wide) & (np.abs(wide) > 1e-37)]).astype(np.float64)
    ties = cast((finite[1:] + finite[:-1]) / 2, "float32")[1::3]
    odd_nan = np.array([0x7FFFFFFF, 0x7F800001], np.uint32).view(np.float32)
    extremes = cast([65519, 65520, 3.4e38, -np.inf], "float32")
    x = np.concatenate([ties, np.nextafter(ties, 1), np.nextafter(ties, -1), odd_nan, extremes])
    actual = gpu.to_host(gpu.astype(place(gpu, x), dtype))
    np.testing.assert_array_equal(cast(actual, "float32"), cast(cast(x, dtype), "float32"))


def test_astype_copies_even_to_the_same_dtype(gpu):
    x = place(gpu, np.arange(4))
    copy = gpu.astype(x, "int64")
    gpu.write(x, gpu.full(type_of(x), 0))
    check(gpu, copy, [0, 1, 2, 3], "int64")


def test_write_from_an_overlapping_view(gpu):
    x = sample((40, 40), "float32")
    target = place(gpu, x)
    gpu.write(target, gpu.permute(target, (1, 0)))
    check(gpu, target, x.T, "float32")


@pytest.mark.parametrize("dtype", DTYPES)
def test_full(gpu, dtype):
    value = -np.inf if dtype in FLOATS else 1
    for shape in [(), (0, 2), (3, 11)]:
        check(gpu, gpu.full(ArrayType(shape, dtype), value), np.full(shape, value), dtype)
