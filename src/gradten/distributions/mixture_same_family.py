"""`MixtureSameFamily`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._primitives import (
    SampleShape,
    check_value,
    differ,
    joint_shape,
    pick,
    public,
    refuse,
)
from gradten.distributions.categorical import Categorical
from gradten.distributions.distribution import Distribution


class MixtureSameFamily(Distribution):
    """A mixture, whose components lie along the last batch dim of `component_distribution`.

    `mixture_distribution` is a `Categorical` over those components.

    >>> from gradten.distributions import Categorical, MixtureSameFamily, Normal
    >>> components = Normal(gt.tensor([0.0, 4.0]), 1.0)
    >>> MixtureSameFamily(Categorical(gt.tensor([1.0, 3.0])), components).mean.item()
    3.0
    """

    @public
    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(mixture_distribution, Categorical):
            refuse(self, "mixture_distribution must be a Categorical")
        self.mixture_distribution = mixture_distribution
        self.component_distribution = component_distribution
        weights, components = mixture_distribution.param_shape, component_distribution.batch_shape
        shape = joint_shape(self, weights, components, 1, "components")
        super().__init__(shape[:-1], component_distribution.event_shape, validate_args)

    def _averaged(self, values: Tensor) -> Tensor:
        """The weighted mean of a value that each component has."""
        weights = self.mixture_distribution.probs
        for _ in self._event_shape:
            weights = weights.unsqueeze(-1)
        return (weights * values).sum(-1 - len(self._event_shape))

    def _for_components(self, value: Tensor) -> Tensor:
        return value.unsqueeze(-1 - len(self._event_shape))

    @property
    def support(self) -> constraints.Constraint:
        return _InSomeComponent(self.component_distribution.support)

    @property
    def mean(self) -> Tensor:
        return self._averaged(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        gaps = self.component_distribution.mean - self._for_components(self.mean)
        return self._averaged(self.component_distribution.variance + gaps.square())

    @public
    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        new: Self = self._get_checked_instance(MixtureSameFamily, _instance)
        count = self.component_distribution.batch_shape[-1]
        new.mixture_distribution = self.mixture_distribution.expand(batch_shape)
        new.component_distribution = self.component_distribution.expand((*batch_shape, count))
        new._batch_shape = tuple(batch_shape)
        return new

    @public
    def sample(self, sample_shape: SampleShape = ()) -> Tensor:
        components = self.component_distribution
        if differ(components.batch_shape[:-1], self._batch_shape):
            components = components.expand(self._batch_shape + components.batch_shape[-1:])
        chosen = self.mixture_distribution.expand(self._batch_shape).sample(sample_shape)
        return pick(components.sample(sample_shape), chosen, len(self._event_shape))

    @public
    def log_prob(self, value: Tensor) -> Tensor:
        check_value(self, "log_prob", value, self._batch_shape, self._event_shape)
        logs = self.component_distribution.log_prob(self._for_components(value))
        return (logs + self.mixture_distribution._exact_logits()).logsumexp(-1)

    @public
    def cdf(self, value: Tensor) -> Tensor:
        check_value(self, "cdf", value, self._batch_shape, self._event_shape)
        return self._averaged(self.component_distribution.cdf(self._for_components(value)))


class _InSomeComponent(constraints.Constraint):
    """The union of the components' supports."""

    def __init__(self, base: constraints.Constraint) -> None:
        self.base_constraint, self.event_dim = base, base.event_dim
        self.is_discrete, self.is_checkable = base.is_discrete, base.is_checkable

    @property
    def wanted(self) -> str:
        return self.base_constraint.wanted

    def check(self, value: Tensor) -> Tensor:
        return self.base_constraint.check(value.unsqueeze(-1 - self.event_dim)).any(-1)
