"""Distributions under shape strings, and with arguments of which nothing is known."""

import gradten as gt
from gradten import Float, Int64, Tensor
from gradten import distributions as D


def squashed(loc: Float[Tensor, "*b d"], bound: Float[Tensor, "d"]) -> Float[Tensor, "*b"]:
    normal = D.Independent(D.Normal(loc, 1.0), 1)
    policy = D.TransformedDistribution(normal, [D.TanhTransform(), D.AffineTransform(0.0, bound)])
    reveal_type(policy.sample((3,)))  # is: Float[3, *b, d]
    score = policy.log_prob(policy.rsample())
    reveal_type(score)  # is: Float[*b]
    return score


def tokens(logits: Float[Tensor, "b t vocab"], chosen: Int64[Tensor, "b t"]) -> Tensor:
    score = D.Categorical(logits=logits).log_prob(chosen)
    reveal_type(score)  # is: Float[b, t]
    return score


def mixture(w: Float[Tensor, "b k"], m: Float[Tensor, "b k d"], root: Float[Tensor, "k d d"]) -> None:
    model = D.MixtureSameFamily(D.Categorical(logits=w), D.MultivariateNormal(m, scale_tril=root))
    reveal_type(model.sample((2,)))  # is: Float[2, b, d]


def unsummed(a: Float[Tensor, "b d"], advantage: Float[Tensor, "b"]) -> None:
    D.Beta(a, 1.0).entropy() * advantage  # static tensor-shape: mul: sizes differ: d and b...


def any_distribution(d: D.Distribution, q: D.Normal, c: D.Categorical) -> Tensor:
    return d.log_prob(d.rsample()) + d.mean + D.kl_divergence(d, q) + c.log_prob(c.sample())


def unknown(loc, scale, logits, covariance, count):
    normal = D.Independent(D.Normal(loc, scale), count)
    model = D.MixtureSameFamily(D.Categorical(logits=logits), D.MultivariateNormal(loc, covariance))
    return D.kl_divergence(normal, normal) + model.log_prob(model.sample((count,)))


assert squashed(gt.zeros(4, 5, 2), gt.ones(2)).shape == (4, 5)
