"""What the distributions whose parameters are tensors have in common."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, Self

import gradten as gt
from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._numerics import floored, log_complement, log_of
from gradten.distributions._primitives import (
    SampleShape,
    are_numbers,
    check_value,
    derived,
    lacks,
    lead,
    parameters,
    public,
    refuse,
    require,
)
from gradten.distributions.distribution import Distribution


class Parametric(Distribution):
    """The public methods check their arguments, and then call the formulas of a subclass."""

    _parameter_names: tuple[str, ...]
    _is_of_numbers = False
    """Whether all parameters were numbers, which take the dtype and the device of a value."""
    _takes_integers = False
    """Whether a value of any dtype is converted to that of the parameters."""

    def _set_parameters(self, given: dict[str, object], event_dims: int = 0) -> tuple[int, ...]:
        """Keep the parameters as attributes, and give the shape that they broadcast to."""
        values = parameters(self, event_dims, given)
        self._parameter_names, self._is_of_numbers = tuple(given), are_numbers(given)
        for name, value in zip(self._parameter_names, values, strict=True):
            setattr(self, name, value)
        return values[0].shape

    def _first_parameter(self) -> Tensor:
        first: Tensor = getattr(self, self._parameter_names[0])
        return first

    def _converted(self, like: Tensor) -> Self:
        new = copy.copy(self)
        for name in self._parameter_names:
            setattr(new, name, getattr(self, name).to(device=like.device, dtype=like.dtype))
        return new

    @public
    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        new: Self = self._get_checked_instance(Parametric, _instance)
        rank = len(self._batch_shape)
        for name in self._parameter_names:
            value = getattr(self, name)
            setattr(new, name, value.expand(tuple(batch_shape) + value.shape[rank:]))
        new._batch_shape = tuple(batch_shape)
        return new

    def _at_value(
        self, method: str, value: Tensor, support: constraints.Constraint | None = None
    ) -> tuple[Self, Tensor]:
        """The distribution and the checked value, in one dtype."""
        check_value(self, method, value, self._batch_shape, self._event_shape)
        own = self
        if self._is_of_numbers:
            # In the dtype of an integer value, the parameters would be truncated.
            value = value if value.is_floating_point() else value.float()
            own = self._converted(value.float() if self._takes_integers else value)
        if self._takes_integers:
            value = value.to(own._first_parameter().dtype)
        if self._validate_args:
            require(self, method, "value", value, support or own.support)
        return own, value

    @public
    def sample(self, sample_shape: SampleShape = ()) -> Tensor:
        with gt.no_grad():
            return self._draw_values(sample_shape).detach()

    @public
    def rsample(self, sample_shape: SampleShape = ()) -> Tensor:
        if not self.has_rsample:
            return lacks(self, "rsample")
        return self._draw_values(sample_shape)

    @public
    def log_prob(self, value: Tensor) -> Tensor:
        own, value = self._at_value("log_prob", value)
        return own._log_density_at(value)

    @public
    def cdf(self, value: Tensor) -> Tensor:
        own, value = self._at_value("cdf", value, constraints.real)
        return own._cumulative_at(value)

    @public
    def icdf(self, value: Tensor) -> Tensor:
        own, value = self._at_value("icdf", value, constraints.unit_interval)
        return own._quantile_at(value)

    def _draw_values(self, sample_shape: SampleShape) -> Tensor:
        raise NotImplementedError

    def _log_density_at(self, value: Tensor) -> Tensor:
        raise NotImplementedError

    def _cumulative_at(self, value: Tensor) -> Tensor:
        return lacks(self, "cdf")

    def _quantile_at(self, value: Tensor) -> Tensor:
        return lacks(self, "icdf")


class OfLocationAndScale(Parametric):
    """A distribution that `loc` shifts and `scale` stretches."""

    loc: Tensor
    scale: Tensor
    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support: constraints.Constraint = constraints.real
    has_rsample = True

    @public
    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        shape = self._set_parameters({"loc": loc, "scale": scale})
        super().__init__(shape, (), validate_args)


def probs_or_logits(owner: Distribution, probs: object, logits: object) -> dict[str, object]:
    """The one of the two that was given, by its name."""
    if probs is None:
        if logits is None:
            refuse(owner, "pass probs or logits")
        return {"logits": logits}
    if logits is not None:
        refuse(owner, "pass probs or logits, but not both")
    return {"probs": probs}


class OfTrials(Parametric):
    """A distribution of trials whose chance of success is given as `probs` or as `logits`."""

    _takes_integers = True

    @derived
    def probs(self) -> Tensor:
        return self.logits.sigmoid()

    @derived
    def logits(self) -> Tensor:
        success, failure = self._log_chances()
        return success - failure

    @property
    def param_shape(self) -> tuple[int, ...]:
        """The shape of `probs` and of `logits`."""
        return self._batch_shape

    def _exact_log_chances(self) -> tuple[Tensor, Tensor]:
        """The log-probabilities of a success and of a failure."""
        if "logits" in self._parameter_names:
            return gt.logsigmoid(self.logits), gt.logsigmoid(-self.logits)
        return log_of(self.probs), log_complement(self.probs)

    def _log_chances(self) -> tuple[Tensor, Tensor]:
        """The same, but finite for `probs`, which a sigmoid may have rounded to 0 or to 1."""
        success, failure = self._exact_log_chances()
        if "logits" in self._parameter_names:
            return success, failure
        return floored(success), floored(failure)

    def _chance_of_failure(self) -> Tensor:
        return (-self.logits).sigmoid() if "logits" in self._parameter_names else 1 - self.probs


def enumerated(values: Tensor, batch: Tensor, expand: bool) -> Tensor:
    """A vector along a new first dim, before the dims of `batch`, which without `expand` are 1."""
    column = values.reshape(values.shape + (1,) * batch.ndim)
    return column.expand_as(lead(batch, values.shape)) if expand else column


def as_floats(count: Tensor | float, beside: dict[str, object]) -> Tensor | float:
    """A count of trials, which may be an integer tensor, in the dtype of the other parameter."""
    if not isinstance(count, Tensor):
        return count
    (other,) = beside.values()
    return count.to(other.dtype) if isinstance(other, Tensor) else count.float()
