"""`RelaxedBernoulli`."""

from __future__ import annotations

import gradten as gt
from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._numerics import as_fractions, open_uniform
from gradten.distributions._parametric import OfTrials, probs_or_logits
from gradten.distributions._primitives import SampleShape, lead, public


class RelaxedBernoulli(OfTrials):
    """A smooth `Bernoulli` between 0 and 1, which approaches that as `temperature` falls.

    >>> gt.distributions.RelaxedBernoulli(0.5, logits=gt.zeros(3)).rsample().shape
    (3,)
    """

    temperature: Tensor
    arg_constraints = {
        "temperature": constraints.positive,
        "probs": constraints.unit_interval,
        "logits": constraints.real,
    }
    support = constraints.unit_interval
    has_rsample = True
    _takes_integers = False

    @public
    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = probs_or_logits(self, probs, logits)
        given["temperature"] = temperature
        super().__init__(self._set_parameters(given), (), validate_args)

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        logits = lead(self.logits, sample_shape)
        noise = open_uniform(logits).logit().to(logits.dtype)
        return as_fractions(((logits + noise) / self.temperature).sigmoid(), logits)

    def _log_density_at(self, value: Tensor) -> Tensor:
        inside = as_fractions(value, value)
        left, right = inside.log(), (-inside).log1p()
        gap = self.logits - self.temperature * (left - right)
        return self.temperature.log() + gt.logsigmoid(gap) + gt.logsigmoid(-gap) - left - right
