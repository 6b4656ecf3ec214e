"""`Categorical`."""

from __future__ import annotations

import math

import gradten as gt
from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._categories import Discrete
from gradten.distributions._primitives import SampleShape, draw_indices, pick, public


class Categorical(Discrete):
    """An index into the last dim of `probs` or of `logits`, as int64.

    Pass one of the two, and read either as an attribute. Neither needs to be normalised, and a
    logit of `-inf` masks its category.

    >>> logits = gt.tensor([float("-inf"), 0.0])
    >>> gt.distributions.Categorical(logits=logits).sample((3,)).tolist()
    [1, 1, 1]
    """

    @public
    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        shape = self._set_weights(probs, logits, validate_args)
        super().__init__(shape[:-1], (), validate_args)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.param_shape[-1] - 1)

    @property
    def mean(self) -> Tensor:
        """NaN, since the categories have no order."""
        return gt.full_like(self._first_parameter()[..., 0], math.nan)

    @property
    def variance(self) -> Tensor:
        return self.mean

    @property
    def mode(self) -> Tensor:
        return self._first_parameter().argmax(-1)

    @public
    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._all_indices(expand)

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        return draw_indices(self.probs, sample_shape)

    def _log_density_at(self, value: Tensor) -> Tensor:
        return pick(self.logits, value.long(), 0)
