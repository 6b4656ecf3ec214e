"""Masked autoencoder pre-training on synthetic gratings, followed by a linear probe."""
import argparse
import math

import numpy as np

import gradten as gt
from gradten import nn


def get_args_parser():
    parser = argparse.ArgumentParser("MAE pre-training")
    parser.add_argument("--batch_size", default=10, type=int)
    parser.add_argument("--epochs", default=2, type=int)
    parser.add_argument("--input_size", default=16, type=int)
    parser.add_argument("--patch_size", default=4, type=int)
    parser.add_argument("--embed_dim", default=32, type=int)
    parser.add_argument("--decoder_dim", default=24, type=int)
    parser.add_argument("--num_heads", default=4, type=int)  # bug: parser.add_argument("--num_heads", default=6, type=int)
    parser.add_argument("--mask_ratio", default=0.75, type=float)
    parser.add_argument("--nb_classes", default=3, type=int)
    parser.add_argument("--lr", default=2e-3, type=float)
    return parser


def build_dataset(n, size, nb_classes, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, nb_classes, n)
    yy, xx = np.mgrid[:size, :size] / size
    images = np.zeros((n, size, size, 3), dtype=np.float32)
    for i, label in enumerate(labels):
        angle = math.pi * label / nb_classes
        wave = np.sin(12 * (xx * math.cos(angle) + yy * math.sin(angle)) + rng.uniform(0, 6))
        images[i] = wave[..., None] * rng.uniform(0.5, 1.0, 3)
    return gt.from_numpy(images).permute(0, 3, 1, 2), gt.from_numpy(labels)


class Attention(nn.Module):
    def __init__(self, dim, num_heads):
        super().__init__()
        self.num_heads = num_heads
        self.scale = (dim // num_heads) ** -0.5
        self.qkv = nn.Linear(dim, dim * 3)
        self.proj = nn.Linear(dim, dim)

    def forward(self, x):
        B, N, C = x.shape
        qkv = self.qkv(x).reshape(B, N, 3, self.num_heads, C // self.num_heads).permute(2, 0, 3, 1, 4)
        q, k, v = qkv.unbind(0)
        attn = ((q @ k.transpose(-2, -1)) * self.scale).softmax(dim=-1)
        return self.proj((attn @ v).transpose(1, 2).reshape(B, N, C))


class Block(nn.Module):
    def __init__(self, dim, num_heads, mlp_ratio=2.0):
        super().__init__()
        hidden = int(dim * mlp_ratio)
        self.norm1 = nn.LayerNorm(dim)
        self.attn = Attention(dim, num_heads)
        self.norm2 = nn.LayerNorm(dim)
        self.mlp = nn.Sequential(nn.Linear(dim, hidden), nn.GELU(), nn.Linear(hidden, dim))

    def forward(self, x):
        x = x + self.attn(self.norm1(x))
        return x + self.mlp(self.norm2(x))


class MaskedAutoencoderViT(nn.Module):
    def __init__(self, img_size, patch_size, embed_dim, decoder_dim, num_heads, in_chans=3, depth=2):
        super().__init__()
        self.patch_size = patch_size
        num_patches = (img_size // patch_size) ** 2
        self.patch_embed = nn.Conv2d(in_chans, embed_dim, patch_size, stride=patch_size)
        self.cls_token = gt.parameter(gt.zeros(1, 1, embed_dim))
        self.pos_embed = gt.parameter(0.02 * gt.randn(1, num_patches + 1, embed_dim))
        self.blocks = nn.ModuleList([Block(embed_dim, num_heads) for _ in range(depth)])
        self.norm = nn.LayerNorm(embed_dim)

        self.decoder_embed = nn.Linear(embed_dim, decoder_dim)
        self.mask_token = gt.parameter(gt.zeros(1, 1, decoder_dim))  # bug: self.mask_token = gt.parameter(gt.zeros(1, 1, embed_dim))
        self.decoder_pos_embed = gt.parameter(0.02 * gt.randn(1, num_patches + 1, decoder_dim))
        self.decoder_block = Block(decoder_dim, num_heads)
        self.decoder_pred = nn.Linear(decoder_dim, patch_size**2 * in_chans)

    def patchify(self, imgs):
        p = self.patch_size
        return gt.rearrange(imgs, "n c (h p) (w q) -> n (h w) (p q c)", p=p, q=p)

    def random_masking(self, x, mask_ratio):
        N, L, D = x.shape
        len_keep = int(L * (1 - mask_ratio))
        ids_shuffle = gt.argsort(gt.rand(N, L), dim=1)
        ids_restore = gt.argsort(ids_shuffle, dim=1)
        ids_keep = ids_shuffle[:, :len_keep]
        x_masked = gt.gather(x, 1, ids_keep.unsqueeze(-1).repeat(1, 1, D))
        mask = gt.ones(N, L)
        mask[:, :len_keep] = 0
        return x_masked, gt.gather(mask, 1, ids_restore), ids_restore

    def forward_encoder(self, x, mask_ratio):
        x = self.patch_embed(x).flatten(2).transpose(1, 2)
        x = x + self.pos_embed[:, 1:, :]
        x, mask, ids_restore = self.random_masking(x, mask_ratio)
        cls_token = self.cls_token + self.pos_embed[:, :1, :]
        x = gt.cat((cls_token.expand(x.shape[0], -1, -1), x), dim=1)
        for blk in self.blocks:
            x = blk(x)
        return self.norm(x), mask, ids_restore

    def forward_decoder(self, x, ids_restore):
        x = self.decoder_embed(x)
        mask_tokens = self.mask_token.repeat(x.shape[0], ids_restore.shape[1] + 1 - x.shape[1], 1)
        x_ = gt.cat([x[:, 1:, :], mask_tokens], dim=1)
        x_ = gt.gather(x_, 1, ids_restore.unsqueeze(-1).repeat(1, 1, x.shape[2]))
        x = gt.cat([x[:, :1, :], x_], dim=1) + self.decoder_pos_embed
        x = self.decoder_pred(self.decoder_block(x))
        return x[:, 1:, :]  # bug: return x

    def forward(self, imgs, mask_ratio=0.75):
        latent, mask, ids_restore = self.forward_encoder(imgs, mask_ratio)
        pred = self.forward_decoder(latent, ids_restore)
        target = self.patchify(imgs)
        mean = target.mean(dim=-1, keepdim=True)  # bug: mean = target.mean(dim=-1)
        var = target.var(dim=-1, keepdim=True)
        target = (target - mean) / (var + 1e-6) ** 0.5
        loss = ((pred - target) ** 2).mean(dim=-1)
        return (loss * mask).sum() / mask.sum()


@gt.no_grad()
def extract_features(model, images):
    model.eval()
    latent, _, _ = model.forward_encoder(images, 0.0)
    return latent[:, 1:].mean(dim=1)


def main(args):
    gt.manual_seed(0)
    train_x, train_y = build_dataset(30, args.input_size, args.nb_classes, seed=0)
    val_x, val_y = build_dataset(14, args.input_size, args.nb_classes, seed=1)
    model = MaskedAutoencoderViT(args.input_size, args.patch_size, args.embed_dim, args.decoder_dim, args.num_heads)
    optimizer = gt.optim.AdamW(model.parameters(), lr=args.lr, betas=(0.9, 0.95))
    for epoch in range(args.epochs):
        for samples, _ in gt.data.batches(train_x, train_y, batch_size=args.batch_size):
            loss = model(samples, mask_ratio=args.mask_ratio)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.4f}")

    train_f, val_f = extract_features(model, train_x), extract_features(model, val_x)
    head = nn.Linear(args.embed_dim, args.nb_classes)
    probe_opt = gt.optim.SGD(head.parameters(), lr=0.1, momentum=0.9)
    for _ in range(10):
        probe_opt.zero_grad()
        gt.cross_entropy(head(train_f), train_y, 1).backward()
        probe_opt.step()
    acc1 = (head(val_f).argmax(1) == val_y).float().mean()  # bug: acc1 = (head(val_f).argmax(1) == val_y).mean()
    print(f"* Acc@1 {100 * acc1.item():.1f}")


if __name__ == "__main__":
    main(get_args_parser().parse_args())
