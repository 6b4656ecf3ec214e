"""Shifted windows, relative position bias and patch merging, in jaxtyping's names."""

from jaxtyping import Float

import gradten as gt
from gradten import Size, Tensor, nn


def window_partition(x: Float[Tensor, "B H W C"], ws: Size) -> Float[Tensor, "B*(H//ws)*(W//ws) ws*ws C"]:
    B, H, W, C = x.shape
    x = x.view(B, H // ws, ws, W // ws, ws, C)
    return x.permute(0, 1, 3, 2, 4, 5).contiguous().view(-1, ws * ws, C)


def window_reverse(windows: Float[Tensor, "windows N C"], ws: int, H: int, W: int) -> Float[Tensor, "B H W C"]:
    B = windows.shape[0] // (H * W // ws // ws)
    x = windows.view(B, H // ws, W // ws, ws, ws, -1)
    return x.permute(0, 1, 3, 2, 4, 5).reshape(B, H, W, -1)


class WindowAttention(nn.Module):
    def __init__(self, dim: Size, ws: Size, heads: Size) -> None:
        super().__init__()
        self.heads, self.ws = heads, ws
        self.table = gt.parameter(gt.zeros((2 * ws - 1) * (2 * ws - 1), heads))
        coords = gt.stack(gt.meshgrid(gt.arange(ws), gt.arange(ws), indexing="ij")).flatten(1)
        relative = (coords[:, :, None] - coords[:, None, :]).permute(1, 2, 0) + (ws - 1)
        self.index = gt.buffer(relative[..., 0] * (2 * ws - 1) + relative[..., 1])
        self.qkv = nn.Linear(dim, dim * 3)
        self.proj = nn.Linear(dim, dim)

    def forward(self, x: Float[Tensor, "B_ ws*ws dim"], mask: Float[Tensor, "nW ws*ws ws*ws"] | None = None) -> Float[Tensor, "B_ ws*ws dim"]:
        B_, N, C = x.shape
        qkv = self.qkv(x).reshape(B_, N, 3, self.heads, C // self.heads).permute(2, 0, 3, 1, 4)
        q, k, v = qkv[0], qkv[1], qkv[2]
        attn = q @ k.transpose(-2, -1) * (C // self.heads) ** -0.5
        bias = self.table[self.index.view(-1)].view(N, N, -1).permute(2, 0, 1)
        attn = attn + bias.unsqueeze(0)
        if mask is not None:
            nW = mask.shape[0]
            attn = attn.view(B_ // nW, nW, self.heads, N, N) + mask.unsqueeze(1).unsqueeze(0)
            attn = attn.view(-1, self.heads, N, N)
        return self.proj((attn.softmax(-1) @ v).transpose(1, 2).reshape(B_, N, C))


class SwinBlock(nn.Module):
    def __init__(self, dim: Size, ws: Size, shift: int) -> None:
        super().__init__()
        self.ws, self.shift = ws, shift
        self.norm = nn.LayerNorm(dim)
        self.attn = WindowAttention(dim, ws, heads=2)

    def regions(self, H: int, W: int) -> Tensor:
        def band(n: int) -> Tensor:
            at = gt.arange(n)
            return (at >= n - self.ws).long() + (at >= n - self.shift).long()

        ids = (band(H)[:, None] * 3 + band(W)[None, :]).float()
        flat = window_partition(ids[None, :, :, None], self.ws).squeeze(-1)
        gap = flat.unsqueeze(1) - flat.unsqueeze(2)
        return gap.masked_fill(gap != 0, -100.0)

    def forward(self, x: Float[Tensor, "B H W dim"]) -> Float[Tensor, "B H W dim"]:
        _, H, W, _ = x.shape
        y, mask = self.norm(x), None
        if self.shift > 0:
            y = gt.roll(y, shifts=(-self.shift, -self.shift), dims=(1, 2))
            mask = self.regions(H, W)
        y = window_reverse(self.attn(window_partition(y, self.ws), mask), self.ws, H, W)
        if self.shift > 0:
            y = gt.roll(y, shifts=(self.shift, self.shift), dims=(1, 2))
        return x + y


class PatchMerging(nn.Module):
    def __init__(self, dim: Size) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(4 * dim)
        self.reduction = nn.Linear(4 * dim, 2 * dim, bias=False)

    def forward(self, x: Float[Tensor, "B H W dim"]) -> Float[Tensor, "B H//2 W//2 2*dim"]:
        corners = [x[:, 0::2, 0::2, :], x[:, 1::2, 0::2, :], x[:, 0::2, 1::2, :], x[:, 1::2, 1::2, :]]
        return self.reduction(self.norm(gt.cat(corners, -1)))


stage = nn.Sequential(SwinBlock(8, 2, 0), SwinBlock(8, 2, 1), PatchMerging(8))
features = stage(gt.randn(2, 4, 4, 8))
features.pow(2).mean().backward()
for p in stage.parameters():
    p.assign(p - 0.1 * p.grad)
assert features.shape == (2, 2, 2, 16)
