"""The sets in which parameters and samples lie. A constraint's `check` tests each event."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import gradten as gt
from gradten import Tensor

__all__ = [
    "Constraint",
    "boolean",
    "dependent",
    "dependent_property",
    "greater_than",
    "greater_than_eq",
    "half_open_interval",
    "independent",
    "integer_interval",
    "interval",
    "is_dependent",
    "less_than",
    "lower_cholesky",
    "lower_triangular",
    "nonnegative",
    "nonnegative_integer",
    "one_hot",
    "positive",
    "positive_definite",
    "positive_integer",
    "real",
    "real_vector",
    "simplex",
    "symmetric",
    "unit_interval",
]


class Constraint:
    """The base class. A subclass writes `check`, and may set `event_dim` and `is_discrete`.

    >>> gt.distributions.constraints.positive.check(gt.tensor([0.0, 2.0])).tolist()
    [False, True]
    """

    is_discrete = False
    event_dim = 0
    is_checkable = True
    """Whether `check` can be called, which it cannot for a dependent constraint."""

    @property
    def wanted(self) -> str:
        """What a refusal says that a value must be."""
        return f"within {type(self).__name__}"

    def check(self, value: Tensor) -> Tensor:
        """Whether each event in `value` lies in the set. The last `event_dim` dims are gone."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"Constraint({self.wanted})"


class _Described(Constraint):
    """A set without bounds of its own."""

    def __init__(
        self,
        wanted: str,
        test: Callable[[Tensor], Tensor],
        event_dim: int = 0,
        is_discrete: bool = False,
    ) -> None:
        self._wanted, self._test = wanted, test
        self.event_dim, self.is_discrete = event_dim, is_discrete

    @property
    def wanted(self) -> str:
        return self._wanted

    def check(self, value: Tensor) -> Tensor:
        return self._test(value)


class _Dependent(Constraint):
    is_checkable = False

    def __init__(self, *, is_discrete: bool = False, event_dim: int = 0) -> None:
        self.is_discrete, self.event_dim = is_discrete, event_dim

    def __call__(self, *, is_discrete: bool = False, event_dim: int = 0) -> Constraint:
        return _Dependent(is_discrete=is_discrete, event_dim=event_dim)

    def check(self, value: Tensor) -> Tensor:
        raise ValueError("a dependent constraint cannot be checked by itself")


def is_dependent(constraint: Constraint) -> bool:
    """Whether the set depends on other values, so that it cannot be checked by itself."""
    return not constraint.is_checkable


def dependent_property(
    fn: Callable[[Any], Constraint] | None = None, *, is_discrete: bool = False, event_dim: int = 0
) -> Any:
    """`property`, for a `support` that depends on the parameters. The options have no effect."""
    return dependent_property if fn is None else property(fn)


class independent(Constraint):
    """`base_constraint`, with that many more dims counted as part of one event."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims
        self.is_discrete = base_constraint.is_discrete
        self.is_checkable = base_constraint.is_checkable

    @property
    def wanted(self) -> str:
        return self.base_constraint.wanted

    def check(self, value: Tensor) -> Tensor:
        fits = self.base_constraint.check(value)
        for _ in range(self.reinterpreted_batch_ndims):
            fits = fits.all(-1)
        return fits


def _shown(bound: Tensor | float) -> str:
    return "its bound" if isinstance(bound, Tensor) else f"{bound:g}"


class greater_than(Constraint):
    """The numbers above `lower_bound`."""

    def __init__(self, lower_bound: Tensor | float) -> None:
        self.lower_bound = lower_bound

    @property
    def wanted(self) -> str:
        return f"greater than {_shown(self.lower_bound)}"

    def check(self, value: Tensor) -> Tensor:
        return value > self.lower_bound


class greater_than_eq(greater_than):
    """The numbers from `lower_bound` on."""

    @property
    def wanted(self) -> str:
        return f"at least {_shown(self.lower_bound)}"

    def check(self, value: Tensor) -> Tensor:
        return value >= self.lower_bound


class less_than(Constraint):
    """The numbers below `upper_bound`."""

    def __init__(self, upper_bound: Tensor | float) -> None:
        self.upper_bound = upper_bound

    @property
    def wanted(self) -> str:
        return f"less than {_shown(self.upper_bound)}"

    def check(self, value: Tensor) -> Tensor:
        return value < self.upper_bound


class interval(Constraint):
    """The numbers from `lower_bound` to `upper_bound`, with both."""

    def __init__(self, lower_bound: Tensor | float, upper_bound: Tensor | float) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    @property
    def wanted(self) -> str:
        if isinstance(self.lower_bound, Tensor) and isinstance(self.upper_bound, Tensor):
            return "between its bounds"
        return f"from {_shown(self.lower_bound)} to {_shown(self.upper_bound)}".replace(
            "to inf", "on"
        )

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value <= self.upper_bound)


class half_open_interval(interval):
    """The numbers from `lower_bound` to `upper_bound`, without the latter."""

    @property
    def wanted(self) -> str:
        return f"at least {_shown(self.lower_bound)} and below {_shown(self.upper_bound)}"

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value < self.upper_bound)


class integer_interval(interval):
    """The whole numbers from `lower_bound` to `upper_bound`, with both."""

    is_discrete = True

    @property
    def wanted(self) -> str:
        return f"a whole number {super().wanted}"

    def check(self, value: Tensor) -> Tensor:
        return _is_whole(value) & super().check(value)


def _is_number(value: Tensor) -> Tensor:
    return value == value


def _is_one_hot(value: Tensor) -> Tensor:
    return _is_boolean(value).all(-1) & (value.sum(-1) == 1)


def _is_whole(value: Tensor) -> Tensor:
    return value.frac() == 0 if value.dtype.is_floating_point else _is_number(value)


def _is_boolean(value: Tensor) -> Tensor:
    return _is_number(value) if value.dtype == gt.bool else (value == 0) | (value == 1)


def _tolerance(value: Tensor) -> float:
    """How far rounding may move a sum or a product of the dtype, as a share of its size."""
    return max(1e-6, 16 * gt.finfo(value.dtype).eps)


def _is_simplex(value: Tensor) -> Tensor:
    return (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() <= _tolerance(value))


def _is_lower(value: Tensor) -> Tensor:
    return (value.tril() == value).all(-1).all(-1)


def _is_cholesky(value: Tensor) -> Tensor:
    return _is_lower(value) & (value.diagonal(0, -2, -1) > 0).all(-1)


def _is_symmetric(value: Tensor) -> Tensor:
    plain = value.unnamed()
    roots = plain.diagonal(0, -2, -1).abs().sqrt()
    size = roots.unsqueeze(-1) * roots.unsqueeze(-2) + plain.abs()
    # An inverse that was computed is symmetric only to about half of the digits.
    fits = (plain - plain.mT).abs() <= math.sqrt(_tolerance(value)) * size
    return fits.named(*value.names).all(-1).all(-1)


def _is_positive_definite(value: Tensor) -> Tensor:
    return _is_symmetric(value) & (gt.linalg.cholesky_ex(value).info == 0)


class _SomeAbove(greater_than):
    """Vectors with at least one entry above the bound."""

    event_dim = 1

    @property
    def wanted(self) -> str:
        return f"a row with an entry above {_shown(self.lower_bound)}"

    def check(self, value: Tensor) -> Tensor:
        return (value > self.lower_bound).any(-1)


dependent = _Dependent()
"""A set that depends on other values. Call it to set `is_discrete` and `event_dim`."""
real = _Described("a number", _is_number)
"""Every number but NaN."""
real_vector = independent(real, 1)
"""Vectors without a NaN."""
positive = greater_than(0)
"""The numbers above 0."""
nonnegative = greater_than_eq(0)
"""The numbers from 0 on."""
unit_interval = interval(0, 1)
"""The numbers from 0 to 1."""
boolean = _Described("0 or 1", _is_boolean, 0, True)
"""0 and 1."""
nonnegative_integer = integer_interval(0, math.inf)
"""The whole numbers from 0 on."""
positive_integer = integer_interval(1, math.inf)
"""The whole numbers from 1 on."""
simplex = _Described("probabilities that sum to 1", _is_simplex, 1)
"""Vectors that have no negative entry, and sum to 1."""
one_hot = _Described("one-hot", _is_one_hot, 1, True)
"""Vectors with a single 1 among zeros."""
lower_triangular = _Described("lower triangular", _is_lower, 2)
"""Matrices with zeros above the diagonal."""
lower_cholesky = _Described("lower triangular with a positive diagonal", _is_cholesky, 2)
"""Lower triangular matrices with a positive diagonal."""
symmetric = _Described("symmetric", _is_symmetric, 2)
"""Matrices that equal their transposes, apart from rounding."""
positive_definite = _Described("positive definite", _is_positive_definite, 2)
"""Symmetric matrices whose eigenvalues are all positive."""
