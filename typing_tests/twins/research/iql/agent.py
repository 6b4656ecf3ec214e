import copy
import math

import gradten as gt
from gradten import nn


def mlp(dims, activation=nn.ReLU, output_activation=None):
    layers = []
    for i in range(len(dims) - 2):
        layers += [nn.Linear(dims[i], dims[i + 1]), activation()]
    layers.append(nn.Linear(dims[-2], dims[-1]))
    if output_activation is not None:
        layers.append(output_activation())
    return nn.Sequential(*layers)


class TwinQ(nn.Module):
    def __init__(self, state_dim: int, action_dim: int, hidden_dim: int, n_hidden: int = 2):
        super().__init__()
        dims = [state_dim + action_dim, *([hidden_dim] * n_hidden), 1]
        self.q1, self.q2 = mlp(dims), mlp(dims)

    def both(self, state, action):
        sa = gt.cat([state, action], 1)
        return self.q1(sa).squeeze(-1), self.q2(sa).squeeze(-1)

    def forward(self, state, action):
        return gt.minimum(*self.both(state, action))


class GaussianPolicy(nn.Module):
    def __init__(self, state_dim: int, act_dim: int, hidden_dim: int):
        super().__init__()
        self.net = mlp([state_dim, hidden_dim, act_dim], output_activation=nn.Tanh)
        self.log_std = gt.parameter(gt.zeros(act_dim))

    def log_prob(self, obs, action):
        log_std = self.log_std.clamp(-5.0, 2.0)
        z = (action - self.net(obs)) / log_std.exp()
        return (-0.5 * z**2 - log_std - 0.5 * math.log(2 * math.pi)).sum(-1)  # bug: return -0.5 * z**2 - log_std - 0.5 * math.log(2 * math.pi)

    @gt.no_grad()
    def act(self, state):
        state = gt.tensor(state.reshape(1, -1), dtype=gt.float32)  # bug: state = gt.tensor(state.reshape(1, -1))
        return self.net(state).numpy().flatten()


class ImplicitQLearning:
    def __init__(self, actor, qf, vf, config):
        self.actor, self.qf, self.vf, self.config = actor, qf, vf, config
        self.q_target = copy.deepcopy(qf).requires_grad_(False)
        self.optimizers = {
            name: gt.optim.Adam(net.parameters(), lr=config.lr)
            for name, net in [("actor", actor), ("q", qf), ("v", vf)]
        }

    def _step(self, name, loss):
        self.optimizers[name].zero_grad()
        loss.backward()
        self.optimizers[name].step()
        return loss.item()

    def train(self, batch):
        observations, actions, rewards, next_observations, dones = batch
        cfg, log = self.config, {}
        with gt.no_grad():
            next_v = self.vf(next_observations).squeeze(-1)
            target_q = self.q_target(observations, actions)

        adv = target_q - self.vf(observations).squeeze(-1)
        log["v"] = self._step("v", gt.mean(gt.abs(cfg.iql_tau - (adv < 0).float()) * adv**2))

        targets = rewards.squeeze(-1) + (1.0 - dones.squeeze(-1)) * cfg.discount * next_v
        qs = self.qf.both(observations, actions)
        log["q"] = self._step("q", sum(gt.mse_loss(q, targets) for q in qs) / len(qs))
        for target, source in zip(self.q_target.parameters(), self.qf.parameters()):
            target.data.copy_((1 - cfg.tau) * target.data + cfg.tau * source.data)

        exp_adv = gt.exp(cfg.beta * adv.detach()).clamp(max=100.0)  # bug: exp_adv = gt.exp(cfg.beta * adv).clamp(max=100.0)
        log["actor"] = self._step("actor", -gt.mean(exp_adv * self.actor.log_prob(observations, actions)))
        return log
