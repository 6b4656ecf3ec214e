"""`matrix_power`, `matrix_exp` and `vander`."""

from __future__ import annotations

import math

from gradten._core.arguments import freeze
from gradten._core.dispatch import apply, check
from gradten._core.type_aliases import Tensor
from gradten._ops.compose import drop_names, finish, widen
from gradten._ops.create.primitives import positions_along
from gradten._ops.linalg.matrices import (
    Gradients,
    adjoint,
    as_column,
    as_scale,
    columns_of,
    identity_like,
    rows_of,
)
from gradten._ops.linalg.primitives import EXPONENTIAL
from gradten._ops.linalg.solving import invert
from gradten._ops.pointwise.where import where
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import concatenate, permute_axes, stretch, to_shape
from gradten._rules.linalg import powers as rules
from gradten._spec import dtypes


@pure
def matrix_power(A: Tensor, n: int) -> Tensor:
    """The product of `n` copies of each matrix, or of `-n` copies of its inverse.

    >>> gt.linalg.matrix_power(gt.tensor([[1, 1], [1, 0]]), 10).tolist()
    [[89, 55], [55, 34]]
    """
    result = check(rules.matrix_power, (A,), freeze(n))
    base = invert(A, "linalg.matrix_power")[0] if n < 0 else drop_names(A)
    if n == 0:
        # This keeps the result in the graph, with a gradient of zero.
        return finish(where(base.new_zeros((), dtype=dtypes.bool), base, identity_like(A)), result)
    power = base.clone() if n == 1 else base
    for bit in f"{abs(n):b}"[1:]:
        power = power @ power @ base if bit == "1" else power @ power
    return finish(power, result)


def _exponential_gradient(gradient: Tensor, a: Tensor, result: Tensor) -> Tensor:
    """The corner of the exponential of `[[a.mH, gradient], [0, a.mH]]` (Mathias, 1996)."""
    size, last, turned = a.shape[-1], a.ndim - 1, adjoint(a)
    # A large gradient would cost further squarings, and with them accuracy.
    scale = as_scale(gradient.detach().abs().sum((-2, -1)))
    scale = where(scale > 0, scale, 1)
    top, bottom = [turned, gradient / scale], [a.new_zeros(a.shape), turned]
    block = concatenate([concatenate(top, last), concatenate(bottom, last)], last - 1)
    return columns_of(rows_of(_exponential(block), size), size, 2 * size) * scale


_EXPONENTIAL = Gradients("linalg.matrix_exp", _exponential_gradient)


def _exponential(a: Tensor) -> Tensor:
    return _EXPONENTIAL.attach(a, apply(EXPONENTIAL, (a,)))[0]


@pure
def matrix_exp(A: Tensor) -> Tensor:
    """The exponential of each matrix: the sum of `matrix_power(A, k) / k!`.

    >>> gt.linalg.matrix_exp(gt.tensor([[0.0, 1.0], [0.0, 0.0]])).tolist()
    [[1.0, 1.0], [0.0, 1.0]]
    """
    result = check(rules.matrix_exp, (A,))
    return finish(_exponential(widen(A)), result)


@pure
def vander(x: Tensor, *, N: int | None = None) -> Tensor:
    """The powers of `x` from 0 to `N - 1`, in a new last dim. By default the result is square.

    >>> gt.linalg.vander(gt.tensor([2, 3]), N=3).tolist()
    [[1, 2, 4], [1, 3, 9]]
    """
    result = check(rules.vander, (x,), freeze(N))
    count, points = result.shape[-1], as_column(x)
    if x.dtype.is_floating_point:
        # Each exponent is the sum of a coarse and a fine one, which spares most of the powers.
        wide = to_shape(widen(x), (x._meta.size,))
        coarse = max(n for n in range(1, math.isqrt(count) + 2) if count % n == 0)
        fine = count // coarse
        low = positions_along(x._meta, (fine, 1), 0).to(wide.dtype)
        high = positions_along(x._meta, (coarse, 1, 1), 0).to(wide.dtype) * fine
        powers = to_shape(wide**high * wide**low, (count, *x.shape))
        return finish(permute_axes(powers, (*range(1, x.ndim + 1), 0)), result)
    factors = [
        points.new_ones((*x.shape, min(count, 1))),
        stretch(points, (*x.shape, max(count - 1, 0))),
    ]
    return finish(concatenate(factors, x.ndim).cumprod(-1), result)
