"""K-means, a Gaussian mixture and principal components, on data from NumPy."""

import math

import numpy as np
import numpy.typing as npt

import gradten as gt
from gradten import Float64, Int64, Size, Tensor


def blobs(n: int, seed: int = 0) -> npt.NDArray[np.float64]:
    rng = np.random.default_rng(seed)
    return np.concatenate([rng.normal(centre, 0.3, (n, 2)) for centre in (-2, 0, 2)])


def kmeans(x: Float64[Tensor, "n d"], k: Size, rounds: int = 4) -> tuple[Float64[Tensor, "k d"], Int64[Tensor, "n"]]:
    centres = x[:1]
    while len(centres) < k:
        gap = gt.cdist(x, centres).min(dim=1).values
        centres = gt.cat([centres, x[gap.argmax(0)][None]])
    for _ in range(rounds):
        labels = ((x[:, None] - centres[None]) ** 2).sum(-1).argmin(1)
        moved = gt.stack([x[labels == j].mean(0) for j in range(k)])
        if (moved - centres).abs().max() < 1e-6:
            break
        centres = moved
    return centres, labels


def log_normal(x: Float64[Tensor, "n d"], mu: Float64[Tensor, "k d"], cov: Float64[Tensor, "k d d"]) -> Float64[Tensor, "n k"]:
    chol = gt.from_numpy(np.linalg.cholesky(cov.numpy()))
    diff = x.unsqueeze(0) - mu.unsqueeze(1)
    white = gt.as_tensor(np.linalg.inv(chol.numpy())) @ diff.mT
    log_det = 2 * chol.diagonal(dim1=-2, dim2=-1).log().sum(-1)
    return -0.5 * (white.square().sum(1).T + log_det + x.size(1) * math.log(2 * math.pi))


def em_step(
    x: Float64[Tensor, "n d"], pi: Float64[Tensor, "k"], mu: Float64[Tensor, "k d"], cov: Float64[Tensor, "k d d"]
) -> tuple[Float64[Tensor, "k"], Float64[Tensor, "k d"], Float64[Tensor, "k d d"]]:
    n, d = x.shape
    joint = log_normal(x, mu, cov) + pi.log()
    resp = (joint - joint.logsumexp(1, keepdim=True)).exp()
    counts = resp.sum(0)
    mu = resp.T @ x / counts[:, None]
    diff = x[:, None, :] - mu
    cov = gt.einsum("nk,nki,nkj->kij", resp, diff, diff) / counts.view(-1, 1, 1)
    return counts / n, mu, cov + 1e-6 * gt.eye(d, dtype=x.dtype)


x = gt.from_numpy(blobs(8))
x = (x - x.mean(0)) / x.std(0)
mu, labels = kmeans(x, 3)
pi, cov = gt.full((3,), 1 / 3, dtype=gt.float64), gt.eye(2).double().repeat(3, 1, 1)
for _ in range(2):
    pi, mu, cov = em_step(x, pi, mu, cov)
assert np.isclose(pi.sum().item(), 1)

mu = gt.tensor(mu, requires_grad=True)
nll = -gt.logsumexp(log_normal(x, mu, cov) + gt.log(pi), dim=1).mean()
nll.backward()
mu.assign(mu - 0.01 * mu.grad)

variances = gt.tensor(np.linalg.eigvalsh((x.T @ x / (len(x) - 1)).numpy()))
_, singular, vh = map(gt.from_numpy, np.linalg.svd(x.numpy(), full_matrices=False))
assert gt.allclose(singular**2 / (len(x) - 1), variances.flip(0))
assert np.asarray(x @ vh[:1].T).shape == (24, 1)
assert sorted(np.bincount(labels.numpy())) == [8, 8, 8]
