"""Masked autoencoder pre-training, followed by a linear probe."""
from dataclasses import dataclass

import gradten as gt
from gradten import Float, Int, Tensor, nn


@dataclass(frozen=True)
class MAEConfig:
    img_size: int = 16
    patch_size: int = 4
    in_chans: int = 3
    embed_dim: int = 24
    decoder_dim: int = 12
    depth: int = 2
    num_heads: int = 2
    mask_ratio: float = 0.75
    num_classes: int = 5

    @property
    def num_patches(self) -> int:
        return (self.img_size // self.patch_size) ** 2


def patchify(imgs: Float[Tensor, "n c h w"], p: int) -> Float[Tensor, "n patches pixels"]:
    return gt.rearrange(imgs, "n c (h p) (w q) -> n (h w) (p q c)", p=p, q=p)


def take_tokens(x: Float[Tensor, "n l d"], ids: Int[Tensor, "n k"]) -> Float[Tensor, "n k d"]:
    return gt.gather(x, dim=1, index=ids.unsqueeze(-1).repeat(1, 1, x.shape[2]))  # bug: return gt.gather(x, dim=1, index=ids)


class Block(nn.Module):
    def __init__(self, dim: int, num_heads: int, mlp_ratio: float = 2.0):
        super().__init__()
        self.num_heads = num_heads
        self.norm1, self.norm2 = nn.LayerNorm(dim), nn.LayerNorm(dim)
        self.qkv = nn.Linear(dim, dim * 3)
        self.proj = nn.Linear(dim, dim)
        hidden = int(dim * mlp_ratio)  # bug: hidden = dim * mlp_ratio
        self.mlp = nn.Sequential(nn.Linear(dim, hidden), nn.GELU(), nn.Linear(hidden, dim))

    def attend(self, x):
        B, N, C = x.shape
        qkv = self.qkv(x).reshape(B, N, 3, self.num_heads, C // self.num_heads).permute(2, 0, 3, 1, 4)
        q, k, v = qkv.unbind(0)
        out = gt.scaled_dot_product_attention(q, k, v)
        return self.proj(out.transpose(1, 2).reshape(B, N, C))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attend(self.norm1(x))
        return x + self.mlp(self.norm2(x))


class MaskedAutoencoder(nn.Module):
    def __init__(self, cfg: MAEConfig):
        super().__init__()
        self.cfg = cfg
        self.patch_embed = nn.Conv2d(cfg.in_chans, cfg.embed_dim, cfg.patch_size, stride=cfg.patch_size)
        self.cls_token = gt.parameter(gt.zeros(1, 1, cfg.embed_dim))
        self.pos_embed = gt.parameter(0.02 * gt.randn(1, cfg.num_patches + 1, cfg.embed_dim))
        self.blocks = nn.ModuleList([Block(cfg.embed_dim, cfg.num_heads) for _ in range(cfg.depth)])
        self.norm = nn.LayerNorm(cfg.embed_dim)

        self.decoder_embed = nn.Linear(cfg.embed_dim, cfg.decoder_dim)
        self.mask_token = gt.parameter(gt.zeros(1, 1, cfg.decoder_dim))  # bug: self.mask_token = gt.parameter(gt.zeros(1, 1, cfg.embed_dim))
        self.decoder_pos_embed = gt.parameter(0.02 * gt.randn(1, cfg.num_patches + 1, cfg.decoder_dim))
        self.decoder_block = Block(cfg.decoder_dim, cfg.num_heads)
        self.decoder_pred = nn.Linear(cfg.decoder_dim, cfg.patch_size**2 * cfg.in_chans)

    def random_masking(self, x, mask_ratio):
        N, L, _ = x.shape
        len_keep = int(L * (1 - mask_ratio))
        ids_shuffle = gt.argsort(gt.rand(N, L), dim=1)
        ids_restore = gt.argsort(ids_shuffle, dim=1)
        mask = gt.ones([N, L])
        mask[:, :len_keep] = 0
        return take_tokens(x, ids_shuffle[:, :len_keep]), gt.gather(mask, dim=1, index=ids_restore), ids_restore

    def forward_encoder(self, imgs, mask_ratio):
        x = self.patch_embed(imgs).flatten(2).transpose(1, 2)
        x = x + self.pos_embed[:, 1:, :]
        x, mask, ids_restore = self.random_masking(x, mask_ratio)
        cls_tokens = (self.cls_token + self.pos_embed[:, :1, :]).expand(x.shape[0], -1, -1)
        x = gt.cat((cls_tokens, x), dim=1)
        for blk in self.blocks:
            x = blk(x)
        return self.norm(x), mask, ids_restore

    def forward_decoder(self, x, ids_restore):
        x = self.decoder_embed(x)
        mask_tokens = self.mask_token.repeat(x.shape[0], ids_restore.shape[1] + 1 - x.shape[1], 1)
        patches = take_tokens(gt.cat([x[:, 1:, :], mask_tokens], dim=1), ids_restore)
        x = gt.cat([x[:, :1, :], patches], dim=1) + self.decoder_pos_embed
        x = self.decoder_pred(self.decoder_block(x))
        return x[:, 1:, :]  # bug: return x

    def forward(self, imgs: Float[Tensor, "batch chans height width"]) -> Float[Tensor, ""]:
        latent, mask, ids_restore = self.forward_encoder(imgs, self.cfg.mask_ratio)
        pred = self.forward_decoder(latent, ids_restore)
        target = patchify(imgs, self.cfg.patch_size)
        mean, var = target.mean(dim=-1, keepdim=True), target.var(dim=-1, keepdim=True)
        target = (target - mean) / (var + 1e-6) ** 0.5
        loss = ((pred - target) ** 2).mean(dim=-1)
        return (loss * mask).sum() / mask.sum()


def gratings(n: int, cfg: MAEConfig):
    labels = gt.randint(0, cfg.num_classes, (n,))
    axis = gt.linspace(0, 3.14, cfg.img_size)
    waves = gt.sin((labels.float() + 1)[:, None] * axis[None, :])
    noise = 0.2 * gt.randn(n, cfg.in_chans, cfg.img_size, cfg.img_size)
    return waves[:, None, None, :] + noise, labels


def linear_probe(model: MaskedAutoencoder, train, test, steps: int = 10) -> float:
    model.eval()
    with gt.no_grad():
        f_train, f_test = (model.forward_encoder(x, 0.0)[0][:, 1:].mean(1) for x in (train[0], test[0]))
    head = nn.Linear(model.cfg.embed_dim, model.cfg.num_classes)
    opt = gt.optim.SGD(head.parameters(), lr=0.1, momentum=0.9)
    for _ in range(steps):
        opt.zero_grad()
        gt.cross_entropy(head(f_train), train[1], -1).backward()
        opt.step()
    top2 = head(f_test).topk(2, dim=1).indices
    return (top2 == test[1][:, None]).any(dim=1).float().mean().item()  # bug: return (top2 == test[1]).any(dim=1).float().mean().item()


def main() -> None:
    gt.manual_seed(0)
    cfg = MAEConfig()
    train, test = gratings(20, cfg), gratings(9, cfg)
    model = MaskedAutoencoder(cfg)
    optimizer = gt.optim.AdamW(model.parameters(), lr=3e-3, betas=(0.9, 0.95))
    for epoch in range(2):
        for imgs, _ in gt.data.batches(*train, batch_size=10):
            loss = model(imgs)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step(max_norm=1.0)
        print(f"epoch {epoch}: reconstruction {loss.item():.4f}")
    print(f"probe top-2: {linear_probe(model, train, test):.2f}")


if __name__ == "__main__":
    main()
