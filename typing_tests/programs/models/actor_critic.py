"""PPO with generalised advantages, for discrete and for continuous actions."""

import math
from dataclasses import dataclass

import numpy as np

import gradten as gt
from gradten import Bool, Float, Int, Size, Tensor, WithGradient, WithoutGradient, nn


def layer_init(layer: nn.Linear, std: float = math.sqrt(2)) -> nn.Linear:
    nn.init.orthogonal_(layer.weight, std)
    nn.init.constant_(layer.bias, 0.0)
    return layer


class ActorCritic(nn.Module):
    def __init__(self, obs: Size, actions: Size) -> None:
        super().__init__()
        self.critic = nn.Sequential(layer_init(nn.Linear(obs, 8)), nn.Tanh(), layer_init(nn.Linear(8, 1), 1.0))
        self.actor = nn.Sequential(nn.Linear(obs, 8), nn.Tanh(), nn.Linear(8, actions))
        self.log_std = gt.parameter(gt.zeros(actions))

    def value(self, x: Float[Tensor, "*batch obs"]) -> Float[Tensor, "*batch"]:
        return self.critic(x).squeeze(-1)

    def act(
        self, x: Float[Tensor, "batch obs"], action: Int[Tensor, "batch"] | None = None
    ) -> tuple[Int[Tensor, "batch"], Float[Tensor, "batch"], Float[Tensor, "batch"]]:
        logp = self.actor(x).log_softmax(-1)
        if action is None:
            action = gt.multinomial(logp.exp(), 1).squeeze(1)
        return action, logp.gather(1, action[:, None])[:, 0], -(logp.exp() * logp).sum(-1)

    def squashed(self, x: Float[Tensor, "*batch obs"]) -> tuple[Float[Tensor, "*batch actions"], Float[Tensor, "*batch"]]:
        mean = self.actor(x)
        std = self.log_std.exp().expand_as(mean)
        u = mean + std * gt.randn(*mean.shape)
        logp = -((u - mean) ** 2) / (2 * std**2) - self.log_std - math.log(math.sqrt(2 * math.pi))
        logp -= 2 * (np.log(2) - u - gt.softplus(-2 * u))
        return gt.tanh(u), logp.sum(-1)


def gae(
    rewards: Float[Tensor, "time env"], values: Float[Tensor, "time+1 env"], done: Bool[Tensor, "time env"], gamma: float = 0.99, lam: float = 0.95
) -> Float[Tensor, "time env"]:
    alive = 1.0 - done.float()
    deltas = rewards + gamma * values[1:] * alive - values[:-1]
    last, out = 0.0, []
    for t in reversed(range(len(rewards))):
        last = deltas[t] + gamma * lam * alive[t] * last
        out.insert(0, last)
    return gt.stack(out)


@dataclass
class Rollout:
    obs: Float[Tensor, "n obs"]
    actions: Int[Tensor, "n"]
    logp: Float[Tensor[WithoutGradient], "n"]
    advantages: Float[Tensor[WithoutGradient], "n"]
    returns: Float[Tensor[WithoutGradient], "n"]


def ppo_loss(agent: ActorCritic, data: Rollout, picked: np.ndarray, clip: float = 0.2) -> tuple[Float[Tensor[WithGradient], ""], dict[str, float]]:
    _, logp, entropy = agent.act(data.obs[picked], data.actions[picked])
    ratio = (logp - data.logp[picked]).exp()
    adv = data.advantages[picked]
    adv = (adv - adv.mean()) / (adv.std() + 1e-8)
    policy = -gt.min(ratio * adv, gt.clamp(ratio, 1 - clip, 1 + clip) * adv).mean()
    value = 0.5 * ((agent.value(data.obs[picked]) - data.returns[picked]) ** 2).mean()
    return policy + value - 0.01 * entropy.mean(), {"clipped": ((ratio - 1.0).abs() > clip).float().mean().item()}


T, N = 4, 3
agent = ActorCritic(obs=5, actions=2)
observations = gt.randn(T + 1, N, 5)
with gt.no_grad():
    steps = [agent.act(o) for o in observations[:-1]]
    values = agent.value(observations).detach()
actions, logps, _ = (gt.stack(column) for column in zip(*steps, strict=True))
advantages = gae(gt.randn(T, N), values, gt.rand(T, N) < 0.2)
data = Rollout(observations[:T].flatten(0, 1), actions.flatten(), logps.detach().reshape(-1), advantages.view(T * N), (advantages + values[:T]).view(-1))
for picked in np.array_split(np.random.default_rng(0).permutation(T * N), 2):
    loss, info = ppo_loss(agent, data, picked)
    loss = loss + 0.01 * agent.squashed(observations)[1].mean()
    agent.zero_grad()
    loss.backward()
    for p in agent.parameters():
        p.assign(p - 3e-3 * p.grad)
    assert 0 <= info["clipped"] <= 1
