"""What the distributions over categories have in common."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import gradten as gt
from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._numerics import floored, log_of, weighted
from gradten.distributions._parametric import Parametric, enumerated, probs_or_logits
from gradten.distributions._primitives import derived, public, require

if TYPE_CHECKING:
    pass


class OfCategories(Parametric):
    """The last dim of `probs` or of `logits` runs over the categories. Both are normalised."""

    def _set_weights(
        self, probs: object, logits: object, validates: bool | None
    ) -> tuple[int, ...]:
        """Check and normalise the one that was given, and give its shape."""
        shape = self._set_parameters(probs_or_logits(self, probs, logits), 1)
        validates = self._validate_args if validates is None else validates
        if "logits" in self._parameter_names:
            if validates:
                require(self, "", "logits", self.logits, constraints.less_than(math.inf))
                require(self, "", "logits", self.logits, constraints._SomeAbove(-math.inf))
            self.logits = self.logits.log_softmax(-1)
        else:
            if validates:
                require(self, "", "probs", self.probs, constraints.half_open_interval(0, math.inf))
                require(self, "", "probs", self.probs, constraints._SomeAbove(0))
            self.probs = self.probs / self.probs.sum(-1, True)
        return shape

    @derived
    def probs(self) -> Tensor:
        return self.logits.softmax(-1)

    @derived
    def logits(self) -> Tensor:
        # They stay finite, since a softmax may have rounded a probability to 0.
        return floored(log_of(self.probs))

    @property
    def param_shape(self) -> tuple[int, ...]:
        """The shape of `probs` and of `logits`."""
        return self._first_parameter().shape

    def _exact_logits(self) -> Tensor:
        return self.logits if "logits" in self._parameter_names else log_of(self.probs)


class Discrete(OfCategories):
    """One of the categories is drawn."""

    has_enumerate_support = True

    @public
    def entropy(self) -> Tensor:
        return -weighted(self.probs, self.logits).sum(-1)

    def _all_indices(self, expand: bool) -> Tensor:
        like = self._first_parameter()
        return enumerated(gt.arange(like.shape[-1], device=like.device), like[..., 0], expand)
