"""`norm`, and `normalize`, which divides vectors by their norms."""

from __future__ import annotations

import math
from typing import Literal

from gradten._backend.protocol import Kernel
from gradten._core.arguments import as_float, freeze, number
from gradten._core.dispatch import Host, apply, check
from gradten._core.storage import Meta, is_tensor
from gradten._core.type_aliases import DimsLike, Tensor
from gradten._formulas.expr import Expr, absolute, equal, power, where
from gradten._formulas.formula import formula
from gradten._ops.compose import conform, fuse, reduction_op, widen
from gradten._ops.pointwise import where as where_ops
from gradten._ops.pointwise.primitives import to_pairs
from gradten._ops.recipes import pure
from gradten._ops.reduce.min_max import amax, amin
from gradten._ops.reduce.primitives import Span, span_of
from gradten._ops.reduce.spread import around_zero, as_unit, spread_kernel
from gradten._rules.reduce import norms as rules

__all__ = ["norm", "normalize"]


def _sign(x: Expr) -> Expr:
    return where(x > 0, 1, where(x < 0, -1, 0))


_raised = fuse(formula("norm_terms", lambda x, unit, p: power(absolute(x) / unit, p)))
_times_sign = fuse(formula("norm_1_grad", lambda g, x: g * _sign(x)))
_times_direction = fuse(formula("norm_2_grad", lambda g, x, y: g * where(equal(y, 0), 0, x / y)))
_times_slope = fuse(
    formula(
        "norm_grad",
        lambda g, x, y, p: where(
            equal(x, 0) | equal(y, 0), 0, g * _sign(x) * power(absolute(x) / y, p - 1)
        ),
    )
)
# For an order between 0 and 1, the quotient of an element and the norm could underflow.
_times_steep_slope = fuse(
    formula(
        "norm_grad",
        lambda g, x, y, p: where(
            equal(x, 0), 0, g * _sign(x) * power(y, 1 - p) / power(absolute(x), 1 - p)
        ),
    )
)
_attains = fuse(formula("attains", lambda x, y: where(equal(absolute(x), y) | ~equal(x, x), 1, 0)))


def _order(p: float | str) -> float:
    return 2.0 if isinstance(p, str) else as_float(p)


def _norm(x: Tensor, span: Span, order: float | str) -> Tensor:
    p = _order(order)
    if math.isinf(p):
        return (amax if p > 0 else amin)(x.abs(), span.dim, True)
    if p == 0:
        return x.ne(0).sum(span.dim, True).to(x.dtype)
    if p == 1:
        return x.abs().sum(span.dim, True)
    if p == 2:
        return around_zero(x, span, 1.0)
    if not span.terms:
        return x.sum(span.dim, True) ** (1 / p)
    if 0 < p < 1:
        return (x.abs() ** p).sum(span.dim, True) ** (1 / p)
    # Dividing by the dominant element makes its power 1, so the sum neither overflows nor vanishes.
    unit = as_unit((amax if p > 0 else amin)(x.detach().abs(), span.dim, True))
    return _raised(x, unit, Host(p, None)).sum(span.dim, True) ** (1 / p) * unit


def norm_gradient(g: Tensor, x: Tensor, y: Tensor, span: Span, order: float | str) -> Tensor:
    p = _order(order)
    if math.isinf(p):
        ties = _attains(x, y)
        return _times_sign(ties * (g / ties.sum(span.dim, True)), x)
    if p in (0, 1):
        return _times_sign(g * p, x)
    if 0 < p < 1:
        return _times_steep_slope(g, x, y, Host(p, None))
    return _times_direction(g, x, y) if p == 2 else _times_slope(g, x, y, Host(p, None))


def _at_once(x: Meta, span: Span, shape: tuple[int, ...], order: float | str) -> Kernel | None:
    return spread_kernel(x, span, shape, False, 1.0, True) if _order(order) == 2 else None


_NORM = reduction_op(rules.norm, lambda *given: [_norm(*given)], norm_gradient, direct=_at_once)


def _order_option(p: object) -> object:
    return p if type(p) is str else number(p)


@pure
def norm(
    input: Tensor,
    p: float | Literal["fro", "nuc"] = 2,
    dim: DimsLike | None = None,
    keepdim: bool = False,
) -> Tensor:
    """`sum(abs(x) ** p) ** (1 / p)` over `dim`, or over everything. Its gradient at 0 is 0.

    An infinite `p` gives the largest or smallest magnitude, 0 counts what is not zero, and "fro"
    is 2. "nuc" is the sum of a matrix's singular values.

    >>> gt.norm(gt.tensor([[3.0, -4.0]]), dim=-1).tolist()
    [5.0]
    """
    options = freeze(dim), keepdim, _order_option(p)
    if options[2] == "nuc":
        from gradten._ops.linalg import norms  # Only linear algebra needs to load that.

        return norms.norm(input, p, dim, keepdim)
    if not (is_tensor(input) and input._meta.dtype.is_complex):
        return apply(_NORM, (input,), options)
    result = check(rules.norm, (input,), *options)
    if _order(p) != 2:
        return apply(_NORM, (input.abs(),), options)
    # Unlike the magnitudes, the parts are smooth where an element is zero.
    axes = (*span_of(input._meta, options[0]).axes, input.ndim)
    return conform(apply(_NORM, (to_pairs(input),), (axes, True, 2)), result)


@pure
def normalize(input: Tensor, p: float = 2.0, *, dim: DimsLike, eps: float = 1e-12) -> Tensor:
    """`x / max(norm(x, p, dim), eps)`: vectors of length 1 along `dim`.

    >>> gt.normalize(gt.tensor([0.0, -4.0], names=("feature",)), dim="feature").tolist()
    [0.0, -1.0]
    """
    check(rules.normalize, (input,), freeze(dim), _order_option(p), number(eps))
    x = widen(input)
    length = norm(x, p, dim, True)
    return (x / where_ops.where(length < eps, eps, length)).to(input.dtype)


class Methods:
    __slots__ = ()

    norm = norm
