"""`Poisson`."""

from __future__ import annotations

import gradten as gt
from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._numerics import wide
from gradten.distributions._parametric import Parametric
from gradten.distributions._primitives import SampleShape, lead, public


class Poisson(Parametric):
    """The Poisson distribution, of counts whose mean is `rate`. Samples have the dtype of `rate`.

    >>> gt.distributions.Poisson(2.0).log_prob(gt.tensor(0)).item()
    -2.0
    """

    rate: Tensor
    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer
    _takes_integers = True

    @public
    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        shape = self._set_parameters({"rate": rate})
        super().__init__(shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def mode(self) -> Tensor:
        return self.rate.floor()

    @property
    def variance(self) -> Tensor:
        return self.rate

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        return gt.poisson(lead(self.rate, sample_shape))

    def _log_density_at(self, value: Tensor) -> Tensor:
        rate, count = wide(self.rate), wide(value)
        return (gt.xlogy(count, rate) - rate - (count + 1).lgamma()).to(self.rate.dtype)

    def _cumulative_at(self, value: Tensor) -> Tensor:
        return gt.where(
            value < 0, 0.0, gt.special.gammaincc(value.clamp_min(0).floor() + 1, self.rate)
        )
