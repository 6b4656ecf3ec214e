import math

import gradten as gt
from gradten import nn


def timestep_embedding(timesteps, dim, max_period=10000):
    half = dim // 2
    freqs = gt.exp(-math.log(max_period) * gt.arange(half, dtype=gt.float32) / half)
    args = timesteps[:, None].float() * freqs[None]
    return gt.cat([gt.cos(args), gt.sin(args)], dim=-1)


class ResBlock(nn.Module):
    def __init__(self, in_ch, out_ch, emb_ch, groups=4):
        super().__init__()
        self.in_layers = nn.Sequential(nn.GroupNorm(groups, in_ch), nn.SiLU(), nn.Conv2d(in_ch, out_ch, 3, padding=1))
        self.emb_layers = nn.Sequential(nn.SiLU(), nn.Linear(emb_ch, out_ch))
        self.out_layers = nn.Sequential(nn.GroupNorm(groups, out_ch), nn.SiLU(), nn.Conv2d(out_ch, out_ch, 3, padding=1))
        self.skip = nn.Conv2d(in_ch, out_ch, 1) if in_ch != out_ch else nn.Identity()

    def forward(self, x, emb):
        h = self.in_layers(x)
        h = h + self.emb_layers(emb)[:, :, None, None]  # bug: h = h + self.emb_layers(emb)
        return self.skip(x) + self.out_layers(h)


class UNet(nn.Module):
    def __init__(self, channels, base, mults, num_classes):
        super().__init__()
        self.base = base
        emb_ch = base * 4
        self.time_embed = nn.Sequential(nn.Linear(base, emb_ch), nn.SiLU(), nn.Linear(emb_ch, emb_ch))
        self.label_emb = nn.Embedding(num_classes + 1, emb_ch)  # bug: self.label_emb = nn.Embedding(num_classes, emb_ch)
        self.stem = nn.Conv2d(channels, base, 3, padding=1)
        self.downs = nn.ModuleList()
        self.ups = nn.ModuleList()
        ch, skip_chs = base, []
        for mult in mults:
            self.downs.append(ResBlock(ch, base * mult, emb_ch))
            ch = base * mult
            skip_chs.append(ch)
        self.middle = ResBlock(ch, ch, emb_ch)
        for mult in reversed(mults):
            self.ups.append(ResBlock(ch + skip_chs.pop(), base * mult, emb_ch))  # bug: self.ups.append(ResBlock(ch * 2, base * mult, emb_ch))
            ch = base * mult
        self.out = nn.Conv2d(ch, channels, 3, padding=1)

    def forward(self, x, t, y):
        emb = self.time_embed(timestep_embedding(t, self.base)) + self.label_emb(y)
        h, hs = self.stem(x), []
        for block in self.downs:
            h = block(h, emb)
            hs.append(h)
            h = gt.avg_pool2d(h, 2)
        h = self.middle(h, emb)
        for block in self.ups:
            h = gt.interpolate(h, scale_factor=2, mode="nearest")
            h = block(gt.cat([h, hs.pop()], dim=1), emb)
        return self.out(h)
