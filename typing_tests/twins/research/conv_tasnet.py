#!/usr/bin/env python
"""Conv-TasNet: two-speaker separation with permutation invariant training."""
import math
from itertools import permutations

import gradten as gt
import gradten.nn as nn

EPS = 1e-8


class HParams:
    sample_rate = 800
    segment = 164
    N = 16  # filters in the autoencoder
    L = 8  # length of those filters
    B = 10  # bottleneck channels
    H = 12  # channels in the blocks
    P = 3  # kernel size in the blocks
    X = 3  # blocks
    C = 2  # speakers
    batch_size = 5
    steps = 4
    lr = 2e-3


def mixture_stream(hp):
    t = gt.arange(hp.segment, dtype=gt.float32) / hp.sample_rate
    bands = gt.tensor([40.0, 170.0]).view(1, hp.C, 1)
    while True:
        f0 = bands * (1 + 0.3 * gt.rand(hp.batch_size, hp.C, 1))
        phase = 2 * math.pi * gt.rand(hp.batch_size, hp.C, 1)
        sources = gt.sin(2 * math.pi * f0 * t + phase)
        yield sources.sum(dim=1), sources


class GlobalLayerNorm(nn.Module):
    def __init__(self, channel_size):
        super(GlobalLayerNorm, self).__init__()
        self.gamma = gt.parameter(gt.ones(1, channel_size, 1))  # bug: self.gamma = gt.parameter(gt.ones(channel_size))
        self.beta = gt.parameter(gt.zeros(1, channel_size, 1))

    def forward(self, y):
        mean = y.mean(dim=1, keepdim=True).mean(dim=2, keepdim=True)
        var = gt.pow(y - mean, 2).mean(dim=(1, 2), keepdim=True)
        return self.gamma * (y - mean) / gt.pow(var + EPS, 0.5) + self.beta


class TemporalBlock(nn.Module):
    def __init__(self, in_channels, hidden, kernel_size, dilation):
        super(TemporalBlock, self).__init__()
        padding = (kernel_size - 1) * dilation // 2  # bug: padding = (kernel_size - 1) // 2
        self.net = nn.Sequential(
            nn.Conv1d(in_channels, hidden, 1, bias=False),
            nn.PReLU(),
            GlobalLayerNorm(hidden),
            nn.Conv1d(hidden, hidden, kernel_size, padding=padding, dilation=dilation, groups=hidden),
            nn.PReLU(),
            GlobalLayerNorm(hidden),
            nn.Conv1d(hidden, in_channels, 1, bias=False),
        )

    def forward(self, x):
        return x + self.net(x)


class ConvTasNet(nn.Module):
    def __init__(self, N, L, B, H, P, X, C):
        super(ConvTasNet, self).__init__()
        self.N, self.C = N, C
        self.encoder = nn.Conv1d(1, N, kernel_size=L, stride=L // 2, bias=False)
        blocks = [TemporalBlock(B, H, P, dilation=2**x) for x in range(X)]
        self.separator = nn.Sequential(
            GlobalLayerNorm(N),
            nn.Conv1d(N, B, 1, bias=False),
            *blocks,
            nn.Conv1d(B, C * N, 1, bias=False),
        )
        self.decoder = nn.ConvTranspose1d(N, 1, kernel_size=L, stride=L // 2, bias=False)

    @classmethod
    def from_hparams(cls, hp):
        return cls(hp.N, hp.L, hp.B, hp.H, hp.P, hp.X, hp.C)

    def forward(self, mixture):
        """[M, T] -> [M, C, T]"""
        w = gt.relu(self.encoder(mixture.unsqueeze(1)))  # bug: w = gt.relu(self.encoder(mixture))
        M, N, K = w.shape
        masks = gt.softmax(self.separator(w).view(M, self.C, N, K), dim=1)
        source_w = w.unsqueeze(1) * masks
        est = self.decoder(source_w.reshape(M * self.C, N, K)).view(M, self.C, -1)
        return gt.pad(est, (0, mixture.size(-1) - est.size(-1)))


def si_snr(estimate, target):
    estimate = estimate - estimate.mean(dim=-1, keepdim=True)
    target = target - target.mean(dim=-1, keepdim=True)
    dot = gt.sum(estimate * target, dim=-1, keepdim=True)
    proj = dot * target / (gt.sum(target**2, dim=-1, keepdim=True) + EPS)
    ratio = gt.sum(proj**2, dim=-1) / (gt.sum((estimate - proj) ** 2, dim=-1) + EPS)
    return 10 * gt.log10(ratio + EPS)


def pit_si_snr(estimate, source):
    C = source.size(1)
    pair_wise = si_snr(estimate.unsqueeze(2), source.unsqueeze(1))  # [M, C, C]
    perms = gt.tensor(list(permutations(range(C))))
    perms_one_hot = gt.one_hot(perms, C).float()  # bug: perms_one_hot = gt.one_hot(perms, C)
    snr_set = gt.einsum("bij,pij->bp", pair_wise, perms_one_hot) / C
    max_snr, best = gt.max(snr_set, dim=1)
    return max_snr, perms[best]


class Solver(object):
    def __init__(self, model, hp):
        self.model = model
        self.hp = hp
        self.stream = mixture_stream(hp)
        self.optimizer = gt.optim.Adam(model.parameters(), lr=hp.lr)

    def train(self):
        self.model.train()
        for step, (mixture, sources) in zip(range(self.hp.steps), self.stream):
            max_snr, _ = pit_si_snr(self.model(mixture), sources)
            loss = -max_snr.mean()  # bug: loss = -max_snr
            self.optimizer.zero_grad()
            loss.backward()
            gt.optim.clip_grad_norm_(self.model.parameters(), 5)
            self.optimizer.step()
            print("Iter {0} | Loss {1:.3f}".format(step + 1, loss.item()))

    def evaluate(self):
        self.model.eval()
        mixture, sources = next(self.stream)
        with gt.no_grad():
            max_snr, order = pit_si_snr(self.model(mixture), sources)
            baseline = si_snr(mixture.unsqueeze(1).expand_as(sources), sources).mean(dim=1)
        swapped = (order[:, 0] != 0).sum().item()
        print("SI-SNRi {0:.2f} dB, {1} swapped".format((max_snr - baseline).mean().item(), swapped))


if __name__ == "__main__":
    gt.manual_seed(0)
    hparams = HParams()
    solver = Solver(ConvTasNet.from_hparams(hparams), hparams)
    solver.train()
    solver.evaluate()
