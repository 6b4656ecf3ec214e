"""A denoising diffusion model with a cosine schedule, guidance, and two samplers."""

import copy
import itertools
import math

import gradten as gt
from gradten import Float, Int, Size, Tensor, nn


def cosine_betas(steps: Size, s: float = 0.008) -> Float[Tensor, "steps"]:
    x = gt.linspace(0, steps, steps + 1, dtype=gt.float64)
    bar = gt.cos((x / steps + s) / (1 + s) * math.pi / 2) ** 2
    bar = bar / bar[0]
    return gt.clip(1 - bar[1:] / bar[:-1], 0, 0.999).float()


def timestep_embedding(t: Int[Tensor, "b"], dim: Size) -> Float[Tensor, "b dim"]:
    half = dim // 2
    freqs = gt.exp(-math.log(10000) * gt.arange(half, dtype=gt.float32, device=t.device) / half)
    args = t[:, None].float() * freqs[None]
    return gt.cat([args.cos(), args.sin()], dim=-1)


def extract(a: Float[Tensor, "steps"], t: Int[Tensor, "b"], shape: tuple[int, ...]) -> Float[Tensor, "b ..."]:
    return a.gather(-1, t).reshape(t.shape[0], *((1,) * (len(shape) - 1)))


class Denoiser(nn.Module):
    def __init__(self, c: Size, width: Size, labels: Size) -> None:
        super().__init__()
        self.width = width
        self.time = nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, 2 * width))
        self.label = nn.Embedding(labels + 1, width)
        self.inp, self.out = nn.Conv2d(c, width, 3, padding=1), nn.Conv2d(width, c, 3, padding=1)
        self.norm = nn.GroupNorm(2, width)
        self.qkv = nn.Conv2d(width, 3 * width, 1)

    def attend(self, x: Float[Tensor, "b width h w"]) -> Float[Tensor, "b width h w"]:
        b, c, h, w = x.shape
        q, k, v = (part.reshape(b, c, h * w) for part in self.qkv(x).chunk(3, dim=1))
        weights = gt.einsum("bci,bcj->bij", q, k).mul(c**-0.5).softmax(-1)
        return x + gt.bmm(v, weights.permute(0, 2, 1)).view(b, c, h, w)

    def forward(self, x: Float[Tensor, "b c h w"], t: Int[Tensor, "b"], y: Int[Tensor, "b"] | None = None) -> Float[Tensor, "b c h w"]:
        emb = timestep_embedding(t, self.width)
        if y is not None:
            emb = emb + self.label(y)
        scale, shift = self.time(emb)[:, :, None, None].chunk(2, dim=1)
        hidden = self.norm(self.inp(x)) * (1 + scale) + shift
        return self.out(gt.silu(self.attend(hidden)))


class Diffusion(nn.Module):
    def __init__(self, model: Denoiser, steps: Size) -> None:
        super().__init__()
        self.model, self.steps = model, steps
        betas = cosine_betas(steps)
        bar = gt.cumprod(1.0 - betas, dim=0)
        previous = gt.pad(bar[:-1], (1, 0), value=1.0)
        self.betas, self.bar = gt.buffer(betas), gt.buffer(bar)
        self.variance = gt.buffer(betas * (1.0 - previous) / (1.0 - bar))

    def q_sample(self, x0: Float[Tensor, "b c h w"], t: Int[Tensor, "b"], noise: Float[Tensor, "b c h w"] | None = None) -> Float[Tensor, "b c h w"]:
        if noise is None:
            noise = gt.randn_like(x0)
        return extract(self.bar.sqrt(), t, x0.shape) * x0 + (1 - self.bar[t]).sqrt().view(-1, 1, 1, 1) * noise

    def forward(self, x0: Float[Tensor, "b c h w"], y: Int[Tensor, "b"]) -> Float[Tensor, ""]:
        t = gt.randint(0, self.steps, (x0.shape[0],), device=x0.device)
        y = gt.where(gt.rand(y.shape) < 0.1, 3, y)
        noise = gt.randn(x0.shape)
        error = (self.model(self.q_sample(x0, t, noise), t, y) - noise).square().mean(dim=list(range(1, x0.ndim)))
        snr = self.bar[t] / (1 - self.bar[t])
        return (error * snr.clamp(max=5) / snr).mean()

    @gt.no_grad()
    def sample(self, shape: tuple[int, int, int, int]) -> Float[Tensor, "b c h w"]:
        x = gt.randn(shape)
        for i in reversed(range(self.steps)):
            t = gt.full((shape[0],), i, dtype=gt.int64)
            mean = (x - self.betas[i] / (1 - self.bar[i]).sqrt() * self.model(x, t)) / (1 - self.betas[i]).sqrt()
            z = gt.randn_like(x) if i > 0 else 0.0
            x = mean + self.variance[i].sqrt() * z
        return x

    @gt.no_grad()
    def ddim(self, x: Float[Tensor, "b c h w"], y: Int[Tensor, "b"], guidance: float) -> Float[Tensor, "b c h w"]:
        times = gt.linspace(self.steps - 1, 0, 3).long().tolist()
        for now, later in itertools.pairwise(times):
            t = gt.tensor([now]).repeat(2 * len(x))
            cond, uncond = self.model(gt.cat([x] * 2), t, gt.cat([y, gt.full_like(y, 3)])).chunk(2)
            eps = uncond + guidance * (cond - uncond)
            x0 = (x - (1 - self.bar[now]).sqrt() * eps) / self.bar[now].sqrt()
            limit = gt.quantile(x0.flatten(1).abs(), 0.95, dim=1).clamp_min(1.0)[:, None, None, None]
            x = self.bar[later].sqrt() * x0.clamp(-limit, limit) / limit + (1 - self.bar[later]).sqrt() * eps
        return x


diffusion = Diffusion(Denoiser(c=1, width=4, labels=3), steps=4)
ema = copy.deepcopy(diffusion).freeze()
images, labels = gt.rand(2, 1, 4, 4) * 2 - 1, gt.tensor([0, 2])
diffusion(images, labels).backward()
for p, slow in zip(diffusion.parameters(), ema.parameters(), strict=True):
    p.assign(p - 0.01 * p.grad)
    slow.assign(slow.lerp(p, 0.01))
assert ema.sample((2, 1, 4, 4)).shape == ema.ddim(gt.randn_like(images), labels, 2.0).shape
