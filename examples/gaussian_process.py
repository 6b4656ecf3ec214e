"""Fit a Gaussian process to scikit-learn's diabetes data, by the marginal likelihood's gradient."""

import math
from dataclasses import dataclass

from sklearn.datasets import load_diabetes
from training import Options

import gradten as gt
from gradten import Float, Size, Tensor, nn


@dataclass
class Settings(Options):
    steps: int = 100
    rate: float = 0.1
    patients: Size = 342


class GaussianProcess(nn.Module):
    """An RBF kernel with a length for each feature, and Gaussian noise."""

    def __init__(self, features: Size) -> None:
        super().__init__()
        self.log_lengths = gt.parameter(gt.ones(features))
        self.log_variance = gt.parameter(gt.zeros(()))
        self.log_noise = gt.parameter(gt.zeros(()))

    def kernel(
        self, a: Float[Tensor, "m features"], b: Float[Tensor, "n features"]
    ) -> Float[Tensor, "m n"]:
        gaps = (a[:, None, :] - b[None, :, :]) / self.log_lengths.exp()[None, None, :]
        return gt.exp(self.log_variance - gaps.square().sum(-1) / 2)

    def whiten(
        self, x: Float[Tensor, "n features"], columns: Float[Tensor, "n k"]
    ) -> tuple[Float[Tensor, "n k"], Float[Tensor, ""]]:
        """`inv(L) @ columns` and `log(det(L))`, where `L @ L.mT` is the covariance at `x`."""
        noise = self.log_noise.exp() * gt.eye(x.size(0), dtype=x.dtype, device=x.device)
        factor = gt.linalg.cholesky(self.kernel(x, x) + noise)
        white = gt.linalg.solve_triangular(factor, columns, upper=False)
        return white, factor.diagonal().log().sum()

    def log_likelihood(
        self, x: Float[Tensor, "n features"], y: Float[Tensor, "n"]
    ) -> Float[Tensor, ""]:
        white, log_det = self.whiten(x, y[:, None])
        return -white.square().sum() / 2 - log_det - x.size(0) / 2 * math.log(2 * math.pi)

    def predict(
        self,
        x: Float[Tensor, "n features"],
        y: Float[Tensor, "n"],
        new: Float[Tensor, "m features"],
    ) -> tuple[Float[Tensor, "m"], Float[Tensor, "m"]]:
        """The mean and the standard deviation of an observation at each `new` point."""
        white, _ = self.whiten(x, gt.cat([y[:, None], self.kernel(x, new)], 1))
        targets, covariances = white[:, 0], white[:, 1:]
        prior = self.log_variance.exp() + self.log_noise.exp()
        return targets @ covariances, (prior - covariances.square().sum(0)).sqrt()


def load(device: str) -> tuple[Float[Tensor, "442 10"], Float[Tensor, "442"]]:
    """Ten measurements of each patient, and the progress of the disease after a year."""
    features, progress = load_diabetes(return_X_y=True)
    x = gt.tensor(features, dtype=gt.float64, device=device).checked("442 10")
    return x, gt.tensor(progress, dtype=gt.float64, device=device).checked("442")


def main(settings: Settings) -> GaussianProcess:
    settings.start()
    x, y = load(settings.device)
    kept = settings.patients
    if not 2 <= kept <= len(y) - 2:
        raise SystemExit(f"--patients to train on must be from 2 to {len(y) - 2}")
    x, y = (x - x[:kept].mean(0)) / x[:kept].std(0), (y - y[:kept].mean()) / y[:kept].std()

    model = GaussianProcess(x.size(1)).to(settings.device, gt.float64)
    optimizer = gt.optim.Adam(model.parameters(), lr=settings.rate)
    for _ in range(settings.steps):
        optimizer.zero_grad()
        (-model.log_likelihood(x[:kept], y[:kept])).backward()
        optimizer.step()

    with gt.no_grad():
        print(f"log marginal likelihood: {model.log_likelihood(x[:kept], y[:kept]):.2f}")
        mean, std = model.predict(x[:kept], y[:kept], x[kept:])
        errors = y[kept:] - mean
        explained = 1 - errors.square().mean() / y[kept:].var(correction=0)
        covered = (errors.abs() < 1.96 * std).double().mean()
    print(f"held-out R^2: {explained:.3f}, within the 95% interval: {covered:.0%}")
    return model


if __name__ == "__main__":
    main(Settings.parse(__doc__))
