"""A DCGAN as a notebook: constants at the top, and names that are used again and again."""

import numpy as np

import gradten as gt
from gradten import nn

nz, ngf, ndf, nc = 6, 4, 4, 3
batch_size = 4
lr = 2e-3

netG = nn.Sequential(
    nn.ConvTranspose2d(nz, ngf * 2, 4, 1, 0, bias=False),
    nn.BatchNorm2d(ngf * 2),
    nn.ReLU(True),
    nn.ConvTranspose2d(ngf * 2, nc, 4, 2, 1, bias=False),
    nn.Tanh(),
)
netD = nn.Sequential(
    nn.Conv2d(nc, ndf, 4, 2, 1, bias=False),
    nn.LeakyReLU(0.2, inplace=True),
    nn.Conv2d(ndf, 1, 4, 1, 0, bias=False),
    nn.Sigmoid(),
)


def weights_init(m):
    if "Conv" in type(m).__name__:
        nn.init.normal_(m.weight, 0.0, 0.02)


netG.apply(weights_init)
netD.apply(weights_init)

# %% Data
data = np.random.default_rng(0).integers(0, 256, (10, 8, 8, 3), dtype=np.uint8)
data = gt.from_numpy(data)
data = data.permute(0, 3, 1, 2).float() / 255
mean, std = gt.tensor([0.5, 0.5, 0.5]), gt.tensor([0.5, 0.5, 0.5])
data = (data - mean[:, None, None]) / std.view(-1, 1, 1)
data = gt.where(gt.rand(10, 1, 1, 1) < 0.5, data.flip(-1), data)

# %% Training
criterion = nn.BCELoss()
losses = []
running = 0.0
for x in data.split(batch_size):
    b = x.size(0)
    netD.zero_grad()
    label = gt.full((b,), 1.0)
    output = netD(x).view(-1)
    loss = criterion(output, label)
    x = gt.randn(b, nz, 1, 1)
    x = netG(x)
    output = netD(x.detach()).view(-1)
    loss += criterion(output, gt.zeros_like(label))
    loss.backward()
    for p in netD.parameters():
        p.assign((p - lr * p.grad).clamp(-0.1, 0.1))

    netG.zero_grad()
    output = netD(x)
    loss = criterion(output, gt.ones_like(output))
    loss.backward()
    for p in netG.parameters():
        p.assign(p - lr * p.grad)
    running += loss.item()
    losses.append(loss.detach())
    loss = f"{loss:.3f}"

print(gt.stack(losses).mean(), running / len(losses), loss)

# %% A walk through the latent space
z = gt.randn(2, nz)
t = gt.linspace(0, 1, 5).unsqueeze(1)
z = (1 - t) * z[0] + t * z[1]
with gt.no_grad():
    x = netG.eval()(z[..., None, None])
x = gt.cat(list(x), dim=2)
x = x.add(1).div(2).clamp(0, 1).permute(1, 2, 0).cpu().numpy()
assert x.shape == (8, 40, 3)

# %% The largest singular value, for spectral normalisation
w = netD[0].weight
w = w.view(w.size(0), -1)
u = gt.randn(w.size(0))
for _ in range(3):
    v = gt.normalize(gt.mv(w.t(), u), dim=0)
    u = gt.normalize(gt.mv(w, v), dim=0)
assert gt.dot(u, w @ v) > 0
