"""The special functions at their extremes, and their higher derivatives, against SciPy."""

import numpy as np
import pytest
from scipy import special, stats

import gradten as gt


def leaf(values):
    return gt.tensor(np.asarray(values, float).tolist(), dtype=gt.float64, requires_grad=True)


def derivative(function, x, order=1):
    y = function(x)
    for _ in range(order):
        y = gt.grad(y.sum(), x, create_graph=True)
    return y.numpy()


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_the_derivatives_of_lgamma_are_the_polygamma_functions(order):
    values = [-2.5, 1e-3, 0.7, 6.5, 1e4]
    expected = special.polygamma(order - 1, values)
    close = {"rtol": 1e-9, "atol": 1e-20}
    np.testing.assert_allclose(derivative(gt.lgamma, leaf(values), order), expected, **close)
    np.testing.assert_allclose(gt.polygamma(order - 1, leaf(values)).numpy(), expected, **close)
    found = derivative(lambda x: x.polygamma(1), leaf(values), order)
    np.testing.assert_allclose(found, special.polygamma(order + 1, values), **close)


def test_poles_and_limits():
    assert gt.polygamma(1, leaf([0, -3, np.inf])).tolist() == [np.inf, np.inf, 0]
    assert derivative(gt.digamma, leaf([0, -3])).tolist() == [np.inf, np.inf]
    assert derivative(lambda y: gt.special.xlog1py(0, y), leaf([-1])).tolist() == [0]


def test_the_slope_of_log_ndtr_in_both_tails():
    values = np.array([-30, -1, 0, 2, 30])
    expected = stats.norm.pdf(values) / stats.norm.cdf(values)
    np.testing.assert_allclose(derivative(gt.special.log_ndtr, leaf(values)), expected, rtol=1e-11)
    # The asymptotic series of Mills' ratio.
    np.testing.assert_allclose(derivative(gt.special.log_ndtr, leaf([-1e5])), 1e5 + 1e-5, 1e-14)
    np.testing.assert_allclose(derivative(gt.special.log_ndtr, leaf([50, 0]), 2), [0, -2 / np.pi])


@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_derivatives_of_the_bessel_functions(order):
    values = [-3, 0, 1e-3, 0.02, 5]
    expected = special.ivp(0, values, order)
    np.testing.assert_allclose(derivative(gt.i0, leaf(values), order), expected, 1e-9, 1e-13)


def test_the_curvature_of_sinc_at_zero():
    np.testing.assert_allclose(derivative(gt.sinc, leaf([0, 1e-9]), 2), -(np.pi**2) / 3)


@pytest.mark.parametrize("a", [0.01, 0.9, 3.1, 20, 1e4])
def test_the_slopes_of_gammainc_in_its_concentration(a):
    x, step = special.gammaincinv(a, [0.02, 0.3, 0.7, 0.999]), 1e-4 * min(a, a**0.5)
    below, at, above = (special.gammainc(a + k * step, x) for k in (-1, 0, 1))

    def function(a):
        return gt.special.gammainc(a, gt.from_numpy(x))

    np.testing.assert_allclose(
        derivative(function, leaf([a] * 4)), (above - below) / (2 * step), rtol=1e-6
    )
    np.testing.assert_allclose(
        derivative(function, leaf([a] * 4), 2), (above - 2 * at + below) / step**2, rtol=5e-3
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: gt.polygamma(-1, x), "n must be from 0"),
        (lambda x: gt.polygamma(1.5, x), "n must be"),
        (lambda x: gt.mvlgamma(x, 0), "p must be at least 1"),
        (lambda x: gt.special.zeta(x, 2), "the exponent can have no gradient"),
        (lambda x: gt.special.gammainc(1, 2), "at least one operand must be a tensor"),
        (lambda x: gt.special.i1([1.0]), "must be a tensor"),
    ],
)
def test_bad_arguments(call, words):
    with pytest.raises(gt.TensorError, match=words):
        call(leaf([2]))


def test_counts_of_parameters_out_of_range_are_nan():
    assert gt.poisson(gt.tensor([-1.0, np.nan])).isnan().all()
    assert gt.binomial(gt.tensor([-1.0, 2.5, 3.0]), gt.tensor([0.5, 0.5, 1.5])).isnan().all()
    assert gt.poisson(gt.tensor(1e30)).item() == pytest.approx(1e30)
