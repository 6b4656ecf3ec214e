"""`Geometric`."""

from __future__ import annotations

import gradten as gt
from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._numerics import open_uniform, weighted, wide
from gradten.distributions._parametric import OfTrials, probs_or_logits
from gradten.distributions._primitives import SampleShape, lead, public, require


class Geometric(OfTrials):
    """The failures before the first success, whose chance is given as for `Bernoulli`.

    >>> gt.distributions.Geometric(0.25).mean.item()
    3.0
    """

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.nonnegative_integer

    @public
    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = probs_or_logits(self, probs, logits)
        super().__init__(self._set_parameters(given), (), validate_args)
        if self._validate_args and probs is not None:
            require(self, "", "probs", self.probs, constraints.positive)

    @property
    def mean(self) -> Tensor:
        return self._chance_of_failure() / self.probs

    @property
    def mode(self) -> Tensor:
        return gt.zeros_like(self.probs)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    @public
    def entropy(self) -> Tensor:
        success, failure = self._log_chances()
        return -success - weighted(self.mean, failure)

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        failure = lead(self._exact_log_chances()[1], sample_shape)
        return (open_uniform(failure).log() / wide(failure)).floor().to(failure.dtype)

    def _log_density_at(self, value: Tensor) -> Tensor:
        success, failure = self._log_chances()
        return weighted(value, failure) + success
