"""`Normal`."""

from __future__ import annotations

import gradten as gt
from gradten import Tensor
from gradten.distributions._numerics import LOG_ROOT_TWO_PI
from gradten.distributions._parametric import OfLocationAndScale
from gradten.distributions._primitives import SampleShape, lead, public


class Normal(OfLocationAndScale):
    """The normal distribution of the mean `loc` and the standard deviation `scale`.

    >>> gt.distributions.Normal(gt.zeros(batch=3), 1.0).rsample({"draw": 5}).names
    ('draw', 'batch')
    """

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    @public
    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + LOG_ROOT_TWO_PI)

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        return self.loc + self.scale * gt.randn_like(lead(self.loc, sample_shape))

    def _log_density_at(self, value: Tensor) -> Tensor:
        z = (value - self.loc) / self.scale
        return -0.5 * z.square() - self.scale.log() - LOG_ROOT_TWO_PI

    def _cumulative_at(self, value: Tensor) -> Tensor:
        return gt.special.ndtr((value - self.loc) / self.scale)

    def _quantile_at(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * gt.special.ndtri(value)
