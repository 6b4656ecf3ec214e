"""A vision transformer with a class token and masked patches, sized by a config."""

from dataclasses import dataclass

import gradten as gt
from gradten import Float, Int, Size, Tensor, nn


@dataclass
class ViTConfig(gt.Config):
    image: Size = 8
    patch: Size = 4
    channels: Size = 3
    dim: Size = 16
    heads: Size = 2
    classes: Size = 5
    depth: int = 2
    dropout: float = 0.1


class PatchEmbed(nn.Module):
    def __init__(self, cfg: ViTConfig) -> None:
        super().__init__()
        self.proj = nn.Conv2d(cfg.channels, cfg.dim, kernel_size=cfg.patch, stride=cfg.patch)

    def forward(self, x: Float[Tensor, "batch channels image image"]) -> Float[Tensor, "batch (image//patch)*(image//patch) dim"]:
        return self.proj(x).flatten(2).transpose(1, 2)


class Attention(nn.Module):
    def __init__(self, cfg: ViTConfig) -> None:
        super().__init__()
        self.num_heads = cfg.heads
        self.head_dim = cfg.dim // cfg.heads
        self.scale = self.head_dim**-0.5
        self.qkv = nn.Linear(cfg.dim, cfg.dim * 3)
        self.proj = nn.Linear(cfg.dim, cfg.dim)

    def forward(self, x: Float[Tensor, "batch tokens dim"]) -> Float[Tensor, "batch tokens dim"]:
        B, N, C = x.shape
        qkv = self.qkv(x).reshape(B, N, 3, self.num_heads, self.head_dim).permute(2, 0, 3, 1, 4)
        q, k, v = qkv.unbind(0)
        attn = (q * self.scale) @ k.transpose(-2, -1)
        attn = attn.softmax(dim=-1)
        x = (attn @ v).transpose(1, 2).reshape(B, N, C)
        return self.proj(x)


class Block(nn.Module):
    def __init__(self, cfg: ViTConfig) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(cfg.dim), nn.LayerNorm(cfg.dim)
        self.attn = Attention(cfg)
        self.gamma = gt.parameter(1e-2 * gt.ones(cfg.dim))
        self.mlp = nn.Sequential(nn.Linear(cfg.dim, 4 * cfg.dim), nn.GELU(), nn.Dropout(cfg.dropout), nn.Linear(4 * cfg.dim, cfg.dim))

    def forward(self, x: Float[Tensor, "batch tokens dim"]) -> Float[Tensor, "batch tokens dim"]:
        x = x + self.gamma * self.attn(self.norm1(x))
        return x + self.mlp(self.norm2(x))


class ViT(nn.Module):
    def __init__(self, cfg: ViTConfig, pool: str = "cls") -> None:
        super().__init__()
        self.cfg, self.pool = cfg, pool
        num_patches = (cfg.image // cfg.patch) ** 2
        self.embed = PatchEmbed(cfg)
        self.cls_token = gt.parameter(gt.zeros(1, 1, cfg.dim))
        self.pos_embed = gt.parameter(gt.randn(1, num_patches + 1, cfg.dim) * 0.02)
        self.blocks = nn.Sequential(*[Block(cfg) for _ in range(cfg.depth)])
        self.norm = nn.LayerNorm(cfg.dim)
        self.head = nn.Linear(cfg.dim, cfg.classes)
        nn.init.trunc_normal_(self.cls_token, std=0.02)

    def forward(self, img: Float[Tensor, "batch channels image image"]) -> Float[Tensor, "batch classes"]:
        x = self.embed(img)
        cls = self.cls_token.expand(x.shape[0], -1, -1)
        x = gt.cat((cls, x), dim=1) + self.pos_embed
        x = self.norm(self.blocks(x))
        x = x[:, 1:].mean(dim=1) if self.pool == "mean" else x[:, 0]
        return self.head(x)


def patchify(img: Float[Tensor, "b c h w"], p: Size) -> Float[Tensor, "b (h//p)*(w//p) p*p*c"]:
    return gt.rearrange(img, "b c (h p1) (w p2) -> b (h w) (p1 p2 c)", p1=p, p2=p)


def random_masking(x: Float[Tensor, "n l d"], ratio: float) -> tuple[Float[Tensor, "n kept d"], Float[Tensor, "n l"], Int[Tensor, "n l"]]:
    n, length, d = x.shape
    keep = int(length * (1 - ratio))
    shuffle = gt.argsort(gt.rand(n, length, device=x.device), dim=1)
    restore = gt.argsort(shuffle, dim=1)
    visible = gt.gather(x, dim=1, index=shuffle[:, :keep].unsqueeze(-1).repeat(1, 1, d))
    mask = gt.cat([gt.zeros(n, keep), gt.ones(n, length - keep)], 1)
    return visible, gt.gather(mask, 1, restore), restore


config = ViTConfig()
model = ViT(config)
images = gt.randn(batch=3, channel=3, height=8, width=8)
loss = gt.cross_entropy(model(images), gt.randint(0, config.classes, batch=3), -1)
loss.backward()
for name, p in model.named_parameters():
    decay = 0.0 if p.ndim < 2 or "pos_embed" in name else 0.05
    p.assign(p * (1 - 1e-3 * decay) - 1e-3 * p.grad.sign())

visible, mask, _ = random_masking(patchify(images, 2), 0.75)
assert visible.shape == (3, 4, 12)
assert mask.sum().item() == 36
wide = ViT(config.replace(dim=24, classes=7), pool="mean")
assert (wide(images) @ gt.ones(7)).shape == (3,)
