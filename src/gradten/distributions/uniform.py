"""`Uniform`."""

from __future__ import annotations

import math

import gradten as gt
from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._parametric import Parametric
from gradten.distributions._primitives import SampleShape, lead, public, require


class Uniform(Parametric):
    """The uniform distribution from `low` to `high`.

    >>> gt.distributions.Uniform(1.0, 5.0).cdf(gt.tensor(2.0)).item()
    0.25
    """

    low: Tensor
    high: Tensor
    arg_constraints = {"low": constraints.real, "high": constraints.real}
    has_rsample = True

    @public
    def __init__(
        self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None
    ) -> None:
        super().__init__(self._set_parameters({"low": low, "high": high}), (), validate_args)
        if self._validate_args:
            require(self, "", "(high - low)", self.high - self.low, constraints.positive)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor:
        return gt.full_like(self.low, math.nan)

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    @public
    def entropy(self) -> Tensor:
        return (self.high - self.low).log()

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        values = self._quantile_at(gt.rand_like(lead(self.low, sample_shape)))
        # Rounding could lead out of the support.
        return gt.where(values > self.high, self.high, values)

    def _log_density_at(self, value: Tensor) -> Tensor:
        is_outside = (value < self.low) | (value > self.high)
        return gt.where(is_outside, -math.inf, -(self.high - self.low).log())

    def _cumulative_at(self, value: Tensor) -> Tensor:
        return ((value - self.low) / (self.high - self.low)).clamp(0, 1)

    def _quantile_at(self, value: Tensor) -> Tensor:
        return self.low + value * (self.high - self.low)
