"""`Exponential`."""

from __future__ import annotations

import gradten as gt
from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._numerics import open_uniform
from gradten.distributions._parametric import Parametric
from gradten.distributions._primitives import SampleShape, lead, public


class Exponential(Parametric):
    """The exponential distribution, whose mean is `1 / rate`.

    >>> gt.distributions.Exponential(4.0).mean.item()
    0.25
    """

    rate: Tensor
    arg_constraints = {"rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True

    @public
    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        shape = self._set_parameters({"rate": rate})
        super().__init__(shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return 1 / self.rate

    @property
    def mode(self) -> Tensor:
        return gt.zeros_like(self.rate)

    @property
    def stddev(self) -> Tensor:
        return 1 / self.rate

    @property
    def variance(self) -> Tensor:
        return 1 / self.rate.square()

    @public
    def entropy(self) -> Tensor:
        return 1 - self.rate.log()

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        noise = -open_uniform(lead(self.rate, sample_shape)).log()
        return noise.to(self.rate.dtype) / self.rate

    def _log_density_at(self, value: Tensor) -> Tensor:
        return self.rate.log() - self.rate * value

    def _cumulative_at(self, value: Tensor) -> Tensor:
        return -(-self.rate * value.clamp_min(0)).expm1()

    def _quantile_at(self, value: Tensor) -> Tensor:
        return -(-value).log1p() / self.rate
