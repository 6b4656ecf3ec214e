"""A gradient that is finite does not come out as NaN or infinity."""

import math
from fractions import Fraction

import numpy as np
import pytest

import gradten as gt
from tests.ops.running import evaluate, host, rows, tensors

INF = math.inf

FACTORS = [
    [1e13, 0, 0, 1e13, 1e13, 0, 1e13, 1e13],
    [1e30, 1e30, 0, 0],
    [1e30] * 12 + [0, 0],
    [1e30, 1e30, 1e-30, -1e-30, 3],
    [1e-30, 1e-30, 1e30, 1e30, 0],
    [1e-30, -1e-30],
    [1e25, 1e25],
]


def gradient(function, values, device="cpu", **options):
    x = gt.parameter(gt.tensor(values, dtype=gt.float32, device=device))
    return host(gt.grad(function(x).sum(), x, **options))


def rounded(fraction):
    """An exact value in float32."""
    return math.copysign(INF, (fraction > 0) - 0.5) if abs(fraction) > 3.4e38 else float(fraction)


def product(factors):
    return math.prod(Fraction(float(np.float32(factor))) for factor in factors)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, 1e-5, 1e-44)


@pytest.mark.parametrize("factors", FACTORS)
def test_products_against_exact_arithmetic(factors, device):
    x = gt.tensor(factors, dtype=gt.float32, device=device)
    prefixes = [rounded(product(factors[: i + 1])) for i in range(len(factors))]
    assert_close(host(x.prod()), prefixes[-1])
    assert_close(host(x.cumprod(0)), prefixes)
    others = [rounded(product(factors[:i] + factors[i + 1 :])) for i in range(len(factors))]
    for function in (gt.prod, lambda x: x.cumprod(0)[-1]):
        for recorded in (False, True):
            assert_close(gradient(function, factors, device, create_graph=recorded), others)


def test_a_long_product_that_leaves_float64_and_comes_back():
    factors = [2.0] * 1500 + [0.5] * 1500
    assert_close(gt.tensor(factors).prod().item(), 1)
    assert_close(gradient(gt.prod, factors), 1 / np.array(factors))


def test_products_of_infinity_and_nan():
    x = [[INF, -2.0, 3.0], [INF, 0.0, 3.0], [math.nan, 0.0, 0.0]]
    assert_close(gt.tensor(x).prod(1).numpy(), [-INF, math.nan, math.nan])
    assert_close(gradient(lambda x: x.prod(1), x[:2]), [[-6, INF, -INF], [0, INF, math.nan]])


def test_the_second_derivative_of_a_product_with_three_zeros_is_zero():
    def slopes(x):
        return gt.grad(x.prod(), x, create_graph=True)

    assert not gradient(slopes, [1e30] * 12 + [0, 0, 0]).any()


def soft_cross_entropy(x):
    return gt.cross_entropy(x, x.new_tensor([0.0, 0.5, 0.5]), 0) ** 2


# Each row has a function, its argument, and the gradient as worked out on paper.
KNOWN = {
    "gelu_new": (gt.gelu_new, [1e20, -1e20, 3e38], [1, 0, 1]),
    "asinh": (gt.asinh, [1e30, -1e20], [1e-30, 1e-20]),
    "acosh": (gt.acosh, [1e30], [1e-30]),
    "atan2, tiny": (lambda x: x[0].atan2(x[1]), [1e-20, 1e-20], [5e19, -5e19]),
    "atan2, huge": (lambda x: x[0].atan2(x[1]), [3e30, 4e30], [1.6e-31, -1.2e-31]),
    "div": (lambda x: x[0] / x[1] * 1e-20, [1, 1e-25], [1e5, -1e30]),
    "div, unused": (lambda x: (1 / x)[1], [1e-25, 2], [0, -0.25]),
    "reciprocal": (lambda x: x.reciprocal() * 1e-20, [1e-25], [-1e30]),
    "rsqrt": (lambda x: x.rsqrt() * 1e-20, [1e-30], [-5e24]),
    "xlogy": (lambda x: gt.xlogy(x.new_tensor([0.0, 1.0]), x), [0, 2], [0, 0.5]),
    "logaddexp": (lambda x: x[0].logaddexp(x[1]).logaddexp(x[2]), [-INF, -INF, 1], [0, 0, 1]),
    "logsumexp": (lambda x: x.logsumexp(1).logsumexp(0), [[-INF] * 2, [0, 0]], [[0, 0], [0.5] * 2]),
    "logcumsumexp": (lambda x: x.logcumsumexp(0)[-1], [-INF, -INF, 2, 2], [0, 0, 0.5, 0.5]),
    "std at 0": (gt.std, [3, 3], [0, 0]),
    "norm at 0": (gt.norm, [0, 0], [0, 0]),
    "norm of order 0.5": (lambda x: x.norm(0.5), [1e-25, 1e25], [1e25, 1]),
    "masked class": (soft_cross_entropy, [-INF, 1, 1], [0, 0, 0]),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_gradients(name, device):
    function, values, expected = KNOWN[name]
    for recorded in (False, True):
        assert_close(gradient(function, values, device, create_graph=recorded), expected)


def _is_swept(case):
    # The scores of attention and the terms of a weighted loss overflow with the operands.
    overflows = "attention" in case.call or "weight=" in case.call or "(a @ b" in case.call
    bounded = "binary_cross_entropy(" in case.call
    floats = [x for x in case.operands.values() if not x.dtype]
    drawn = any(x.grad for x in floats) and all(x.values is None and not x.sparse for x in floats)
    # A sparse tensor stores no zeros, and the sweep scales its operands by 0.
    computes = case.path != "convert/sparse"
    return computes and drawn and not (overflows or bounded or case.random)


def _gradients(case, dtype, arrays):
    operands = tensors(case, dtype, arrays=arrays)
    results = [y for y in evaluate(case.call, operands) if getattr(y, "requires_grad", False)]
    leaves = [x for x in operands.values() if x.requires_grad]
    total = sum(y.sum().real.double() for y in results)
    found = gt.grad(total, leaves, materialize_grads=True) if results else []
    return np.concatenate([[0], *(host(x).ravel() for x in (*results, *found))])


@rows(_is_swept)
def test_float32_is_finite_wherever_float64_fits_it(case):
    for scale in (0, 1e-25, 100, 1e25):
        arrays = {
            name: values if case.operands[name].dtype else np.float32(values * scale)
            for name, values in case.arrays().items()
        }
        try:
            narrow = _gradients(case, "float32", arrays)
        except gt.TensorError as refusal:
            # A scaled matrix may be singular, or a window zero. Precision must not be the cause.
            with pytest.raises(type(refusal)):
                _gradients(case, "float64", arrays)
            continue
        if not np.isfinite(narrow).all():
            assert not (np.abs(_gradients(case, "float64", arrays)) < 1e30).all(), scale
