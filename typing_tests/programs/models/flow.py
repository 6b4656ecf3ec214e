"""A normalising flow of couplings, activation norms and a reflection."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import gradten as gt
from gradten import Float, Size, Tensor, nn

Points = Float[Tensor, "n d"]
LogDet = Float[Tensor, "n"]


class Bijection(nn.Module, ABC):
    @abstractmethod
    def forward(self, x: Points) -> tuple[Points, LogDet]: ...

    @abstractmethod
    def inverse(self, z: Points) -> Points: ...


class Coupling(Bijection):
    def __init__(self, d: Size, hidden: int = 8) -> None:
        super().__init__()
        self.half = d // 2
        self.net = nn.Sequential(nn.Linear(d // 2, hidden), nn.Tanh(), nn.Linear(hidden, 2 * (d - d // 2)))
        nn.init.zeros_(self.net[-1].weight)

    def forward(self, x: Points) -> tuple[Points, LogDet]:
        a, b = x[:, : self.half], x[:, self.half :]
        s, t = self.net(a).chunk(2, dim=1)
        s = gt.tanh(s)
        return gt.cat([a, b * s.exp() + t], dim=1).flip(1), s.sum(1)

    def inverse(self, z: Points) -> Points:
        a, b = z.flip(1).split([self.half, z.size(1) - self.half], dim=1)
        s, t = self.net(a).chunk(2, dim=1)
        return gt.cat([a, (b - t) * gt.exp(-s.tanh())], -1)


class ActNorm(Bijection):
    def __init__(self, d: Size) -> None:
        super().__init__()
        self.loc = gt.parameter(gt.zeros(1, d))
        self.log_scale = gt.parameter(gt.zeros(1, d))
        self.ready = False

    def forward(self, x: Points) -> tuple[Points, LogDet]:
        if not self.ready:
            std, mean = gt.std_mean(x, dim=0, keepdim=True)
            self.loc.assign(-mean)
            self.log_scale.assign(-gt.log(std + 1e-6))
            self.ready = True
        return (x + self.loc) * self.log_scale.exp(), self.log_scale.sum().expand(x.size(0))

    def inverse(self, z: Points) -> Points:
        return z * gt.exp(-self.log_scale) - self.loc


class Mix(Bijection):
    def __init__(self, d: Size) -> None:
        super().__init__()
        self.v = gt.parameter(gt.randn(d))

    def forward(self, x: Points) -> tuple[Points, LogDet]:
        return x - 2 * gt.outer(x @ self.v, self.v) / self.v.dot(self.v), x.new_zeros(len(x))

    def inverse(self, z: Points) -> Points:
        return self.forward(z)[0]


class Flow(nn.Module):
    def __init__(self, steps: Sequence[Bijection]) -> None:
        super().__init__()
        self.steps = nn.ModuleList(steps)

    def log_prob(self, x: Points) -> LogDet:
        total = 0
        for step in self.steps:
            x, log_det = step(x)
            total += log_det
        return total - 0.5 * (x**2 + math.log(2 * math.pi)).sum(-1)

    def inverse(self, z: Points) -> Points:
        for step in self.steps[::-1]:
            z = step.inverse(z)
        return z


flow = Flow([ActNorm(3), Mix(3), Coupling(3), Coupling(3)])
angle = gt.rand(16) * 2 * math.pi
data = gt.stack([angle.cos(), angle.sin(), angle], dim=1) + 0.05 * gt.randn(16, 3)
for _ in range(2):
    flow.zero_grad()
    nll = -flow.log_prob(data).mean()
    nll.backward()
    for p in flow.parameters():
        if p.grad is not None:
            p.assign(p - 0.01 * p.grad)
z = data
for step in flow.steps:
    z, _ = step(z)
assert gt.allclose(flow.inverse(z), data, atol=1e-3)
