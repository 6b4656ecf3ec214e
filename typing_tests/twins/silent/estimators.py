"""Gradient estimators that use `sample` on purpose, and densities of all pairs."""

import gradten as gt
import gradten.distributions as D
from gradten import nn

x, y, r = gt.randn(16, 5), gt.randn(16), gt.randn(16)


def policy():
    h = nn.Linear(5, 4)(x)
    return D.Normal(h[:, :2], h[:, 2:].exp())


def vargrad():
    q = policy()
    z = q.sample()
    w = q.log_prob(z).sum(-1) - D.Normal(nn.Linear(2, 5)(z), 1.0).log_prob(x).sum(-1)
    w.var().backward()


def nvil():
    q = policy()
    z = q.sample()
    lq = q.log_prob(z).sum(-1)
    lp = D.Normal(nn.Linear(2, 5)(z), 1.0).log_prob(x).sum(-1)
    (-(lp - lq).mean() - ((lp - lq).detach() * lq).mean()).backward()


def score_kl():
    q = policy()
    z = q.sample()
    rec = (nn.Linear(2, 5)(z) - x).square().sum(-1)
    (rec + rec.detach() * q.log_prob(z).sum(-1) + D.kl_divergence(q, D.Normal(0.0, 1.0)).sum(-1)).mean().backward()


def wake_sleep():
    q = policy()
    z = q.sample()
    (-D.Normal(nn.Linear(2, 5)(z), 1.0).log_prob(x).sum()).backward()


def scheduled():
    q = policy()
    z = q.sample()
    n = D.Normal(nn.Linear(2, 2)(z), 1.0)
    (-q.log_prob(x[:, :2]).sum() - n.log_prob(x[:, 2:4]).sum() - q.entropy().sum()).backward()


def autoregressive():
    q = policy()
    z = q.sample()
    n = D.Normal(nn.Linear(2, 2)(z), 1.0)
    a = n.sample()
    lp = q.log_prob(z).sum(-1) + n.log_prob(a).sum(-1)
    (-(lp * r).mean() - 0.01 * (q.entropy() + n.entropy()).mean()).backward()


def episode():
    q = policy()
    z = q.sample()
    n = D.Normal(nn.Linear(2, 2)(z), 1.0)
    a = n.sample()
    R = r.sum().item()
    (-(q.log_prob(z).sum() + n.log_prob(a).sum()) * R - 0.01 * n.entropy().sum()).backward()


def a2c_q():
    q = policy()
    z = q.sample()
    v = nn.Linear(2, 1)(z).squeeze(1)
    (-(q.log_prob(z).sum(-1) * v.detach()).mean() + gt.mse_loss(v, r) - q.entropy().mean()).backward()


def by_hand():
    q = policy()
    z = q.sample()
    lp = -(((z - q.loc) / q.scale) ** 2) / 2 - q.scale.log()
    (-(lp.sum(-1) * r).mean() - 0.01 * q.entropy().mean()).backward()


def gflow():
    q = policy()
    z = q.sample()
    b = D.Normal(nn.Linear(2, 5)(z), 1.0)
    ((q.log_prob(z).sum(-1) - b.log_prob(x).sum(-1) - r) ** 2).mean().backward()


def two_passes():
    q = policy()
    z = q.sample()
    lq = q.log_prob(z).sum(-1)
    rec = (nn.Linear(2, 5)(z) - x).square().sum(-1)
    (rec + D.kl_divergence(q, D.Normal(0.0, 1.0)).sum(-1)).mean().backward(retain_graph=True)
    (rec.detach() * lq).mean().backward()


def pairs():
    lp = policy().log_prob(x[:, :2]).sum(-1)
    (lp[:, None] - lp).sigmoid()
    (lp.unsqueeze(1) - lp.unsqueeze(0)).sigmoid()
    D.Normal(y[:, None], 1.0).log_prob(y)
    D.Normal(y.view(-1, 1) * 2, 1.0).log_prob(y)
    logw = policy().log_prob(x[:, :2])
    logw - logw.logsumexp(1, True)


def scaled_prob():
    D.Categorical(logits=(nn.Linear(5, 4)(x).softmax(-1) + 1e-8).log())
    D.Categorical(nn.Linear(5, 4)(x).exp())


def pathwise():
    q = policy()
    z = q.rsample()  # silent bug: z = q.sample()
    (gt.mse_loss(nn.Linear(2, 5)(z), x) + 0.1 * D.kl_divergence(q, D.Normal(0.0, 1.0)).mean()).backward()


def only_samples():
    policy().rsample().square().sum().backward()  # bug: policy().sample().square().sum().backward()


for f in (vargrad, nvil, score_kl, wake_sleep, scheduled, autoregressive, episode, a2c_q, by_hand, gflow, two_passes, pairs, scaled_prob, pathwise, only_samples):
    f()
