"""Bad input, extreme parameters, masks, and the gradients of samples."""

import math
import re
import warnings

import numpy as np
import pytest
from scipy import special, stats

import gradten as gt
from gradten import distributions as D
from gradten import tensor as t

INF, NAN = math.inf, math.nan

REFUSED = {
    "D.Normal(0, t([[1., 2.], [3., 0.]]))": "must be greater than 0, but scale[1, 1] is 0",
    "D.Normal(t([0., NAN]).named('arm'), 1)": "loc must be a number, but loc[arm=1] is nan",
    "D.Normal(0, -1)": "scale cannot be negative, got -1",
    "D.Normal(t([1]), 1)": "loc must have a float dtype",
    "D.Normal([0.], 1)": "loc must be a tensor or a number",
    "D.Normal(gt.zeros(2), gt.ones(3))": "Normal: sizes differ: 2 and 3",
    "D.Normal(0, 1).log_prob(0.5)": "Normal.log_prob: value must be a tensor",
    "D.Normal(0, 1).icdf(t(1.5))": "Normal.icdf: value must be from 0 to 1",
    "D.Normal(0, 1).sample(3)": "sample_shape must be a tuple, got 3",
    "D.Multinomial(2, gt.ones(2)).log_prob(t([2, 1]))": "a sum of at most 2",
    "D.RelaxedOneHotCategorical(gt.ones(3), gt.ones(3))": "temperatures differ",
    "D.Normal(0, 1).sample((-1,))": "a size cannot be negative",
    "D.Normal(gt.zeros(2), 1).expand((3,))": "only a dim of size 1 can be stretched",
    "D.Uniform(t([0., 2.]), 2)": "(high - low)[1] is 0",
    "D.Uniform(0, 1).log_prob(t([0.5, 2.]))": "between its bounds, but value[1] is 2",
    "D.Gamma(t([1., -1.]), 1)": "concentration[1] is -1",
    "D.Chi2(t([1., -1.]))": "df[1] is -1",
    "D.Beta(1, 0)": "concentration0 is 0",
    "D.Bernoulli(t([0.5, 1.5]))": "probs must be from 0 to 1, but probs[1] is 1.5",
    "D.Bernoulli(0.5, 0.0)": "pass probs or logits, but not both",
    "D.Bernoulli()": "pass probs or logits",
    "D.Bernoulli(0.5).log_prob(t(0.5))": "value must be 0 or 1",
    "D.Geometric(0.0)": "probs must be greater than 0",
    "D.Poisson(1.).log_prob(t(1.5))": "a whole number from 0 on",
    "D.Categorical(t([-1., -1.]))": "probs[0] is -1",
    "D.Categorical(t([[1., 0.], [0., 0.]]))": "an entry above 0, but probs[1] is not",
    "D.Categorical(logits=t([[0., 0.], [-INF, -INF]]))": "above -inf, but logits[1] is not",
    "D.Categorical(logits=t([0., NAN]))": "logits[1] is nan",
    "D.Categorical(t(1.))": "probs must have at least 1 dim",
    "D.Categorical(gt.ones(3)).log_prob(t([0, 3]))": "from 0 to 2, but value[1] is 3",
    "D.Categorical(gt.ones(2, 3), validate_args=False).log_prob(t([[3, 0]]))": "3",
    "D.Dirichlet(gt.ones(2)).log_prob(t([0.5, 0.6]))": "probabilities that sum to 1",
    "D.Dirichlet(gt.ones(2)).log_prob(t([1.]))": "the numbers of elements differ: 1 and 2",
    "D.MultivariateNormal(gt.zeros(2), gt.stack([gt.eye(2), -gt.eye(2)]))": (
        "must be positive definite, but covariance_matrix[1] is not"
    ),
    "D.MultivariateNormal(gt.zeros(2), t([[1., .5], [0., 1.]]))": "must be symmetric",
    "D.MultivariateNormal(gt.zeros(2), scale_tril=gt.ones(2, 2))": "must be lower triangular",
    "D.MultivariateNormal(gt.zeros(2))": "pass exactly one of",
    "D.Independent(D.Normal(0, 1), 1)": "the batch shape must have at least 1 dim",
    "D.Independent(gt.zeros(2), 1)": "base_distribution must be a Distribution",
    "D.MixtureSameFamily(D.Categorical(gt.ones(2)), D.Normal(gt.zeros(3), 1))": (
        "the numbers of components differ: 2 and 3"
    ),
    "D.TransformedDistribution(D.Normal(0, 1), D.ExpTransform()).log_prob(t(-1.))": "value is -1",
    "D.TransformedDistribution(D.Normal(0, 1), [D.ExpTransform])": "each part must be a Transform",
    "D.kl_divergence(D.Categorical(gt.ones(1)), D.Categorical(gt.ones(3)))": "categories differ",
}


@pytest.mark.parametrize("source", REFUSED)
def test_bad_input_is_refused(source):
    with pytest.raises(gt.TensorError, match=re.escape(REFUSED[source])):
        eval(source)


def test_a_replay_refuses_a_parameter_and_a_value():
    compiled = gt.compile(lambda scale, x: D.HalfNormal(scale).log_prob(x))
    with warnings.catch_warnings(action="error"):
        for _ in range(3):
            compiled(gt.ones(2), gt.ones(2))
        with pytest.raises(gt.ArgumentError, match=r"scale\[1\] is -1"):
            compiled(t([1.0, -1.0]), gt.ones(2))
        with pytest.raises(gt.ArgumentError, match=r"value\[0\] is -3"):
            compiled(gt.ones(2), t([-3.0, 1.0]))
        D.Distribution.set_default_validate_args(False)
        try:
            assert compiled(gt.ones(2), t([-3.0, 1.0]))[0] == -INF
        finally:
            D.Distribution.set_default_validate_args(True)


def test_a_trace_follows_what_a_distribution_holds_and_calls():
    class Shift(D.Transform):
        amount = 1.0

        def _inverse(self, y):
            return y - self.amount

        def log_abs_det_jacobian(self, x, y):
            return gt.zeros_like(x)

    class Point(D.Normal):
        pass

    D.register_kl(Point, D.Laplace)(lambda p, q: p.loc)
    prior = D.TransformedDistribution(D.Normal(gt.zeros(1), 1.0), [Shift()])

    def plain(x):
        return prior.log_prob(x) + D.kl_divergence(Point(x, 1.0), D.Laplace(0.0, 1.0))

    compiled, x = gt.compile(plain), t([0.25])
    changes = [
        lambda: None,
        lambda: setattr(Shift, "amount", 2.0),
        lambda: setattr(prior.base_dist, "loc", gt.ones(1)),
        lambda: D.register_kl(Point, D.Laplace)(lambda p, q: -p.loc),
    ]
    with warnings.catch_warnings(action="error"):
        for change in changes:
            change()
            assert [compiled(x).item() for _ in range(3)] == [plain(x).item()] * 3


def test_a_compiled_function_returns_a_distribution():
    def policy(x):
        normal = D.Independent(D.Normal(x * 2, 1.0), 1)
        return D.TransformedDistribution(normal, [D.AffineTransform(x, 2.0), D.TanhTransform()])

    compiled = gt.compile(policy)
    with warnings.catch_warnings(action="error"):
        for _ in range(3):
            x = gt.randn(2, requires_grad=True)
            found, expected = (f(x).log_prob(gt.zeros(2)) for f in (compiled, policy))
            assert found.item() == expected.item()
            assert gt.grad(found, x).tolist() == gt.grad(expected, x).tolist()


def test_masked_categories():
    logits = t([[0.0, -INF, 1.0], [-INF, -INF, 3.0]], requires_grad=True)
    d, other = D.Categorical(logits=logits), D.Categorical(logits=logits * 2)
    chance = special.expit(1)
    assert not (d.log_prob(d.sample((2000,))) == -INF).any()
    assert d.log_prob(t([1, 2])).tolist() == [-INF, 0]
    np.testing.assert_allclose(d.entropy().numpy(), [stats.bernoulli(chance).entropy(), 0], 1e-6)
    with gt.detect_anomaly():
        total = d.entropy() + D.kl_divergence(d, other) + d.log_prob(t([0, 2]))
        gradient = gt.grad(total.sum(), logits)
    assert gradient.isfinite().all()
    assert gradient[logits == -INF].tolist() == [0, 0, 0]
    assert D.kl_divergence(D.Categorical(gt.ones(3)), d).tolist() == [INF, INF]


def test_certain_outcomes():
    probs = t([0.0, 1.0], requires_grad=True)
    for d in (D.Bernoulli(probs), D.Bernoulli(logits=t([-INF, INF]))):
        assert d.sample((100,)).mean(0).tolist() == [0, 1]
        assert d.log_prob(t([0, 1])).tolist() == d.entropy().tolist() == [0, 0]
        assert D.kl_divergence(d, d).tolist() == [0, 0]
    wrong = D.Bernoulli(probs).log_prob(t([True, False]))
    np.testing.assert_allclose(wrong.numpy(), math.log(2.0**-149), 1e-6)
    assert gt.grad(wrong.sum(), probs).isfinite().all()
    assert D.Categorical(t([1e-20, 1.0])).log_prob(t(0)).item() == pytest.approx(math.log(1e-20))


@pytest.mark.parametrize("a", [0.02, 0.5, 40.0, 1e8])
def test_gamma_samples_and_their_gradients_at_extreme_concentrations(a):
    gt.manual_seed(0)
    leaf = gt.full((2000,), a, dtype=gt.float64, requires_grad=True)
    x = D.Gamma(leaf, 1.0).rsample()
    ranks, step = special.gammainc(a, x.numpy()), a * 1e-5
    assert stats.kstest(ranks, "uniform").pvalue > 1e-3
    below, above = (special.gammaincinv(a + k * step, ranks) for k in (-1, 1))
    np.testing.assert_allclose(gt.grad(x.sum(), leaf).numpy(), (above - below) / (2 * step), 1e-4)


def test_tiny_concentrations_give_the_corners():
    gt.manual_seed(0)
    leaf = t([1e-4, 3e-4], requires_grad=True)
    for d in (D.Dirichlet(leaf), D.Beta(leaf[0], leaf[1])):
        x = d.rsample((4000,))
        first = x.reshape(4000, -1)[:, 0]
        assert stats.binomtest((first > 0.5).sum().item(), 4000, 0.25).pvalue > 1e-3
        assert ((first > 0.01) & (first < 0.99)).sum() < 15
        assert d.log_prob(x).isfinite().all()
        assert gt.grad(first.sum(), leaf).isfinite().all()


@pytest.mark.parametrize(
    ("make", "moment"),
    [
        (lambda a: D.Beta(a, 2.0), lambda a: a * (a + 1) / ((a + 2) * (a + 3))),
        (lambda a: D.Gamma(a, 4.0), lambda a: a * (a + 1) / 16),
        (lambda a: D.StudentT(a + 9), lambda a: (a + 9) / (a + 7)),
    ],
)
def test_two_derivatives_of_a_second_moment(make, moment):
    gt.manual_seed(0)
    a = gt.full((8000,), 1.5, dtype=gt.float64, requires_grad=True)
    found, expected = make(a).rsample().square(), moment(a)
    for _ in range(2):
        found, expected = (gt.grad(y.sum(), a, create_graph=True) for y in (found, expected))
        assert abs(found.mean() - expected[0]) < 4 * found.std() / 8000**0.5


def test_the_multivariate_normal_is_scipys():
    gt.manual_seed(0)
    covariance = np.array([[[2, 0.9], [0.9, 1]], [[1, -0.5], [-0.5, 3]]])
    d = D.MultivariateNormal(t([1.0, -1.0], dtype=gt.float64), gt.from_numpy(covariance))
    x = d.sample((3000,))
    for index, matrix in enumerate(covariance):
        own, twin = x[:, index].numpy(), stats.multivariate_normal([1, -1], matrix)
        np.testing.assert_allclose(d.log_prob(x)[:, index].numpy(), twin.logpdf(own))
        np.testing.assert_allclose(np.cov(own.T), matrix, atol=0.25)


def test_a_prior_of_numbers_takes_the_dtype_that_it_meets():
    x = gt.zeros(2, 3, dtype=gt.float64)
    prior = D.Independent(D.Normal(0, 1).expand((3,)), 1)
    np.testing.assert_allclose(prior.log_prob(x).numpy(), 3 * stats.norm.logpdf(0))
    assert D.kl_divergence(D.Independent(D.Normal(x + 2, 1), 1), prior).tolist() == [6, 6]


def test_a_distribution_follows_its_trained_parameters():
    loc, logits = gt.parameter(gt.zeros(1)), gt.parameter(gt.zeros(()))
    normal, coin = D.Normal(loc, gt.ones(3)), D.Bernoulli(logits=logits)
    optimizer = gt.optim.SGD([loc, logits], lr=0.2)
    for _ in range(30):
        optimizer.zero_grad()
        (-normal.log_prob(t(2.0)).sum() - coin.probs).backward()
        optimizer.step()
    np.testing.assert_allclose(normal.mean.numpy(), 2, 1e-5)
    assert coin.probs.item() > 0.75


def test_a_saturated_tanh_has_a_finite_density():
    base = D.Normal(t(30.0), 1.0)
    for size in (0, 1):
        d = D.TransformedDistribution(base, D.TanhTransform(cache_size=size))
        assert d.log_prob(d.sample((4,))).isfinite().all()


def test_empty_batches_and_samples():
    for d in (D.Categorical(gt.ones(0, 3)), D.Multinomial(2, gt.ones(0, 3)), D.Beta(gt.ones(0), 1)):
        assert d.log_prob(d.sample((2,))).shape == (2, 0)
    assert D.Categorical(gt.ones(3)).sample((0,)).shape == (0,)
    assert D.RelaxedOneHotCategorical(t([2.0]), gt.ones(3)).sample().shape == (3,)


@pytest.mark.parametrize("dtype", [gt.float16, gt.bfloat16])
def test_16_bits(dtype):
    gt.manual_seed(0)
    a = gt.full((50, 3), 0.3, dtype=dtype)
    matrix = gt.eye(3, dtype=dtype)
    for d in (D.Categorical(a), D.Dirichlet(a), D.Beta(a, a), D.MultivariateNormal(a, matrix)):
        density = d.log_prob(d.sample())
        assert density.dtype == dtype
        assert density.isfinite().all()


def test_an_integer_value_does_not_truncate_parameters_that_are_numbers():
    one = gt.tensor(1)
    assert gt.distributions.Uniform(0.5, 2.5).cdf(one).item() == 0.25
    assert gt.distributions.Uniform(0.5, 2.5).icdf(one).item() == 2.5
    assert gt.distributions.Gamma(1.0, 1.5).log_prob(one).item() == pytest.approx(np.log(1.5) - 1.5)
