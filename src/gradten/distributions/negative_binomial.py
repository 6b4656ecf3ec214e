"""`NegativeBinomial`."""

from __future__ import annotations

import gradten as gt
from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._numerics import log_gamma, weighted, wide
from gradten.distributions._parametric import OfTrials, as_floats, probs_or_logits
from gradten.distributions._primitives import SampleShape, lead, public


class NegativeBinomial(OfTrials):
    """The successes before `total_count` failures, with the chance given as for `Bernoulli`.

    >>> gt.distributions.NegativeBinomial(3, 0.5).mean.item()
    3.0
    """

    total_count: Tensor
    arg_constraints = {
        "total_count": constraints.positive,
        "probs": constraints.half_open_interval(0, 1),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer

    @public
    def __init__(
        self,
        total_count: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = probs_or_logits(self, probs, logits)
        given["total_count"] = as_floats(total_count, given)
        super().__init__(self._set_parameters(given), (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs / self._chance_of_failure()

    @property
    def mode(self) -> Tensor:
        return (
            ((self.total_count - 1) * self.probs / self._chance_of_failure()).floor().clamp_min(0)
        )

    @property
    def variance(self) -> Tensor:
        return self.mean / self._chance_of_failure()

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        logs = log_gamma(lead(self.total_count, sample_shape)) + wide(self.logits)
        return gt.poisson(logs.exp()).to(self.total_count.dtype)

    def _log_density_at(self, value: Tensor) -> Tensor:
        success, failure = self._log_chances()
        n, k = wide(self.total_count), wide(value)
        ways = (n + k).lgamma() - (k + 1).lgamma() - n.lgamma()
        return (ways + weighted(k, wide(success)) + n * wide(failure)).to(value.dtype)
