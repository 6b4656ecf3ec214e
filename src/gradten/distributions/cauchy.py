"""`Cauchy`."""

from __future__ import annotations

import math

import gradten as gt
from gradten import Tensor
from gradten.distributions._numerics import open_uniform, wide
from gradten.distributions._parametric import OfLocationAndScale
from gradten.distributions._primitives import SampleShape, lead, public


class Cauchy(OfLocationAndScale):
    """The Cauchy distribution of the median `loc`, whose quartiles lie `scale` away from that.

    >>> gt.distributions.Cauchy(0.0, 1.0).cdf(gt.tensor(1.0)).item()
    0.75
    """

    @property
    def mean(self) -> Tensor:
        return gt.full_like(self.loc, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return gt.full_like(self.loc, math.inf)

    @public
    def entropy(self) -> Tensor:
        return self.scale.log() + math.log(4 * math.pi)

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        noise = (math.pi * (open_uniform(lead(self.loc, sample_shape)) - 0.5)).tan()
        return self.loc + self.scale * noise.to(self.loc.dtype)

    def _log_density_at(self, value: Tensor) -> Tensor:
        z = (value - self.loc) / self.scale
        return -z.square().log1p() - self.scale.log() - math.log(math.pi)

    def _cumulative_at(self, value: Tensor) -> Tensor:
        return gt.atan2(self.scale, self.loc - value) / math.pi

    def _quantile_at(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * (math.pi * (wide(value) - 0.5)).tan().to(value.dtype)
