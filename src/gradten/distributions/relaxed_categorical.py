"""`RelaxedOneHotCategorical`."""

from __future__ import annotations

import math

from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._categories import OfCategories
from gradten.distributions._numerics import as_fractions, open_uniform
from gradten.distributions._primitives import SampleShape, joint_shape, lead, parameters, public


class RelaxedOneHotCategorical(OfCategories):
    """The Gumbel-softmax distribution, which approaches `OneHotCategorical` as `temperature` falls.

    >>> gt.distributions.RelaxedOneHotCategorical(0.5, logits=gt.zeros(2, 3)).rsample().shape
    (2, 3)
    """

    arg_constraints = {"temperature": constraints.positive}
    support = constraints.simplex
    has_rsample = True

    @public
    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        shape = self._set_weights(probs, logits, validate_args)
        column = self._first_parameter()[..., :1]
        self.temperature = parameters(self, 0, {"temperature": temperature, "batch": column})[0]
        self._parameter_names += ("temperature",)
        joint_shape(self, self.temperature.shape, column.shape, column.ndim, "temperatures")
        super().__init__(shape[:-1], shape[-1:], validate_args)

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        logits = lead(self.logits, sample_shape)
        scores = logits - (-open_uniform(logits).log()).log().to(logits.dtype)
        return as_fractions((scores / self.temperature).softmax(-1), logits)

    def _log_density_at(self, value: Tensor) -> Tensor:
        logs, count = value.log(), self._event_shape[0]
        scores = (self.logits - self.temperature * logs).log_softmax(-1)
        return (
            (scores - logs).sum(-1)
            + (count - 1) * self.temperature[..., 0].log()
            + math.lgamma(count)
        )
