"""The largest and the smallest elements, their indices, and truth over dims."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from gradten._backend.ordering import Fold, Pick
from gradten._backend.protocol import ArrayType
from gradten._core.arguments import frozen
from gradten._core.boundary import public
from gradten._core.dispatch import RESULT, Derivative, Op, Plan, apply, check
from gradten._core.storage import Meta
from gradten._formulas.expr import equal, where
from gradten._formulas.formula import formula
from gradten._ops.movement import view_as
from gradten._ops.statistics.reducing import Over, fused, over, widened
from gradten._rules import statistics as rules

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import DimLike, DimsLike, Tensor

_equals = fused(formula("equals", lambda x, y: where(equal(x, y), 1, 0)))
_matches = fused(
    formula("matches", lambda x, y: where(equal(x, y) | ~(equal(x, x) | equal(y, y)), 1, 0))
)


def shared_among_ties(span: Over, *, nan_ties: bool) -> Derivative:
    """The gradient of a picked value, in equal shares for the elements that have it."""

    def derivative(gradient: Tensor, x: Tensor, y: Tensor) -> Tensor:
        ties = (_matches if nan_ties else _equals)(widened(x), widened(view_as(y, span.kept)))
        share = widened(view_as(gradient, span.kept)) / ties.sum(span.dim, True)
        return (ties * share).to(x.dtype)

    return Derivative(derivative, (0, RESULT))


def lower_fold(
    how: Fold, result: Meta, x: Meta, dim: object = None, *_: object, nan_ties: bool = False
) -> Plan:
    span = over(x, dim)
    kernel = x.backend.ordering.fold(how, x.array_type, span.axes, result.array_type)
    return Plan(kernel, shared_among_ties(span, nan_ties=nan_ties))


def _lower_pick(how: Pick, result: Meta, x: Meta, dim: object, keepdim: bool) -> Plan:
    if dim is not None and x.shape:
        (axis,) = over(x, dim).axes
        return Plan(x.backend.ordering.pick(how, x.array_type, axis, result.array_type))
    flat = ArrayType((x.size,), x.array_type.dtype)
    kernel = x.backend.ordering.pick(how, flat, 0, result.array_type)
    return Plan(lambda data: kernel(x.backend.reshape(data, flat.shape)))


_AMAX = Op(rules.amax, partial(lower_fold, "amax"))
_AMIN = Op(rules.amin, partial(lower_fold, "amin"))
_ANY = Op(rules.any_, partial(lower_fold, "any"))
_ALL = Op(rules.all_, partial(lower_fold, "all"))
_ARGMAX = Op(rules.argmax, partial(_lower_pick, "argmax"))
_ARGMIN = Op(rules.argmin, partial(_lower_pick, "argmin"))


@public
def amax(input: Tensor, dim: DimsLike | None = None, keepdim: bool = False) -> Tensor:
    """The largest value over `dim`, or over everything. Ties share the gradient equally.

    >>> gt.amax(gt.tensor([[1, 5], [3, 2]], names=("row", "column")), "column").tolist()
    [5, 3]
    """
    return apply(_AMAX, (input,), (frozen(dim), keepdim))


@public
def amin(input: Tensor, dim: DimsLike | None = None, keepdim: bool = False) -> Tensor:
    """The smallest value over `dim`, or over everything. Ties share the gradient equally.

    >>> gt.amin(gt.tensor([[1, 5], [3, 2]]), 0).tolist()
    [1, 2]
    """
    return apply(_AMIN, (input,), (frozen(dim), keepdim))


@public
def argmax(input: Tensor, dim: DimLike | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first largest value, or of a NaN, along `dim` or in the flattened tensor.

    >>> gt.argmax(gt.tensor([[1, 5, 5], [3, 2, 0]]), -1).tolist()
    [1, 0]
    """
    return apply(_ARGMAX, (input,), (frozen(dim), keepdim))


@public
def argmin(input: Tensor, dim: DimLike | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first smallest value, or of a NaN, along `dim` or in the flattened tensor.

    >>> gt.argmin(gt.tensor([[1, 5], [3, 0]])).item()
    3
    """
    return apply(_ARGMIN, (input,), (frozen(dim), keepdim))


@public
def any(input: Tensor, dim: DimsLike | None = None, keepdim: bool = False) -> Tensor:
    """Whether some element over `dim`, or over everything, is not zero, as a bool tensor.

    >>> gt.any(gt.tensor([[True, False], [False, False]]), 1).tolist()
    [True, False]
    """
    return apply(_ANY, (input,), (frozen(dim), keepdim))


@public
def all(input: Tensor, dim: DimsLike | None = None, keepdim: bool = False) -> Tensor:
    """Whether no element over `dim`, or over everything, is zero, as a bool tensor.

    >>> gt.all(gt.tensor([1.0, 2.0]) > 0).item()
    True
    """
    return apply(_ALL, (input,), (frozen(dim), keepdim))


@public
def count_nonzero(input: Tensor, dim: DimsLike | None = None) -> Tensor:
    """How many elements over `dim`, or over everything, are not zero.

    >>> gt.count_nonzero(gt.tensor([0.0, 2.5, -1.0])).item()
    2
    """
    check(rules.count_nonzero, (input,), frozen(dim))
    return input.ne(False).sum(dim)
