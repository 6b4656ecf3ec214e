"""A row for each distribution: its source, which gradten and PyTorch both run, and SciPy's twin."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import special, stats

import gradten as gt

_rng = np.random.default_rng(0)
_root = np.tril(_rng.normal(size=(3, 4, 4)), -1) + np.eye(4) * _rng.uniform(0.7, 2, (3, 4, 1))

# Each row has the batch shape [2, 3], to which its parameters broadcast.
PARAMETERS = {
    "loc": (_rng.normal(size=(2, 3)), ("batch", "arm")),
    "a": (_rng.uniform(1.2, 6, (2, 3)), ("batch", "arm")),
    "b": (_rng.uniform(1.2, 3, 3), ("arm",)),
    "p": (_rng.uniform(0.1, 0.9, (2, 3)), ("batch", "arm")),
    "w": (_rng.uniform(1.1, 3, (2, 3, 4)), ("batch", "arm", "kind")),
    "v": (_rng.normal(size=(2, 1, 4)), ("batch", None, "kind")),
    "root": (_root, ("arm", None, None)),
}


@dataclass(frozen=True)
class Family:
    source: str
    scipy: str | None = None

    def make(self, library, parameters):
        return eval(self.source, {"D": library.distributions, **parameters})

    def twin(self):
        arrays = {name: array for name, (array, _) in PARAMETERS.items()}
        return eval(self.scipy, {**vars(stats), "np": np, "expit": special.expit, **arrays})


def tensors(dtype=gt.float64, device="cpu"):
    return {
        name: gt.parameter(gt.from_numpy(array).to(dtype).to(device).named(*names))
        for name, (array, names) in PARAMETERS.items()
    }


FAMILIES = [
    Family("D.Normal(loc, b)", "norm(loc, b)"),
    Family("D.LogNormal(loc, b / 3)", "lognorm(b / 3, 0, np.exp(loc))"),
    Family("D.HalfNormal(a)", "halfnorm(0, a)"),
    Family("D.Laplace(loc, b)", "laplace(loc, b)"),
    Family("D.Cauchy(loc, 2)", "cauchy(loc, 2)"),
    Family("D.HalfCauchy(a)", "halfcauchy(0, a)"),
    Family("D.Gumbel(loc, b)", "gumbel_r(loc, b)"),
    Family("D.Exponential(a)", "expon(0, 1 / a)"),
    Family("D.Uniform(-a, b)", "uniform(-a, a + b)"),
    Family("D.Gamma(a, b)", "gamma(a, 0, 1 / b)"),
    Family("D.Chi2(a)", "chi2(a)"),
    Family("D.Beta(a, b)", "beta(a, b)"),
    Family("D.StudentT(a + 1, loc, b)", "t(a + 1, loc, b)"),
    Family("D.Poisson(a)", "poisson(a)"),
    Family("D.Bernoulli(p)", "bernoulli(p)"),
    Family("D.Bernoulli(logits=loc)", "bernoulli(expit(loc))"),
    Family("D.Binomial(7, p)", "binom(7, p)"),
    Family("D.NegativeBinomial(b, logits=loc)", "nbinom(b, expit(-loc))"),
    Family("D.Geometric(p)", "geom(p, -1)"),
    Family("D.Multinomial(6, logits=w)"),
    Family("D.Dirichlet(w)"),
    Family("D.Categorical(w)"),
    Family("D.Categorical(logits=w)"),
    Family("D.OneHotCategorical(logits=w)"),
    Family("D.OneHotCategoricalStraightThrough(w)"),
    Family("D.RelaxedBernoulli(b[0], logits=loc)"),
    Family("D.RelaxedOneHotCategorical(b[0], logits=w)"),
    Family("D.MultivariateNormal(v, scale_tril=root.tril())"),
    Family("D.MultivariateNormal(v, root @ root.mT)"),
    Family("D.MultivariateNormal(w, precision_matrix=root[0] @ root[0].mT)"),
    Family("D.Independent(D.Normal(v, w), 1)"),
    Family("D.MixtureSameFamily(D.Categorical(w), D.Normal(v, w))"),
    Family(
        "D.MixtureSameFamily(D.Categorical(w), "
        "D.Independent(D.Laplace(w[..., None] * root[0], 1.0), 1))"
    ),
    Family(
        "D.TransformedDistribution(D.Exponential(b), D.AffineTransform(loc, -2.0))",
        "weibull_max(1, loc, 2 / b)",
    ),
    Family(
        "D.TransformedDistribution(D.Exponential(a), D.PowerTransform(b).inv)",
        "weibull_min(b, 0, a ** (-1 / b))",
    ),
    Family("D.TransformedDistribution(D.Normal(loc, p), [D.TanhTransform(cache_size=1)])"),
    Family("D.TransformedDistribution(D.Normal(loc, p), [D.SoftplusTransform()])"),
    Family(
        "D.TransformedDistribution(D.Normal(v, 1.0), [D.AffineTransform(0.5, w, event_dim=1), "
        "D.ComposeTransform([D.SigmoidTransform(), D.ExpTransform().inv])])"
    ),
]

# Those that a family lacks raise `NotImplementedError`. `x` is a sample, and `u` a probability.
QUANTITIES = [
    *("d.mean", "d.mode", "d.variance", "d.stddev", "d.entropy()", "d.log_prob(x)", "d.cdf(x)"),
    *("d.icdf(u)", "d.enumerate_support()", "d.expand((4, 2, 3)).log_prob(x[0])"),
]


def each_family(families=FAMILIES):
    return pytest.mark.parametrize("family", families, ids=lambda family: family.source[2:60])


def quantity(source, **names):
    try:
        return eval(source, names)
    except NotImplementedError:
        return None
