"""`TransformedDistribution`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import gradten as gt
from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._primitives import (
    SampleShape,
    check_value,
    differ,
    public,
    require,
    split_batch,
)
from gradten.distributions.distribution import Distribution
from gradten.distributions.independent import Independent
from gradten.distributions.transforms import ComposeTransform, Transform
from gradten.distributions.utils import _sum_rightmost


class TransformedDistribution(Distribution):
    """The distribution of the samples of `base_distribution` after some invertible `transforms`.

    >>> from gradten.distributions import Normal, TanhTransform, TransformedDistribution
    >>> squashed = TransformedDistribution(Normal(gt.zeros(3), 1.0), [TanhTransform()])
    >>> bool((squashed.rsample().abs() <= 1).all())
    True
    """

    base_dist: Any

    @public
    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | Sequence[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else list(transforms)
        whole = ComposeTransform(self.transforms)
        rank = len(base_distribution.event_shape)
        given = base_distribution.batch_shape + base_distribution.event_shape
        split_batch(self, given, whole.domain.event_dim)
        shape = whole.forward_shape(given)
        # Where a transform's parameters have more dims, each of their entries gets its own draw.
        needed = whole.inverse_shape(shape)
        if differ(needed, given):
            base_distribution = base_distribution.expand(split_batch(self, needed, rank)[0])
        if whole.domain.event_dim > rank:
            base_distribution = Independent(base_distribution, whole.domain.event_dim - rank)
        self.base_dist, self.has_rsample = base_distribution, base_distribution.has_rsample
        rank = max(rank, whole.domain.event_dim) + whole.codomain.event_dim - whole.domain.event_dim
        batch, event = split_batch(self, shape, rank)
        super().__init__(batch, event, validate_args)

    @property
    def support(self) -> constraints.Constraint:
        if not self.transforms:
            own: constraints.Constraint = self.base_dist.support
            return own
        last = self.transforms[-1].codomain
        return constraints.independent(last, len(self._event_shape) - last.event_dim)

    @public
    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        new: Self = self._get_checked_instance(TransformedDistribution, _instance)
        new.base_dist = self.base_dist.expand(batch_shape)
        new._batch_shape = tuple(batch_shape)
        return new

    @public
    def sample(self, sample_shape: SampleShape = ()) -> Tensor:
        with gt.no_grad():
            return ComposeTransform(self.transforms)(self.base_dist.sample(sample_shape))

    @public
    def rsample(self, sample_shape: SampleShape = ()) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.rsample(sample_shape))

    @public
    def log_prob(self, value: Tensor) -> Tensor:
        check_value(self, "log_prob", value, self._batch_shape, self._event_shape)
        if self._validate_args:
            require(self, "log_prob", "value", value, self.support)
        rank, terms = len(self._event_shape), []
        for transform in reversed(self.transforms):
            before = transform.inv(value)
            rank += transform.domain.event_dim - transform.codomain.event_dim
            term = transform.log_abs_det_jacobian(before, value)
            terms.append(_sum_rightmost(term, rank - transform.domain.event_dim))
            value = before
        total = _sum_rightmost(
            self.base_dist.log_prob(value), rank - len(self.base_dist.event_shape)
        )
        for term in terms:
            total = total - term
        return total

    def _flipped(self, chance: Tensor) -> Tensor:
        """The probability of the other tail where the transforms decrease, and else `chance`."""
        sign = ComposeTransform(self.transforms).sign
        if isinstance(sign, Tensor):
            return gt.where(sign > 0, chance, 1 - chance)
        return chance if sign > 0 else 1 - chance

    @public
    def cdf(self, value: Tensor) -> Tensor:
        return self._flipped(self.base_dist.cdf(ComposeTransform(self.transforms).inv(value)))

    @public
    def icdf(self, value: Tensor) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.icdf(self._flipped(value)))
