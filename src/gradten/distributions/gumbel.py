"""`Gumbel`."""

from __future__ import annotations

import math

from gradten import Tensor
from gradten.distributions._numerics import EULER, open_uniform
from gradten.distributions._parametric import OfLocationAndScale
from gradten.distributions._primitives import SampleShape, lead, public


class Gumbel(OfLocationAndScale):
    """The Gumbel distribution of the mode `loc`, which the maximum of many draws approaches.

    >>> round(gt.distributions.Gumbel(0.0, 1.0).mean.item(), 4)
    0.5772
    """

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale * EULER

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * (math.pi**2 / 6)

    @public
    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + EULER)

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        noise = (-open_uniform(lead(self.loc, sample_shape)).log()).log()
        return self.loc - self.scale * noise.to(self.loc.dtype)

    def _log_density_at(self, value: Tensor) -> Tensor:
        z = (value - self.loc) / self.scale
        return -z - (-z).exp() - self.scale.log()

    def _cumulative_at(self, value: Tensor) -> Tensor:
        return (-((self.loc - value) / self.scale).exp()).exp()

    def _quantile_at(self, value: Tensor) -> Tensor:
        return self.loc - self.scale * (-value.log()).log()
