"""Double DQN with a duelling head, a replay buffer and a target network."""

import random
from collections import deque, namedtuple
from copy import deepcopy

import numpy as np

import gradten as gt
from gradten import nn

Transition = namedtuple("Transition", ("state", "action", "reward", "next_state", "done"))


class Corridor:
    def reset(self):
        self.at = np.zeros(3)
        return self.at.copy()

    def step(self, action):
        self.at += [action - 0.5, 0.1, 0.0]
        return self.at.copy(), float(action), bool(abs(self.at[0]) > 1)


class Duelling(nn.Module):
    def __init__(self, n_obs: int, n_actions: int):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(n_obs, 8), nn.ReLU())
        self.value, self.advantage = nn.Linear(8, 1), nn.Linear(8, n_actions)

    def forward(self, obs: gt.Tensor):
        h = self.body(obs)
        a = self.advantage(h)
        return self.value(h) + a - a.mean(dim=-1, keepdim=True)


class Agent:
    def __init__(self, n_obs: int, n_actions: int, gamma: float = 0.99) -> None:
        self.online = Duelling(n_obs, n_actions)
        self.target = deepcopy(self.online).freeze()
        self.memory: deque[Transition] = deque(maxlen=50)
        self.n_actions, self.gamma = n_actions, gamma

    def act(self, state: np.ndarray, eps: float) -> int:
        if random.random() < eps:
            return random.randrange(self.n_actions)
        with gt.no_grad():
            return self.online(gt.as_tensor(state, dtype=gt.float32).unsqueeze(0)).argmax(dim=1).item()

    def learn(self, batch_size: int) -> float:
        batch = Transition(*zip(*random.sample(self.memory, batch_size), strict=True))
        states = gt.tensor(np.array(batch.state), dtype=gt.float32)
        actions = gt.tensor(batch.action).unsqueeze(1)
        rewards = gt.tensor(batch.reward)
        following = gt.stack([gt.from_numpy(s).float() for s in batch.next_state])
        done = gt.tensor(batch.done, dtype=gt.bool)

        q = self.online(states).gather(1, actions).squeeze(1)
        with gt.no_grad():
            best = self.online(following).max(1, keepdim=True).indices
            future = self.target(following).gather(1, best).squeeze(-1)
            wanted = rewards + self.gamma * future * (1 - done.float())
            assert gt.equal(wanted, rewards + self.gamma * future * ~done)
        loss = gt.smooth_l1_loss(q, wanted)
        self.online.zero_grad()
        loss.backward()
        for p, slow in zip(self.online.parameters(), self.target.parameters(), strict=True):
            p.assign(p - 0.01 * p.grad.clamp(-1, 1))
            slow.assign(0.995 * slow + 0.005 * p)
        return loss.item()


def project(probs: gt.Tensor, rewards: gt.Tensor, low: float = -1.0, high: float = 1.0) -> gt.Tensor:
    """Put a shifted distribution of returns back on its atoms."""
    atoms = probs.shape[1]
    support = gt.linspace(low, high, atoms)
    position = ((rewards.unsqueeze(1) + 0.9 * support).clamp(low, high) - low) / (high - low) * (atoms - 1)
    lower = position.floor().long()
    upper = (lower + 1).clamp(0, atoms - 1)
    share = position - lower.float()
    return gt.zeros_like(probs).scatter_add(1, lower, probs * (1 - share)).scatter_add(1, upper, probs * share)


random.seed(0)
env, agent = Corridor(), Agent(3, 2)
state = env.reset()
for t in range(7):
    action = agent.act(state, eps=0.5)
    following, reward, done = env.step(action)
    agent.memory.append(Transition(state, action, reward, following, done))
    state = env.reset() if done else following
    if t >= 5:
        assert agent.learn(4) >= 0
assert gt.allclose(project(gt.rand(4, 5).softmax(1), gt.randn(4)).sum(1), gt.ones(4))
