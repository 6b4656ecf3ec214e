"""`logsumexp`, the logarithm of a sum of exponentials."""

from __future__ import annotations

import math

from gradten._core.arguments import freeze
from gradten._core.dispatch import apply_several
from gradten._core.type_aliases import DimsLike, Tensor
from gradten._formulas.expr import absolute, equal, exp, log, where
from gradten._formulas.formula import formula
from gradten._ops.compose import fuse, reduction_op
from gradten._ops.recipes import pure
from gradten._ops.reduce.min_max import amax
from gradten._ops.reduce.primitives import Span
from gradten._rules.reduce import logsumexp as rules

__all__ = ["logsumexp"]

_finite_or_zero = fuse(formula("finite", lambda x: where(absolute(x) < math.inf, x, 0)))
_shifted_exp = fuse(formula("logsumexp_terms", lambda x, shift: exp(x - shift)))
_shifted_log = fuse(formula("logsumexp", lambda total, shift: log(total) + shift))
_weighted_exp = fuse(formula("logsumexp_grad", lambda g, x, shift: g * exp(x - shift)))
_per_total = fuse(formula("logsumexp_share", lambda g, total: g / where(equal(total, 0), 1, total)))


def _log_of_sum(x: Tensor, span: Span) -> list[Tensor]:
    shift = _finite_or_zero(amax(x, span.dim, True)) if span.terms else x.sum(span.dim, True)
    total = _shifted_exp(x, shift).sum(span.dim, True)
    return [_shifted_log(total, shift), shift, total]


def _log_of_sum_gradient(g: Tensor, x: Tensor, shift: Tensor, total: Tensor, _: Span) -> Tensor:
    """The gradient from the saved shift and total. Far from 0, the result is too coarse for it."""
    return _weighted_exp(_per_total(g, total), x, shift)


_LOGSUMEXP = reduction_op(
    rules.logsumexp, _log_of_sum, _log_of_sum_gradient, statistics=2, needs_result=False
)


@pure
def logsumexp(input: Tensor, dim: DimsLike, keepdim: bool = False) -> Tensor:
    """`log(sum(exp(x)))` over `dim`, without the overflow. A term of `-inf` has the gradient 0.

    >>> gt.logsumexp(gt.tensor([1000.0, 0.0]), 0).item()
    1000.0
    """
    return apply_several(_LOGSUMEXP, (input,), (freeze(dim), keepdim))[0]


class Methods:
    __slots__ = ()

    logsumexp = logsumexp
