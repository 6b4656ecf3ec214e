"""Policies, a VAE, a flow and a mixture density, as people write them with distributions."""

import math

import gradten as gt
import gradten.distributions as D
from gradten import nn
from gradten.distributions import Categorical, Independent, constraints, kl_divergence
from gradten.distributions.kl import register_kl
from gradten.distributions.normal import Normal
from gradten.distributions.transforms import TanhTransform, Transform
from gradten.distributions.utils import broadcast_all

obs, advantage, old = gt.randn(16, 5), gt.randn(16), gt.randn(16)


class Policy(nn.Module):
    def __init__(self, actions):
        super().__init__()
        self.mu, self.log_std = nn.Linear(5, actions), nn.Linear(5, actions)

    def forward(self, obs):
        return Normal(self.mu(obs), self.log_std(obs).exp())  # bug: return Normal(self.mu(obs), self.log_std(obs))


def ppo():
    dist = Policy(3)(obs)
    action = dist.sample()
    ratio = (dist.log_prob(action).sum(-1) - old).exp()  # bug: ratio = (dist.log_prob(action) - old).exp()
    clipped = ratio.clamp(0.8, 1.2) * advantage  # silent bug: clipped = ratio.clamp(0.8, 1.2) * advantage[:, None]
    (-gt.minimum(ratio * advantage, clipped).mean() - 0.01 * dist.entropy().mean()).backward()


def reinforce():
    dist = Policy(1)(obs)
    action = dist.sample()
    score = dist.log_prob(action).squeeze(-1)  # silent bug: score = dist.log_prob(action)
    value = nn.Linear(1, 1)(action).squeeze(-1)
    (-(score * advantage).mean() + gt.mse_loss(value, old) - dist.entropy().mean()).backward()


def discrete():
    logits = nn.Linear(5, 4)(obs)
    dist = Categorical(logits=logits)  # bug: dist = Categorical(logits)
    other = Categorical(logits.softmax(-1))  # silent bug: other = Categorical(logits=logits.softmax(-1))
    action = dist.sample().unsqueeze(1).clone()
    score = dist.log_prob(action[:, 0])  # silent bug: score = dist.log_prob(action)
    kl_divergence(dist, other)  # bug: kl_divergence(dist, Categorical(gt.ones(5)))
    dist.sample((2,))  # bug: dist.rsample((2,))
    (score * 2.5).sum().backward()


def sac():
    policy, critic, alpha = Policy(3), nn.Linear(8, 1), gt.tensor(0.2)
    dist = D.TransformedDistribution(Independent(policy(obs), 1), [TanhTransform(cache_size=1)])  # bug: dist = D.TransformedDistribution(Independent(policy(obs), 3), [TanhTransform()])
    with gt.no_grad():
        after = dist.sample()
        target = critic(gt.cat([obs, after], 1)).squeeze(1) - alpha * dist.log_prob(after)
    gt.mse_loss(critic(gt.cat([obs, dist.sample()], 1)).squeeze(1), target).backward()
    action = dist.rsample()  # silent bug: action = dist.sample()
    value = critic(gt.cat([obs, action], 1)).squeeze(1)  # silent bug: value = critic(gt.cat([obs, action], 1))
    (alpha * dist.log_prob(action) - value).mean().backward()


def vae():
    posterior, decoder, x = Policy(2)(obs), nn.Linear(2, 5), (obs > 0).float()
    z = posterior.rsample()  # silent bug: z = posterior.sample()
    fit = D.Bernoulli(logits=decoder(z)).log_prob(x).sum(-1)  # bug: fit = D.Bernoulli(logits=decoder(z)).log_prob(x[:, :4]).sum(-1)
    divergence = kl_divergence(posterior, Normal(0.0, 1.0)).sum(-1)  # bug: divergence = kl_divergence(posterior, D.Poisson(1.0)).sum(-1)
    (divergence - fit).mean().backward()


class Coupling(Transform):
    bijective = True
    domain = codomain = constraints.real_vector

    def __init__(self, net):
        super().__init__()
        self.net = net

    def _call(self, x):
        return gt.cat([x[..., :2], x[..., 2:] * self.net(x[..., :2]).exp()], -1)

    def _inverse(self, y):
        return gt.cat([y[..., :2], y[..., 2:] / self.net(y[..., :2]).exp()], -1)  # bug: return gt.cat([y[..., :2], y[..., 2:] / self.net(y[..., 2:]).exp()], -1)

    def log_abs_det_jacobian(self, x, y):
        return self.net(x[..., :2]).sum(-1)  # bug: return self.net(x[..., :2])


def flow():
    base = D.MultivariateNormal(gt.zeros(5), gt.eye(5))  # bug: base = D.MultivariateNormal(gt.zeros(5), gt.eye(4))
    model = D.TransformedDistribution(base, [Coupling(nn.Linear(2, 3)) for _ in range(2)])
    (-model.log_prob(obs).mean()).backward()
    assert model.sample((7,)).shape == (7, 5)


def mixture_density():
    weights, means, scales = nn.Linear(5, 12)(obs).chunk(3, -1)
    components = Normal(means, gt.softplus(scales))  # bug: components = Independent(Normal(means, gt.softplus(scales)), 1)
    model = D.MixtureSameFamily(Categorical(logits=weights), components)
    (-model.log_prob(old).mean()).backward()  # silent bug: (-model.log_prob(obs[:, :1]).mean()).backward()
    Normal(old, 0.3).log_prob(old[:, None]).logsumexp(1)


class Logistic(D.Distribution):
    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True

    def __init__(self, loc, scale, validate_args=None):
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    def rsample(self, sample_shape=()):
        return self.loc + self.scale * gt.rand(self._extended_shape(sample_shape)).logit(1e-6)

    def log_prob(self, value):
        self._validate_sample(value)
        z = (value - self.loc) / self.scale
        return -z - 2 * gt.softplus(-z) - self.scale.log()


@register_kl(Logistic, Normal)
def logistic_to_normal(p, q):
    squares = (p.loc - q.loc) ** 2 + (math.pi * p.scale) ** 2 / 3
    return squares / (2 * q.variance) + (q.scale / p.scale).log() + math.log(2 * math.pi) / 2 - 2


def own_distribution():
    dist = Logistic(obs, 2.0)  # bug: dist = Logistic(obs, old)
    Independent(dist, 1).log_prob(dist.sample((3,))) * advantage  # bug: dist.log_prob(dist.sample((3,))) * advantage
    kl_divergence(dist, Normal(0.0, 1.0)).sum(1) * advantage  # bug: kl_divergence(dist, Normal(0.0, 1.0)) * advantage
    try:
        kl_divergence(dist, dist)
    except NotImplementedError:
        pass


gt.manual_seed(0)
for part in (ppo, reinforce, discrete, sac, vae, flow, mixture_density, own_distribution):
    part()
