"""Invertible functions with their Jacobians' log-determinants, for changing variables."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import gradten as gt
from gradten import Tensor
from gradten.distributions import constraints
from gradten.distributions._numerics import as_fractions
from gradten.distributions._primitives import is_same, joint_shape, lacks, public, refuse
from gradten.distributions.utils import _sum_rightmost

if TYPE_CHECKING:
    pass


class Transform:
    """The base class. Call a transform to apply it, and call `inv` for its inverse.

    A subclass writes `_call`, `_inverse` and `log_abs_det_jacobian`. It sets `domain` and
    `codomain` unless both are `constraints.real`, and `sign` if `cdf` is to work. With
    `cache_size=1` the latest pair is kept, so that the inverse of the latest result is exact.
    """

    bijective: bool = False
    domain: constraints.Constraint = constraints.real
    codomain: constraints.Constraint = constraints.real
    _cache_size = 0
    _cached_x_y: tuple[Tensor, Tensor] | None = None

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            refuse(self, "cache_size must be 0 or 1")
        super().__init__()
        self._cache_size = cache_size

    @property
    def event_dim(self) -> int:
        """How many of the last dims the transform treats as one event."""
        return self.domain.event_dim

    @property
    def inv(self) -> Transform:
        """The inverse transform."""
        return _InverseTransform(self)

    @property
    def sign(self) -> Tensor | float:
        """1 if a transform of numbers increases, and -1 if it decreases."""
        return lacks(self, "sign")

    def with_cache(self, cache_size: int = 1) -> Transform:
        """A copy with another `cache_size`."""
        new = copy.copy(self)
        new._cache_size, new._cached_x_y = cache_size, None
        return new

    @public
    def __call__(self, x: Tensor) -> Tensor:
        cached = self._cached_x_y
        if cached is not None and is_same(x, cached[0]):
            return cached[1]
        y = self._call(x)
        if self._cache_size:
            self._cached_x_y = x, y
        return y

    def _inv_call(self, y: Tensor) -> Tensor:
        cached = self._cached_x_y
        if cached is not None and is_same(y, cached[1]):
            return cached[0]
        x = self._inverse(y)
        if self._cache_size:
            self._cached_x_y = x, y
        return x

    def _call(self, x: Tensor) -> Tensor:
        return lacks(self, "_call")

    def _inverse(self, y: Tensor) -> Tensor:
        return lacks(self, "_inverse")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """`log(abs(det(dy / dx)))` for each event, where `y` is the transform of `x`."""
        return lacks(self, "log_abs_det_jacobian")

    def forward_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The result's shape for an input of this shape."""
        return shape

    def inverse_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The input's shape for a result of this shape."""
        return shape

    def _is_same_function(self, other: Transform) -> bool:
        return self is other or self == other

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _InverseTransform(Transform):
    def __init__(self, transform: Transform) -> None:
        self._transform, self.bijective = transform, transform.bijective
        self.domain, self.codomain = transform.codomain, transform.domain

    @property
    def inv(self) -> Transform:
        return self._transform

    @property
    def sign(self) -> Tensor | float:
        return self._transform.sign

    def _call(self, x: Tensor) -> Tensor:
        return self._transform._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._transform.log_abs_det_jacobian(y, x)

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self._transform.with_cache(cache_size).inv

    def forward_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return self._transform.inverse_shape(shape)

    def inverse_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return self._transform.forward_shape(shape)

    def _is_same_function(self, other: Transform) -> bool:
        return self._transform._is_same_function(other.inv)

    def __repr__(self) -> str:
        return f"{self._transform!r}.inv"


def _with_event_dims(constraint: constraints.Constraint, event_dim: int) -> constraints.Constraint:
    extra = event_dim - constraint.event_dim
    return constraints.independent(constraint, extra) if extra else constraint


class ComposeTransform(Transform):
    """The transforms in `parts`, one after another.

    >>> from gradten.distributions import AffineTransform, ComposeTransform, ExpTransform
    >>> ComposeTransform([ExpTransform(), AffineTransform(1.0, 2.0)])(gt.tensor(0.0)).item()
    3.0
    """

    @public
    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__()
        self.parts, self.bijective = [], True
        # The input needs enough event dims for each part, and a part may change their number.
        needed = gained = 0
        for part in parts:
            if not isinstance(part, Transform):
                refuse(self, "each part must be a Transform")
            self.parts.append(part.with_cache(cache_size) if cache_size else part)
            self.bijective = self.bijective and part.bijective
            needed = max(needed, part.domain.event_dim - gained)
            gained += part.codomain.event_dim - part.domain.event_dim
        if self.parts:
            self.domain = _with_event_dims(self.parts[0].domain, needed)
            self.codomain = _with_event_dims(self.parts[-1].codomain, needed + gained)

    @property
    def sign(self) -> Tensor | float:
        sign: Tensor | float = 1
        for part in self.parts:
            sign = sign * part.sign
        return sign

    def with_cache(self, cache_size: int = 1) -> Transform:
        return ComposeTransform([part.with_cache(cache_size) for part in self.parts])

    def _call(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        for part in reversed(self.parts):
            y = part.inv(y)
        return y

    @public
    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        rank = self.domain.event_dim
        total = _sum_rightmost(gt.zeros_like(x), rank)
        for place, part in enumerate(self.parts):
            after = y if place == len(self.parts) - 1 else part(x)
            term = part.log_abs_det_jacobian(x, after)
            total = total + _sum_rightmost(term, rank - part.domain.event_dim)
            x, rank = after, rank + part.codomain.event_dim - part.domain.event_dim
        return total

    def forward_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return shape

    def _is_same_function(self, other: Transform) -> bool:
        if not isinstance(other, ComposeTransform) or len(self.parts) != len(other.parts):
            return False
        return all(a._is_same_function(b) for a, b in zip(self.parts, other.parts, strict=True))

    def __repr__(self) -> str:
        return f"ComposeTransform({self.parts!r})"


class IndependentTransform(ComposeTransform):
    """`base_transform`, with that many more dims counted as part of one event.

    >>> from gradten.distributions import ExpTransform, IndependentTransform
    >>> IndependentTransform(ExpTransform(), 1).event_dim
    1
    """

    @public
    def __init__(
        self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None:
        super().__init__([base_transform], cache_size)
        self.base_transform, self.reinterpreted_batch_ndims = (
            self.parts[0],
            reinterpreted_batch_ndims,
        )
        self.domain = constraints.independent(self.domain, reinterpreted_batch_ndims)
        self.codomain = constraints.independent(self.codomain, reinterpreted_batch_ndims)

    def with_cache(self, cache_size: int = 1) -> Transform:
        cached = self.base_transform.with_cache(cache_size)
        return IndependentTransform(cached, self.reinterpreted_batch_ndims)


class _Increasing(Transform):
    """A bijection of numbers that has no parameters."""

    bijective = True
    sign = 1

    def _is_same_function(self, other: Transform) -> bool:
        return type(self) is type(other)


class ExpTransform(_Increasing):
    """`exp(x)`."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


class SigmoidTransform(_Increasing):
    """`sigmoid(x)`, kept strictly between 0 and 1."""

    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return as_fractions(x.sigmoid(), x)

    def _inverse(self, y: Tensor) -> Tensor:
        return gt.where((y == 0) | (y == 1), as_fractions(y, y), y).logit()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return gt.logsigmoid(x) + gt.logsigmoid(-x)


class TanhTransform(_Increasing):
    """`tanh(x)`. The inverse is finite at 1 and -1, to which a large `x` is rounded.

    With `cache_size=1`, the `log_prob` of the latest sample is exact there too.
    """

    codomain = constraints.interval(-1, 1)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return gt.where(y.abs() == 1, y * (1 - gt.finfo(y.dtype).eps / 2), y).atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return gt.logsigmoid(2 * x) + gt.logsigmoid(-2 * x) + math.log(4)


class SoftplusTransform(_Increasing):
    """`log(1 + exp(x))`."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return -gt.logsigmoid(-x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return gt.logsigmoid(x)


def _shape_of(value: Tensor | float) -> tuple[int, ...]:
    return value.shape if isinstance(value, Tensor) else ()


def _sign_of(value: Tensor | float) -> Tensor | float:
    return value.sign() if isinstance(value, Tensor) else math.copysign(1, value)


def _log_size(value: Tensor | float) -> Tensor | float:
    return value.abs().log() if isinstance(value, Tensor) else math.log(abs(value))


def _are_equal(a: Tensor | float, b: Tensor | float) -> bool:
    if a is b:
        return True
    equal = a == b
    return bool(equal.all() if isinstance(equal, Tensor) else equal)


class AffineTransform(Transform):
    """`loc + scale * x`. The last `event_dim` dims count as one event.

    >>> gt.distributions.AffineTransform(1.0, 2.0).inv(gt.tensor(5.0)).item()
    2.0
    """

    bijective = True

    @public
    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        if not isinstance(scale, Tensor) and scale == 0:
            refuse(self, "scale cannot be 0")
        self.loc, self.scale = loc, scale
        self.domain = self.codomain = _with_event_dims(constraints.real, event_dim)

    @property
    def sign(self) -> Tensor | float:
        return _sign_of(self.scale)

    def _call(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost(gt.zeros_like(x) + _log_size(self.scale), self.event_dim)

    def forward_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return joint_shape(
            self, joint_shape(self, shape, _shape_of(self.loc)), _shape_of(self.scale)
        )

    def inverse_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return self.forward_shape(shape)

    def _is_same_function(self, other: Transform) -> bool:
        if not isinstance(other, AffineTransform):
            return False
        return _are_equal(self.loc, other.loc) and _are_equal(self.scale, other.scale)


class PowerTransform(Transform):
    """`x ** exponent`, for positive numbers.

    >>> gt.distributions.PowerTransform(2.0).inv(gt.tensor(9.0)).item()
    3.0
    """

    bijective = True
    domain = codomain = constraints.positive

    @public
    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        if not isinstance(exponent, Tensor) and exponent == 0:
            refuse(self, "exponent cannot be 0")
        self.exponent = exponent

    @property
    def sign(self) -> Tensor | float:
        return _sign_of(self.exponent)

    def _call(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self.exponent - 1) * x.log() + _log_size(self.exponent)

    def forward_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return joint_shape(self, shape, _shape_of(self.exponent))

    def inverse_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return self.forward_shape(shape)

    def _is_same_function(self, other: Transform) -> bool:
        return isinstance(other, PowerTransform) and _are_equal(self.exponent, other.exponent)


class SoftmaxTransform(Transform):
    """The softmax along the last dim. It has no Jacobian's determinant, since it loses a dim."""

    domain = constraints.real_vector
    codomain = constraints.simplex

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()


identity_transform = ComposeTransform([])
"""The transform that changes nothing."""
