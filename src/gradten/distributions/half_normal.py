"""`HalfNormal`."""

from __future__ import annotations

import math

import gradten as gt
from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._numerics import LOG_ROOT_TWO_PI
from gradten.distributions._parametric import Parametric
from gradten.distributions._primitives import SampleShape, lead, public


class HalfNormal(Parametric):
    """The absolute value of a normal variable of the mean 0 and the standard deviation `scale`.

    >>> round(gt.distributions.HalfNormal(1.0).mean.item(), 4)
    0.7979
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
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def mode(self) -> Tensor:
        return gt.zeros_like(self.scale)

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * (1 - 2 / math.pi)

    @public
    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + LOG_ROOT_TWO_PI - math.log(2))

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        return self.scale * gt.randn_like(lead(self.scale, sample_shape)).abs()

    def _log_density_at(self, value: Tensor) -> Tensor:
        logs = -0.5 * (value / self.scale).square() - self.scale.log()
        return gt.where(value < 0, -math.inf, logs + (math.log(2) - LOG_ROOT_TWO_PI))

    def _cumulative_at(self, value: Tensor) -> Tensor:
        return (value.clamp_min(0) / self.scale * math.sqrt(0.5)).erf()

    def _quantile_at(self, value: Tensor) -> Tensor:
        return self.scale * value.erfinv() * math.sqrt(2)
