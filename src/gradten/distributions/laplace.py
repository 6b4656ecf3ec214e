"""`Laplace`."""

from __future__ import annotations

import gradten as gt
from gradten import Tensor
from gradten.distributions._numerics import open_uniform
from gradten.distributions._parametric import OfLocationAndScale
from gradten.distributions._primitives import SampleShape, lead, public


class Laplace(OfLocationAndScale):
    """The Laplace distribution, whose density falls as `exp(-abs(x - loc) / scale)`.

    >>> gt.distributions.Laplace(0.0, 2.0).variance.item()
    8.0
    """

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    @public
    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        noise = _standard_quantile(open_uniform(lead(self.loc, sample_shape)))
        return self.loc + self.scale * noise.to(self.loc.dtype)

    def _log_density_at(self, value: Tensor) -> Tensor:
        return -(value - self.loc).abs() / self.scale - (2 * self.scale).log()

    def _cumulative_at(self, value: Tensor) -> Tensor:
        z = (value - self.loc) / self.scale
        tail = 0.5 * gt.where(z < 0, z, -z).exp()
        return gt.where(z < 0, tail, 1 - tail)

    def _quantile_at(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * _standard_quantile(value)


def _standard_quantile(chance: Tensor) -> Tensor:
    is_left = chance < 0.5
    logs = (2 * gt.where(is_left, chance, 1 - chance)).log()
    return gt.where(is_left, logs, -logs)
