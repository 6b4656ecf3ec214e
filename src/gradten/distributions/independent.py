"""`Independent`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, Self

from typing_extensions import TypeVar

from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._primitives import SampleShape, public, refuse, split_batch
from gradten.distributions.distribution import Distribution
from gradten.distributions.utils import _sum_rightmost

_Base = TypeVar("_Base", bound=Distribution, default=Any)


class Independent(Distribution, Generic[_Base]):
    """`base_distribution`, with its last `reinterpreted_batch_ndims` batch dims as event dims.

    `log_prob` and `entropy` then sum over those dims.

    >>> normal = gt.distributions.Normal(gt.zeros(batch=4, action=2), 1.0)
    >>> gt.distributions.Independent(normal, 1).log_prob(normal.sample()).names
    ('batch',)
    """

    @public
    def __init__(
        self,
        base_distribution: _Base,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(base_distribution, Distribution):
            refuse(self, "base_distribution must be a Distribution")
        self.base_dist = base_distribution
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.has_rsample = base_distribution.has_rsample
        batch, moved = split_batch(self, base_distribution.batch_shape, reinterpreted_batch_ndims)
        super().__init__(batch, moved + base_distribution.event_shape, validate_args)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.independent(self.base_dist.support, self.reinterpreted_batch_ndims)

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    @property
    def stddev(self) -> Tensor:
        return self.base_dist.stddev

    @public
    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        new: Self = self._get_checked_instance(Independent, _instance)
        moved = self._event_shape[: self.reinterpreted_batch_ndims]
        new.base_dist = self.base_dist.expand(tuple(batch_shape) + moved)
        new._batch_shape = tuple(batch_shape)
        return new

    @public
    def sample(self, sample_shape: SampleShape = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    @public
    def rsample(self, sample_shape: SampleShape = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    @public
    def log_prob(self, value: Tensor) -> Tensor:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    @public
    def entropy(self) -> Tensor:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist!r}, {self.reinterpreted_batch_ndims})"
