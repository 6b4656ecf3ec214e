"""A selective state-space scan, and linear attention in its parallel and recurrent forms."""

from __future__ import annotations

from dataclasses import dataclass

import gradten as gt
from gradten import Float, Size, Tensor, nn, rearrange


@dataclass
class MambaConfig(gt.Config):
    d_model: Size
    d_state: Size = 3
    expand: Size = 2
    dt_rank: Size = 2
    d_conv: Size = 4

    def __post_init__(self) -> None:
        self.d_inner = self.expand * self.d_model


def scan(
    u: Float[Tensor, "b l d"],
    delta: Float[Tensor, "b l d"],
    A: Float[Tensor, "d n"],
    B: Float[Tensor, "b l n"],
    C: Float[Tensor, "b l n"],
) -> Float[Tensor, "b l d"]:
    b, length, d = u.shape
    decay = gt.exp(gt.einsum("b l d, d n -> b l d n", delta, A))
    drive = delta.unsqueeze(-1) * B.unsqueeze(2) * u.unsqueeze(-1)
    h = gt.zeros((b, d, A.shape[1]), device=u.device, dtype=u.dtype)
    ys = []
    for i in range(length):
        h = decay[:, i] * h + drive[:, i]
        ys.append((h @ C[:, i, :, None]).squeeze(-1))
    return gt.stack(ys, dim=1)


class Mamba(nn.Module):
    def __init__(self, cfg: MambaConfig) -> None:
        super().__init__()
        self.cfg = cfg
        inner = cfg.d_inner
        self.in_proj = nn.Linear(cfg.d_model, inner * 2, bias=False)
        self.conv = nn.Conv1d(inner, inner, cfg.d_conv, groups=inner, padding=cfg.d_conv - 1)
        self.x_proj = nn.Linear(inner, cfg.dt_rank + cfg.d_state * 2, bias=False)
        self.dt_proj = nn.Linear(cfg.dt_rank, inner)
        dt = gt.exp(gt.rand(inner) * 4 - 7).clamp(min=1e-4)
        self.dt_proj.bias.assign(dt + gt.log(-gt.expm1(-dt)))
        A = gt.arange(1, cfg.d_state + 1, dtype=gt.float32).repeat(inner, 1)
        self.A_log = gt.parameter(gt.log(A))
        self.D = gt.parameter(gt.ones(inner))
        self.out_proj = nn.Linear(inner, cfg.d_model)

    def forward(self, x: Float[Tensor, "batch seq d_model"]) -> Float[Tensor, "batch seq d_model"]:
        length = x.shape[1]
        x, z = self.in_proj(x).chunk(2, dim=-1)
        x = rearrange(x, "b l d -> b d l")
        x = self.conv(x)[:, :, :length]
        x = gt.silu(rearrange(x, "b d l -> b l d"))
        n = self.cfg.d_state
        delta, B, C = self.x_proj(x).split([self.cfg.dt_rank, n, n], dim=-1)
        y = scan(x, gt.softplus(self.dt_proj(delta)), -self.A_log.exp(), B, C) + x * self.D
        return self.out_proj(y * gt.silu(z))


@gt.checked
def parallel(
    q: Float[Tensor, "*b time dk"],
    k: Float[Tensor, "*b time dk"],
    v: Float[Tensor, "*b time dv"],
    gamma: float,
) -> Float[Tensor, "*b time dv"]:
    steps = gt.arange(q.size(-2))
    distance = steps[:, None] - steps[None, :]
    decay = (gamma ** distance.float()) * (distance >= 0)
    return ((q @ k.mT) * decay) @ v


@gt.checked
def recurrent(
    q: Float[Tensor, "*b time dk"],
    k: Float[Tensor, "*b time dk"],
    v: Float[Tensor, "*b time dv"],
    gamma: float,
) -> Float[Tensor, "*b time dv"]:
    state = None
    outputs: list[Tensor] = []
    for q_t, k_t, v_t in zip(q.unbind(-2), k.unbind(-2), v.unbind(-2), strict=True):
        update = k_t[..., :, None] * v_t[..., None, :]
        state = update if state is None else gamma * state + update
        outputs.append(gt.einsum("...k,...kv->...v", q_t, state))
    return gt.stack(outputs, -2)


def segment_sums(x: Float[Tensor, "... t"]) -> Float[Tensor, "... t t"]:
    totals = x.cumsum(-1)
    lower = gt.tril(gt.ones(x.size(-1), x.size(-1), dtype=gt.bool))
    return (totals[..., :, None] - totals[..., None, :]).masked_fill(~lower, -float("inf"))


block = Mamba(MambaConfig(d_model=4))
signal = gt.randn(2, 5, 4)
(block(signal) - signal).abs().mean().backward()
for p in block.parameters():
    p.assign(p - 0.1 * p.grad)

q, k = (gt.elu(gt.randn(2, 3, 5, 4)) + 1 for _ in range(2))
v = gt.randn(2, 3, 5, 6)
assert gt.allclose(parallel(q, k, v, 0.9), recurrent(q, k, v, 0.9), atol=1e-4)
assert segment_sums(signal).shape == (2, 5, 4, 4)
