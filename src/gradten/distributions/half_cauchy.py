"""`HalfCauchy`."""

from __future__ import annotations

import math

import gradten as gt
from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._numerics import open_uniform, wide
from gradten.distributions._parametric import Parametric
from gradten.distributions._primitives import SampleShape, lead, public


class HalfCauchy(Parametric):
    """The absolute value of a Cauchy variable of the median 0. Its own median is `scale`.

    >>> gt.distributions.HalfCauchy(2.0).cdf(gt.tensor(2.0)).item()
    0.5
    """

    scale: Tensor
    arg_constraints = {"scale": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True

    @public
    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None:
        shape = self._set_parameters({"scale": scale})
        super().__init__(shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return gt.full_like(self.scale, math.inf)

    @property
    def mode(self) -> Tensor:
        return gt.zeros_like(self.scale)

    @property
    def variance(self) -> Tensor:
        return gt.full_like(self.scale, math.inf)

    @public
    def entropy(self) -> Tensor:
        return self.scale.log() + math.log(2 * math.pi)

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        noise = (math.pi / 2 * open_uniform(lead(self.scale, sample_shape))).tan()
        return self.scale * noise.to(self.scale.dtype)

    def _log_density_at(self, value: Tensor) -> Tensor:
        logs = -(value / self.scale).square().log1p() - self.scale.log()
        return gt.where(value < 0, -math.inf, logs + math.log(2 / math.pi))

    def _cumulative_at(self, value: Tensor) -> Tensor:
        return (value.clamp_min(0) / self.scale).atan() / (math.pi / 2)

    def _quantile_at(self, value: Tensor) -> Tensor:
        return self.scale * (math.pi / 2 * wide(value)).tan().to(value.dtype)
