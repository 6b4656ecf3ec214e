"""A convolutional VAE and a vector quantiser, with results in named tuples."""

from __future__ import annotations

from typing import NamedTuple

import gradten as gt
from gradten import Float, Int, Size, Tensor, WithGradient, nn


class Posterior(NamedTuple):
    mu: Float[Tensor, "batch latent"]
    logvar: Float[Tensor, "batch latent"]

    def kl(self) -> Float[Tensor, "batch"]:
        return -0.5 * gt.sum(1 + self.logvar - self.mu.pow(2) - self.logvar.exp(), dim=1)


class VAE(nn.Module):
    def __init__(self, latent: Size) -> None:
        super().__init__()
        self.latent = latent
        self.encoder = nn.Sequential(
            nn.Conv2d(1, 4, 4, 2, 1), nn.LeakyReLU(0.2), nn.Conv2d(4, 8, 3, stride=2, padding=1), nn.LeakyReLU(0.2), nn.Flatten()
        )
        self.stats = nn.Linear(8 * 3 * 3, 2 * latent)
        self.decoder = nn.Sequential(
            nn.Linear(latent, 72),
            nn.Unflatten(1, (8, 3, 3)),
            nn.ConvTranspose2d(8, 4, 3, stride=2, padding=1, output_padding=1),
            nn.ReLU(),
            nn.Upsample(scale_factor=2),
            nn.Conv2d(4, 1, 3, padding=1),
        )

    def encode(self, x: Float[Tensor, "batch 1 12 12"]) -> tuple[Float[Tensor, "batch latent"], Float[Tensor, "batch latent"]]:
        mu, logvar = self.stats(self.encoder(x)).split(self.latent, dim=1)
        return mu, logvar.clamp(-30.0, 20.0)

    def reparameterize(self, mu: Float[Tensor, "*b latent"], logvar: Float[Tensor, "*b latent"]) -> Float[Tensor, "*b latent"]:
        if not self.training:
            return mu
        std = gt.exp(0.5 * logvar)
        return mu + gt.randn_like(std) * std

    def forward(self, x: Float[Tensor, "batch 1 12 12"]) -> tuple[Float[Tensor, "batch 1 12 12"], Posterior]:
        mu, logvar = self.encode(x)
        return self.decoder(self.reparameterize(mu, logvar)), Posterior(mu, logvar)

    @gt.no_grad()
    def sample(self, n: Size) -> Float[Tensor, "n 1 12 12"]:
        z = gt.randn(n, self.latent, device=next(self.parameters()).device)
        return self.decoder(z).sigmoid()


class Quantiser(nn.Module):
    def __init__(self, codes: Size, d: Size) -> None:
        super().__init__()
        self.d = d
        self.book = nn.Embedding(codes, d)

    def forward(self, z: Float[Tensor, "b d h w"]) -> tuple[Float[Tensor, "b d h w"], Float[Tensor, ""], Int[Tensor, "b h w"]]:
        z = z.permute(0, 2, 3, 1)
        flat = z.reshape(-1, self.d)
        distance = (flat**2).sum(1, keepdim=True) + (self.book.weight**2).sum(1) - 2 * flat @ self.book.weight.T
        nearest = distance.argmin(1)
        quantised = self.book(nearest).view(z.shape)
        loss = gt.mse_loss(quantised, z.detach()) + 0.25 * gt.mse_loss(quantised.detach(), z)
        quantised = z + (quantised - z).detach()
        return quantised.permute(0, 3, 1, 2), loss, nearest.view(z.shape[:-1])


def elbo(model: VAE, x: Float[Tensor, "batch 1 12 12"], beta: float = 1.0) -> Float[Tensor[WithGradient], ""]:
    logits, posterior = model(x)
    recon = gt.binary_cross_entropy_with_logits(logits, x, reduction="none").flatten(1).sum(-1)
    return (recon + beta * posterior.kl()).mean()


vae = VAE(latent=3)
data = (gt.rand(4, 1, 12, 12) > 0.5).float()
history: list[float] = []
for step in range(2):
    vae.zero_grad()
    loss = elbo(vae, data, beta=min(1, step / 10))
    loss.backward()
    history.append(loss.item())
    for p in vae.parameters():
        p.assign(p - 1e-3 * p.grad)
grid = gt.rearrange(vae.sample(6), "(rows cols) 1 h w -> (rows h) (cols w)", rows=2)
assert (grid * 255).round().to(gt.uint8).numpy().shape == (24, 36)
_, commitment, codes = Quantiser(5, 4)(gt.randn(2, 4, 3, 3))
commitment.backward()
assert len(codes.unique()) <= 5
