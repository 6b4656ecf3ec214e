from typing import Dict, List

import numpy as np

import gradten as gt


class PointMass:
    """The state is position, velocity and time left; the goal is the origin."""

    state_dim = 5
    action_dim = 2
    horizon = 12

    def __init__(self, seed: int):
        self.rng = np.random.default_rng(seed)

    def _obs(self) -> np.ndarray:
        return np.concatenate([self.pos, self.vel, [1 - self.t / self.horizon]])

    def reset(self) -> np.ndarray:
        self.pos, self.vel, self.t = self.rng.uniform(-1, 1, 2), np.zeros(2), 0
        return self._obs()

    def step(self, action: np.ndarray):
        self.vel = 0.8 * self.vel + 0.2 * np.clip(action, -1, 1)
        self.pos = self.pos + 0.3 * self.vel
        self.t += 1
        return self._obs(), -float(np.linalg.norm(self.pos)), self.t >= self.horizon


def collect(env: PointMass, episodes: int) -> Dict[str, np.ndarray]:
    rows = []
    for _ in range(episodes):
        obs, done = env.reset(), False
        while not done:
            action = np.clip(-obs[:2] + 0.3 * env.rng.standard_normal(2), -1, 1)
            next_obs, reward, done = env.step(action)
            rows.append((obs, action, reward, next_obs, done))
            obs = next_obs
    keys = ["observations", "actions", "rewards", "next_observations", "terminals"]
    return {key: np.array(column) for key, column in zip(keys, zip(*rows))}


class ReplayBuffer:
    def __init__(self, state_dim: int, action_dim: int, buffer_size: int):
        self._size = 0
        self._states = gt.zeros((buffer_size, state_dim))
        self._actions = gt.zeros((buffer_size, action_dim))
        self._rewards = gt.zeros((buffer_size, 1))
        self._next_states = gt.zeros((buffer_size, state_dim))
        self._dones = gt.zeros((buffer_size, 1))  # bug: self._dones = gt.zeros((buffer_size, 1), dtype=gt.bool)

    def _to_tensor(self, data: np.ndarray) -> gt.Tensor:
        return gt.tensor(data, dtype=gt.float32)

    def load_dataset(self, data: Dict[str, np.ndarray]):
        n = self._size = data["observations"].shape[0]
        self._states[:n] = self._to_tensor(data["observations"])
        self._actions[:n] = self._to_tensor(data["actions"])
        self._rewards[:n] = self._to_tensor(data["rewards"][..., None])
        self._next_states[:n] = self._to_tensor(data["next_observations"])
        self._dones[:n] = self._to_tensor(data["terminals"][..., None])

    def sample(self, batch_size: int) -> List[gt.Tensor]:
        i = gt.randint(0, self._size, (batch_size,))
        return [self._states[i], self._actions[i], self._rewards[i], self._next_states[i], self._dones[i]]
