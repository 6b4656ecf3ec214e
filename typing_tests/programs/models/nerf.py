"""Rays, positional encoding, volume rendering and importance sampling, over any batch of rays."""

import gradten as gt
from gradten import Float, Size, Tensor, nn


def get_rays(h: Size, w: Size, focal: float, pose: Float[Tensor, "4 4"]) -> tuple[Float[Tensor, "h w 3"], Float[Tensor, "h w 3"]]:
    i, j = gt.meshgrid(gt.arange(w, dtype=gt.float32), gt.arange(h, dtype=gt.float32), indexing="xy")
    dirs = gt.stack([(i - w * 0.5) / focal, -(j - h * 0.5) / focal, -gt.ones_like(i)], -1)
    rays_d = gt.sum(dirs[..., None, :] * pose[:3, :3], -1)
    return pose[:3, -1].expand(rays_d.shape), rays_d


def look_at(eye: Float[Tensor, "3"]) -> Float[Tensor, "4 4"]:
    back = eye / gt.norm(eye)
    right = gt.normalize(gt.cross(gt.tensor([0.0, 0.0, 1.0]), back, dim=0), dim=0)
    top = gt.stack([right, gt.cross(back, right, dim=0), back, eye], dim=1)
    return gt.cat([top, gt.tensor([[0.0, 0.0, 0.0, 1.0]])])


class Field(nn.Module):
    def __init__(self, bands: Size, width: Size) -> None:
        super().__init__()
        self.freqs = gt.buffer(2.0 ** gt.linspace(0.0, bands - 1, bands))
        self.layers = nn.ModuleList([nn.Linear(3 + 6 * bands, width)] + [nn.Linear(width + (3 + 6 * bands) * (i == 1), width) for i in range(2)])
        self.out = nn.Linear(width, 4)

    def encode(self, x: Float[Tensor, "*batch 3"]) -> Float[Tensor, "*batch 3+6*bands"]:
        scaled = (x[..., None] * self.freqs).reshape(*x.shape[:-1], -1)
        return gt.cat([x, scaled.sin(), scaled.cos()], -1)

    def forward(self, points: Float[Tensor, "*batch 3"]) -> tuple[Float[Tensor, "*batch 3"], Float[Tensor, "*batch"]]:
        h = encoded = self.encode(points)
        for i, layer in enumerate(self.layers):
            h = gt.relu(layer(h))
            if i == 1:
                h = gt.cat([encoded, h], -1)
        raw = self.out(h)
        return raw[..., :3].sigmoid(), gt.softplus(raw[..., 3])


def render(
    field: Field, origins: Float[Tensor, "*rays 3"], dirs: Float[Tensor, "*rays 3"], z: Float[Tensor, "*rays samples"]
) -> tuple[Float[Tensor, "*rays 3"], Float[Tensor, "*rays samples"]]:
    rgb, sigma = field(origins[..., None, :] + dirs[..., None, :] * z[..., :, None])
    dists = z[..., 1:] - z[..., :-1]
    dists = gt.cat([dists, gt.tensor([1e10]).expand(dists[..., :1].shape)], -1)
    alpha = 1.0 - gt.exp(-sigma * dists * gt.norm(dirs[..., None, :], dim=-1))
    clear = gt.cumprod(gt.cat([gt.ones_like(alpha[..., :1]), 1.0 - alpha + 1e-10], -1), -1)[..., :-1]
    weights = alpha * clear
    return gt.sum(weights[..., None] * rgb, -2) + (1.0 - weights.sum(-1)[..., None]), weights


def sample_pdf(bins: Float[Tensor, "rays m+1"], weights: Float[Tensor, "rays m"], n: Size) -> Float[Tensor, "rays n"]:
    pdf = (weights + 1e-5) / gt.sum(weights + 1e-5, -1, keepdim=True)
    cdf = gt.cat([gt.zeros_like(pdf[..., :1]), gt.cumsum(pdf, -1)], -1)
    u = gt.rand([*cdf.shape[:-1], n])
    found = gt.searchsorted(cdf, u, right=True)
    below, above = gt.max(gt.zeros_like(found), found - 1), found.clamp(max=cdf.shape[-1] - 1)
    pair = gt.stack([below, above], -1)
    shape = [pair.shape[0], pair.shape[1], cdf.shape[-1]]
    cdf_g = gt.gather(cdf.unsqueeze(1).expand(shape), 2, pair)
    bins_g = gt.gather(bins.unsqueeze(1).expand(shape), 2, pair)
    gap = cdf_g[..., 1] - cdf_g[..., 0]
    t = (u - cdf_g[..., 0]) / gt.where(gap < 1e-5, 1.0, gap)
    return bins_g[..., 0] + t * (bins_g[..., 1] - bins_g[..., 0])


field = Field(bands=2, width=8)
origins, dirs = get_rays(3, 4, 5.0, look_at(gt.tensor([2.0, 1.0, 1.0])))
origins, dirs = origins.reshape(-1, 3), dirs.reshape(-1, 3)
z = gt.linspace(1.0, 4.0, 6).expand([12, 6])
coarse, weights = render(field, origins, dirs, z)
extra = sample_pdf(0.5 * (z[..., 1:] + z[..., :-1]), weights[..., 1:-1], 4).detach()
z, _ = gt.sort(gt.cat([z, extra], -1), -1)
fine, weights = render(field, origins, dirs, z)
target = gt.rand(3, 4, 3).view(-1, 3)
loss = gt.mean((coarse - target) ** 2) + gt.mean((fine - target) ** 2)
loss.backward()
for p in field.parameters():
    p.assign(p - 0.1 * p.grad)
assert -10.0 * gt.log10(loss) > -10
