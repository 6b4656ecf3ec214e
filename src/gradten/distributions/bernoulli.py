"""`Bernoulli`."""

from __future__ import annotations

import math

import gradten as gt
from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._numerics import open_uniform, weighted, wide
from gradten.distributions._parametric import OfTrials, enumerated, probs_or_logits
from gradten.distributions._primitives import SampleShape, lead, public


class Bernoulli(OfTrials):
    """1 with the probability `probs`, or with the log-odds `logits`, and else 0.

    Pass one of the two, and read either as an attribute. Samples have the dtype of the parameter.

    >>> gt.distributions.Bernoulli(logits=gt.zeros(2)).probs.tolist()
    [0.5, 0.5]
    """

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.boolean
    has_enumerate_support = True

    @public
    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = probs_or_logits(self, probs, logits)
        super().__init__(self._set_parameters(given), (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return gt.where(self.probs == 0.5, math.nan, (self.probs > 0.5).to(self.probs.dtype))

    @property
    def variance(self) -> Tensor:
        return self.probs * self._chance_of_failure()

    @public
    def entropy(self) -> Tensor:
        success, failure = self._log_chances()
        return -weighted(self.probs, success) - weighted(self._chance_of_failure(), failure)

    @public
    def enumerate_support(self, expand: bool = True) -> Tensor:
        like = self._first_parameter()
        return enumerated(gt.arange(2, dtype=like.dtype, device=like.device), like, expand)

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        probs = lead(self.probs, sample_shape)
        return (open_uniform(probs) < wide(probs)).to(probs.dtype)

    def _log_density_at(self, value: Tensor) -> Tensor:
        success, failure = self._log_chances()
        return weighted(value, success) + weighted(1 - value, failure)
