"""`Distribution`, the base class."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import gradten as gt
from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._primitives import (
    SampleShape,
    as_sizes,
    check_parameters,
    check_value,
    lacks,
    public,
    require,
)


class Distribution:
    """A batch of probability distributions, and the base class for your own.

    A sample has the dims `sample_shape + batch_shape + event_shape`, and `log_prob` gives one
    number for each event. A subclass sets its parameters, and then calls this constructor, which
    tests those that `arg_constraints` names, unless `validate_args` is false.
    """

    has_rsample: bool = False
    has_enumerate_support: bool = False

    _validate_args = True
    _divergences: ClassVar[dict[tuple[type, type], Callable[[Any, Any], Tensor]]] = {}
    """What `register_kl` has been given."""
    _class_settings = ("_validate_args", "_divergences")
    """The attributes of the class on which a trace of `gt.compile` depends."""

    @public
    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self._batch_shape, self._event_shape = tuple(batch_shape), tuple(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        check_parameters(self)

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Choose whether distributions test their parameters and values, which waits for a GPU."""
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The dims along which the distributions differ."""
        return self._batch_shape

    @property
    def event_shape(self) -> tuple[int, ...]:
        """The dims of one draw from one distribution."""
        return self._event_shape

    @property
    def arg_constraints(self) -> Mapping[str, constraints.Constraint]:
        """The set in which each parameter must lie, by the parameter's name."""
        return {}

    @property
    def support(self) -> constraints.Constraint:
        """The set in which samples lie."""
        return constraints.dependent

    @property
    def mean(self) -> Tensor:
        """The expected value. It is NaN or infinite where there is no finite one."""
        return lacks(self, "mean")

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        return lacks(self, "mode")

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        return lacks(self, "variance")

    @property
    def stddev(self) -> Tensor:
        """The standard deviation of each element."""
        return self.variance.sqrt()

    @public
    def sample(self, sample_shape: SampleShape = ()) -> Tensor:
        """Draws without a gradient. A dict as `sample_shape` names the new dims."""
        with gt.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: SampleShape = ()) -> Tensor:
        """Draws through which the gradient flows to the parameters, if `has_rsample` is true."""
        return lacks(self, "rsample")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, of each event in `value`."""
        return lacks(self, "log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw of at most `value`."""
        return lacks(self, "cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        return lacks(self, "icdf")

    def entropy(self) -> Tensor:
        """The entropy of each distribution of the batch, in nats."""
        return lacks(self, "entropy")

    def perplexity(self) -> Tensor:
        """The exponential of the entropy."""
        return self.entropy().exp()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every possible value, along a new first dim. Without `expand`, the batch dims are 1."""
        return lacks(self, "enumerate_support")

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        """The distribution with a larger batch shape. No parameter is copied."""
        return lacks(self, "expand")

    # Subclasses that were written for PyTorch call the next three methods by these names.

    def _extended_shape(self, sample_shape: SampleShape = ()) -> tuple[int, ...]:
        return as_sizes(sample_shape) + self._batch_shape + self._event_shape

    def _validate_sample(self, value: Tensor) -> None:
        check_value(self, "log_prob", value, self._batch_shape, self._event_shape)
        require(self, "log_prob", "value", value, self.support)

    def _get_checked_instance(self, cls: type, _instance: Any = None) -> Any:
        """The object that `expand` fills in."""
        return copy.copy(self) if _instance is None else _instance

    def __repr__(self) -> str:
        shapes = f"batch_shape={self.batch_shape}, event_shape={self.event_shape}"
        return f"{type(self).__name__}({shapes})"
