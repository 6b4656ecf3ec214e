# Single-file PPO with GAE on a vectorised point-mass task.
import math
from dataclasses import dataclass

import numpy as np

import gradten as gt
import gradten.nn as nn
import gradten.optim as optim


@dataclass
class Args:
    seed: int = 1
    num_envs: int = 5
    num_steps: int = 12
    num_iterations: int = 2
    update_epochs: int = 2
    minibatch_size: int = 20
    learning_rate: float = 3e-4
    gamma: float = 0.99
    gae_lambda: float = 0.95
    clip_coef: float = 0.2
    ent_coef: float = 0.01
    vf_coef: float = 0.5
    max_grad_norm: float = 0.5


class PointMassEnv:
    obs_dim = 6
    act_dim = 2

    def __init__(self, n, seed):
        self.n = n
        self.rng = np.random.default_rng(seed)
        self.reset()

    def _obs(self):
        return np.concatenate([self.pos, self.vel, self.goal - self.pos], axis=1)

    def reset(self):
        self.pos = self.rng.uniform(-1, 1, (self.n, 2))
        self.vel = np.zeros((self.n, 2))
        self.goal = self.rng.uniform(-1, 1, (self.n, 2))
        return self._obs()

    def step(self, action):
        self.vel = 0.9 * self.vel + 0.1 * np.clip(action, -1, 1)
        self.pos = self.pos + self.vel
        dist = np.linalg.norm(self.goal - self.pos, axis=1)
        done = (dist < 0.1) | (dist > 2.5)
        self.pos[done] = 0.0
        return self._obs(), -dist, done


def layer_init(layer, std=math.sqrt(2), bias_const=0.0):
    nn.init.orthogonal_(layer.weight, std)
    nn.init.constant_(layer.bias, bias_const)
    return layer


class Agent(nn.Module):
    def __init__(self, envs):
        super().__init__()
        self.critic = nn.Sequential(
            layer_init(nn.Linear(envs.obs_dim, 32)),
            nn.Tanh(),
            layer_init(nn.Linear(32, 1), std=1.0),
        )
        self.actor_mean = nn.Sequential(
            layer_init(nn.Linear(envs.obs_dim, 32)),
            nn.Tanh(),
            layer_init(nn.Linear(32, 16)),
            nn.Tanh(),
            layer_init(nn.Linear(16, envs.act_dim), std=0.01),  # bug: layer_init(nn.Linear(32, envs.act_dim), std=0.01),
        )
        self.actor_logstd = gt.parameter(gt.zeros(1, envs.act_dim))

    def get_value(self, x):
        return self.critic(x)

    def get_action_and_value(self, x, action=None):
        mean = self.actor_mean(x)
        logstd = self.actor_logstd.expand_as(mean)
        std = gt.exp(logstd)
        if action is None:
            action = mean + std * gt.randn_like(mean)
        logprob = -0.5 * ((action - mean) / std) ** 2 - logstd - 0.5 * math.log(2 * math.pi)
        entropy = logstd + 0.5 * math.log(2 * math.pi * math.e)
        return action, logprob.sum(1), entropy.sum(1), self.critic(x)  # bug: return action, logprob, entropy.sum(1), self.critic(x)


if __name__ == "__main__":
    args = Args()
    np.random.seed(args.seed)
    gt.manual_seed(args.seed)
    batch_size = args.num_envs * args.num_steps

    envs = PointMassEnv(args.num_envs, args.seed)
    agent = Agent(envs)
    optimizer = optim.Adam(agent.parameters(), lr=args.learning_rate, eps=1e-5)

    obs = gt.zeros((args.num_steps, args.num_envs, envs.obs_dim))
    actions = gt.zeros((args.num_steps, args.num_envs, envs.act_dim))
    logprobs = gt.zeros((args.num_steps, args.num_envs))
    rewards = gt.zeros((args.num_steps, args.num_envs))
    dones = gt.zeros((args.num_steps, args.num_envs))
    values = gt.zeros((args.num_steps, args.num_envs))

    next_obs = gt.from_numpy(envs.reset()).float()  # bug: next_obs = gt.from_numpy(envs.reset())
    next_done = gt.zeros(args.num_envs)

    for iteration in range(1, args.num_iterations + 1):
        optimizer.param_groups[0]["lr"] = (1.0 - (iteration - 1.0) / args.num_iterations) * args.learning_rate
        for step in range(args.num_steps):
            obs[step] = next_obs
            dones[step] = next_done
            with gt.no_grad():
                action, logprob, _, value = agent.get_action_and_value(next_obs)
                values[step] = value.flatten()
            actions[step] = action
            logprobs[step] = logprob
            ob, reward, done = envs.step(action.cpu().numpy())
            rewards[step] = gt.tensor(reward, dtype=gt.float32)
            next_obs = gt.tensor(ob, dtype=gt.float32)
            next_done = gt.tensor(done).float()  # bug: next_done = gt.tensor(done)

        with gt.no_grad():
            next_value = agent.get_value(next_obs).reshape(-1)
            advantages = gt.zeros_like(rewards)
            lastgaelam = gt.zeros(args.num_envs)
            for t in reversed(range(args.num_steps)):
                if t == args.num_steps - 1:
                    nextnonterminal = 1.0 - next_done
                    nextvalues = next_value
                else:
                    nextnonterminal = 1.0 - dones[t + 1]
                    nextvalues = values[t + 1]
                delta = rewards[t] + args.gamma * nextvalues * nextnonterminal - values[t]
                lastgaelam = delta + args.gamma * args.gae_lambda * nextnonterminal * lastgaelam
                advantages[t] = lastgaelam
            returns = advantages + values

        b_obs = obs.reshape(-1, envs.obs_dim)
        b_actions = actions.reshape(-1, envs.act_dim)
        b_logprobs, b_advantages, b_returns = logprobs.reshape(-1), advantages.reshape(-1), returns.reshape(-1)

        for epoch in range(args.update_epochs):
            b_inds = gt.randperm(batch_size)
            for start in range(0, batch_size, args.minibatch_size):
                mb_inds = b_inds[start : start + args.minibatch_size]
                _, newlogprob, entropy, newvalue = agent.get_action_and_value(b_obs[mb_inds], b_actions[mb_inds])
                ratio = (newlogprob - b_logprobs[mb_inds]).exp()
                mb_adv = b_advantages[mb_inds]
                mb_adv = (mb_adv - mb_adv.mean()) / (mb_adv.std() + 1e-8)
                pg_loss = gt.max(-mb_adv * ratio, -mb_adv * gt.clamp(ratio, 1 - args.clip_coef, 1 + args.clip_coef)).mean()
                v_loss = 0.5 * gt.mse_loss(newvalue.view(-1), b_returns[mb_inds])  # bug: v_loss = 0.5 * gt.mse_loss(newvalue, b_returns[mb_inds])
                loss = pg_loss - args.ent_coef * entropy.mean() + v_loss * args.vf_coef
                optimizer.zero_grad()
                loss.backward()
                optim.clip_grad_norm_(agent.parameters(), args.max_grad_norm)
                optimizer.step()
        print(f"iteration={iteration} value_loss={v_loss.item():.3f} reward={rewards.mean().item():.3f}")

    eval_envs = PointMassEnv(3, args.seed + 1)
    ob, episodic_return = eval_envs.reset(), 0.0
    for _ in range(10):
        with gt.no_grad():
            greedy = agent.actor_mean(gt.tensor(ob, dtype=gt.float32))
        ob, reward, _ = eval_envs.step(greedy.numpy())
        episodic_return += reward.mean()
    print(f"eval return={episodic_return:.3f}")
