"""`Gamma`."""

from __future__ import annotations

import gradten as gt
from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._numerics import as_positive, log_gamma, wide
from gradten.distributions._parametric import Parametric
from gradten.distributions._primitives import SampleShape, lead, public


class Gamma(Parametric):
    """The gamma distribution, whose mean is `concentration / rate`.

    >>> gt.distributions.Gamma(3.0, 2.0).mean.item()
    1.5
    """

    concentration: Tensor
    rate: Tensor
    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True

    @public
    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None:
        shape = self._set_parameters({"concentration": concentration, "rate": rate})
        super().__init__(shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return ((self.concentration - 1) / self.rate).clamp_min(0)

    @property
    def variance(self) -> Tensor:
        return self.concentration / self.rate.square()

    @public
    def entropy(self) -> Tensor:
        a = wide(self.concentration)
        return (a + a.lgamma() + (1 - a) * a.digamma()).to(self.rate.dtype) - self.rate.log()

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        logs = log_gamma(lead(self.concentration, sample_shape)) - wide(self.rate).log()
        return as_positive(logs.exp(), self.rate)

    def _log_density_at(self, value: Tensor) -> Tensor:
        # For a large concentration the terms nearly cancel.
        a, rate, x = wide(self.concentration), wide(self.rate), wide(value)
        logs = a * rate.log() + gt.xlogy(a - 1, x) - rate * x - a.lgamma()
        return logs.to(self.rate.dtype)

    def _cumulative_at(self, value: Tensor) -> Tensor:
        is_outside = value <= 0
        scaled = self.rate * gt.where(is_outside, 1.0, value)
        return gt.where(is_outside, 0.0, gt.special.gammainc(self.concentration, scaled))
