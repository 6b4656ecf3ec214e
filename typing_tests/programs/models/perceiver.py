"""Latents that attend to a long input, in patterns, with wrappers that pass keywords on."""

from collections.abc import Callable
from functools import partial
from math import pi
from typing import Any, TypeVar

import gradten as gt
from gradten import Bool, Float, Size, Tensor, einsum, nn, rearrange, reduce, replicate

T = TypeVar("T")


def default(value: T | None, fallback: T) -> T:
    return fallback if value is None else value


def fourier(x: Float[Tensor, "*grid"], bands: Size) -> Float[Tensor, "*grid 2*bands+1"]:
    x = x.unsqueeze(-1)
    plain = x
    x = x * gt.linspace(1.0, 4.0, bands, device=x.device, dtype=x.dtype) * pi
    return gt.cat([x.sin(), x.cos(), plain], dim=-1)


class PreNorm(nn.Module):
    def __init__(self, dim: Size, fn: Callable[..., Tensor]) -> None:
        super().__init__()
        self.norm, self.fn = nn.LayerNorm(dim), fn

    def forward(self, x: Float[Tensor, "b n dim"], **kwargs: Any) -> Float[Tensor, "b n dim"]:
        return self.fn(self.norm(x), **kwargs) + x


class GEGLU(nn.Module):
    def forward(self, x: Float[Tensor, "*b 2*d"]) -> Float[Tensor, "*b d"]:
        x, gates = x.chunk(2, dim=-1)
        return x * gt.gelu(gates)


class Attention(nn.Module):
    def __init__(
        self, dim: Size, context_dim: int | None = None, heads: Size = 2, dim_head: Size = 3
    ) -> None:
        super().__init__()
        inner = dim_head * heads
        context_dim = default(context_dim, dim)
        self.scale, self.heads = dim_head**-0.5, heads
        self.to_q = nn.Linear(dim, inner, bias=False)
        self.to_kv = nn.Linear(context_dim, inner * 2, bias=False)
        self.to_out = nn.Linear(inner, dim)

    def forward(
        self,
        x: Float[Tensor, "b i dim"],
        context: Float[Tensor, "b j _"] | None = None,
        mask: Bool[Tensor, "b j"] | None = None,
    ) -> Float[Tensor, "b i dim"]:
        h = self.heads
        q = self.to_q(x)
        context = default(context, x)
        k, v = self.to_kv(context).chunk(2, dim=-1)
        q, k, v = map(lambda t: rearrange(t, "b n (h d) -> (b h) n d", h=h), (q, k, v))  # noqa: C417
        sim = einsum("b i d, b j d -> b i j", q, k) * self.scale
        if mask is not None:
            mask = replicate(mask, "b j -> (b h) () j", h=h)
            sim = sim.masked_fill(~mask, -1e9)
        sim = sim - sim.amax(dim=-1, keepdim=True).detach()
        out = einsum("b i j, b j d -> b i d", sim.softmax(dim=-1), v)
        return self.to_out(rearrange(out, "(b h) n d -> b n (h d)", h=h))


class Perceiver(nn.Module):
    def __init__(
        self, *, channels: Size, bands: Size, latents: Size, dim: Size, classes: Size, depth: int
    ) -> None:
        super().__init__()
        self.bands = bands
        self.latents = gt.parameter(gt.randn(latents, dim))
        wrap = partial(PreNorm, dim)
        self.layers = nn.ModuleList([])
        for _ in range(depth):
            feed = nn.Sequential(nn.Linear(dim, dim * 4), GEGLU(), nn.Linear(dim * 2, dim))
            cross = Attention(dim, channels + 2 * (2 * bands + 1), heads=1)
            self.layers.append(nn.ModuleList([wrap(cross), wrap(Attention(dim)), wrap(feed)]))
        self.to_logits = nn.Linear(dim, classes)

    def forward(
        self, data: Float[Tensor, "b rows cols channels"], mask: Bool[Tensor, "b rows cols"]
    ) -> Float[Tensor, "b classes"]:
        b, *axes, _ = data.shape
        grid = gt.meshgrid(*[gt.linspace(-1.0, 1.0, steps=n) for n in axes], indexing="ij")
        places = rearrange(fourier(gt.stack(grid, dim=-1), self.bands), "... n d -> ... (n d)")
        data = gt.cat((data, replicate(places, "... -> b ...", b=b)), dim=-1)
        data = rearrange(data, "b ... d -> b (...) d")
        x = replicate(self.latents, "n d -> b n d", b=b)
        for cross, own, feed in self.layers:
            x = feed(own(cross(x, context=data, mask=mask.flatten(1))))
        return self.to_logits(reduce(x, "b n d -> b d", "mean"))


model = Perceiver(channels=3, bands=2, latents=4, dim=6, classes=5, depth=2)
logits = model(gt.randn(2, 3, 4, 3), gt.rand(2, 3, 4) > 0.1)
gt.cross_entropy(logits, gt.tensor([1, 4]), dim=-1).backward()
for p in model.parameters():
    p.assign(p - 0.1 * p.grad.sign())
