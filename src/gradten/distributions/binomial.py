"""`Binomial`."""

from __future__ import annotations

import gradten as gt
from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._numerics import weighted, wide
from gradten.distributions._parametric import OfTrials, as_floats, probs_or_logits
from gradten.distributions._primitives import SampleShape, lead, public


class Binomial(OfTrials):
    """The successes in `total_count` trials, whose chance is given as for `Bernoulli`.

    >>> gt.distributions.Binomial(10, 0.25).mean.item()
    2.5
    """

    total_count: Tensor
    arg_constraints = {
        "total_count": constraints.nonnegative_integer,
        "probs": constraints.unit_interval,
        "logits": constraints.real,
    }

    @public
    def __init__(
        self,
        total_count: Tensor | float = 1,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = probs_or_logits(self, probs, logits)
        given["total_count"] = as_floats(total_count, given)
        super().__init__(self._set_parameters(given), (), validate_args)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return gt.minimum(((self.total_count + 1) * self.probs).floor(), self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.mean * self._chance_of_failure()

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        return gt.binomial(lead(self.total_count, sample_shape), self.probs)

    def _log_density_at(self, value: Tensor) -> Tensor:
        success, failure = self._log_chances()
        n, k = wide(self.total_count), wide(value)
        ways = (n + 1).lgamma() - (k + 1).lgamma() - (n - k + 1).lgamma()
        return (ways + weighted(k, wide(success)) + weighted(n - k, wide(failure))).to(value.dtype)
