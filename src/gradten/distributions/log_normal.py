"""`LogNormal`."""

from __future__ import annotations

import gradten as gt
from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._numerics import as_positive
from gradten.distributions._parametric import OfLocationAndScale
from gradten.distributions._primitives import SampleShape, public
from gradten.distributions.normal import Normal


class LogNormal(OfLocationAndScale):
    """The exponential of a normal variable of the mean `loc` and the standard deviation `scale`.

    >>> gt.distributions.LogNormal(0.0, 1.0).cdf(gt.tensor(1.0)).item()
    0.5
    """

    support = constraints.positive

    @property
    def base_dist(self) -> Normal:
        """The distribution of the logarithm."""
        return Normal(self.loc, self.scale, validate_args=False)

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self.scale.square()).exp()

    @property
    def variance(self) -> Tensor:
        return self.scale.square().expm1() * (2 * self.loc + self.scale.square()).exp()

    @public
    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        return as_positive(self.base_dist._draw_values(sample_shape).exp(), self.loc)

    def _log_density_at(self, value: Tensor) -> Tensor:
        logs = value.log()
        return self.base_dist._log_density_at(logs) - logs

    def _cumulative_at(self, value: Tensor) -> Tensor:
        is_outside = value <= 0
        return gt.where(
            is_outside, 0.0, self.base_dist._cumulative_at(gt.where(is_outside, 1.0, value).log())
        )

    def _quantile_at(self, value: Tensor) -> Tensor:
        return self.base_dist._quantile_at(value).exp()
