"""Offline RL with implicit Q-learning."""
from dataclasses import asdict, dataclass

import numpy as np

import gradten as gt

from agent import GaussianPolicy, ImplicitQLearning, TwinQ, mlp
from buffer import PointMass, ReplayBuffer, collect


@dataclass
class TrainConfig:
    seed: int = 0
    buffer_size: int = 200
    batch_size: int = 32
    hidden_dim: int = 16
    max_timesteps: int = 10
    eval_freq: int = 5
    discount: float = 0.99
    tau: float = 0.005
    beta: float = 3.0
    iql_tau: float = 0.7
    lr: float = 3e-3


def eval_actor(env: PointMass, actor: GaussianPolicy, n_episodes: int) -> float:
    returns = []
    for _ in range(n_episodes):
        state, done, total = env.reset(), False, 0.0
        while not done:
            state, reward, done = env.step(actor.act(state))
            total += reward
        returns.append(total)
    return float(np.mean(returns))


def train(config: TrainConfig):
    print(asdict(config))
    gt.manual_seed(config.seed)
    env = PointMass(config.seed)
    state_dim, action_dim = env.state_dim, env.action_dim
    replay_buffer = ReplayBuffer(state_dim, action_dim, config.buffer_size)
    replay_buffer.load_dataset(collect(env, episodes=10))

    actor = GaussianPolicy(state_dim, action_dim, config.hidden_dim)  # bug: actor = GaussianPolicy(state_dim, config.hidden_dim, action_dim)
    qf = TwinQ(state_dim, action_dim, config.hidden_dim)
    vf = mlp([state_dim, config.hidden_dim, config.hidden_dim, 1])
    trainer = ImplicitQLearning(actor, qf, vf, config)

    for t in range(config.max_timesteps):
        log = trainer.train(replay_buffer.sample(config.batch_size))
        if (t + 1) % config.eval_freq == 0:
            print(t + 1, log, f"return {eval_actor(env, actor, 2):.2f}")


if __name__ == "__main__":
    train(TrainConfig())
