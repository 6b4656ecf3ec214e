"""The largest and the smallest elements along dims, and their indices."""

from __future__ import annotations

from functools import partial
from typing import overload

from gradten._backend.ordering import FoldKind, PickKind
from gradten._backend.protocol import ArrayType
from gradten._core.arguments import freeze
from gradten._core.batching import along, composed
from gradten._core.boundary import public
from gradten._core.dispatch import RESULT, Derivative, Op, Plan, apply, check
from gradten._core.storage import Meta, is_tensor
from gradten._core.type_aliases import DimLike, DimsLike, Tensor
from gradten._formulas.expr import equal, where
from gradten._formulas.formula import formula
from gradten._ops.compose import fuse, widen
from gradten._ops.recipes import pure
from gradten._ops.reduce.primitives import Span, span_of
from gradten._ops.reduce.sorting import ValuesIndices, pick_along, scalar_spec
from gradten._ops.shape.primitives import to_shape
from gradten._rules.common.table import Rule
from gradten._rules.reduce import min_max as rules

__all__ = ["amax", "amin", "argmax", "argmin", "max", "min"]

_equals = fuse(formula("equals", lambda x, y: where(equal(x, y), 1, 0)))
_matches = fuse(
    formula("matches", lambda x, y: where(equal(x, y) | ~(equal(x, x) | equal(y, y)), 1, 0))
)


def shared_among_ties(span: Span, *, nan_ties: bool) -> Derivative:
    """The derivative that shares a gradient equally among the elements that equal the result."""

    def derivative(gradient: Tensor, x: Tensor, y: Tensor) -> Tensor:
        ties = (_matches if nan_ties else _equals)(widen(x), widen(to_shape(y, span.kept)))
        share = widen(to_shape(gradient, span.kept)) / ties.sum(span.dim, True)
        return (ties * share).to(x.dtype)

    return Derivative(derivative, (0, RESULT))


def lower_fold(
    how: FoldKind, result: Meta, x: Meta, dim: object = None, *_: object, nan_ties: bool = False
) -> Plan:
    span = span_of(x, dim)
    kernel = x.backend.ordering.fold(how, x.array_type, span.axes, result.array_type)
    return Plan(
        kernel, shared_among_ties(span, nan_ties=nan_ties), packed=True, batch=along(span.axes)
    )


def _lower_pick(how: PickKind, result: Meta, x: Meta, dim: object, keepdim: bool) -> Plan:
    if dim is not None and x.shape:
        (axis,) = span_of(x, dim).axes
        return Plan(
            x.backend.ordering.pick(how, x.array_type, axis, result.array_type),
            packed=True,
            batch=along(axis),
        )
    flat = ArrayType((x.size,), x.array_type.dtype)
    kernel = x.backend.ordering.pick(how, flat, 0, result.array_type)
    batch = composed(lambda input: getattr(input.reshape(flat.shape), how)(0))
    return Plan(lambda data: kernel(x.backend.reshape(data, flat.shape)), batch=batch)


_AMAX = Op(rules.amax, partial(lower_fold, "amax"))
_AMIN = Op(rules.amin, partial(lower_fold, "amin"))
_ARGMAX = Op(rules.argmax, partial(_lower_pick, "argmax"))
_ARGMIN = Op(rules.argmin, partial(_lower_pick, "argmin"))


@pure
def amax(input: Tensor, dim: DimsLike | None = None, keepdim: bool = False) -> Tensor:
    """The largest value over `dim`, or over everything. Ties share the gradient equally.

    >>> gt.amax(gt.tensor([[1, 5], [3, 2]], names=("row", "column")), "column").tolist()
    [5, 3]
    """
    return apply(_AMAX, (input,), (freeze(dim), keepdim))


@pure
def amin(input: Tensor, dim: DimsLike | None = None, keepdim: bool = False) -> Tensor:
    """The smallest value over `dim`, or over everything. Ties share the gradient equally.

    >>> gt.amin(gt.tensor([[1, 5], [3, 2]]), 0).tolist()
    [1, 2]
    """
    return apply(_AMIN, (input,), (freeze(dim), keepdim))


@pure
def argmax(input: Tensor, dim: DimLike | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first largest value, or of a NaN, along `dim` or in the flattened tensor.

    >>> gt.argmax(gt.tensor([[1, 5, 5], [3, 2, 0]]), -1).tolist()
    [1, 0]
    """
    return apply(_ARGMAX, (input,), (freeze(dim), keepdim))


@pure
def argmin(input: Tensor, dim: DimLike | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first smallest value, or of a NaN, along `dim` or in the flattened tensor.

    >>> gt.argmin(gt.tensor([[1, 5], [3, 0]])).item()
    3
    """
    return apply(_ARGMIN, (input,), (freeze(dim), keepdim))


_MAX = Op(Rule("max", scalar_spec), partial(lower_fold, "amax", nan_ties=True))
_MIN = Op(Rule("min", scalar_spec), partial(lower_fold, "amin", nan_ties=True))


def _extreme(
    largest: bool, input: Tensor, dim: object, keepdim: bool, other: Tensor | None
) -> Tensor | ValuesIndices:
    if is_tensor(dim) and other is None:
        other, dim = dim, None
    specs = check(rules.max_ if largest else rules.min_, (input, other), freeze(dim), keepdim)
    if other is not None:
        return input.maximum(other) if largest else input.minimum(other)
    if dim is None:
        return apply(_MAX if largest else _MIN, (input,))
    return pick_along(input, dim, specs, partial(argmax if largest else argmin, keepdim=True))


@overload
def max(input: Tensor) -> Tensor: ...
@overload
def max(input: Tensor, dim: DimLike, keepdim: bool = False) -> ValuesIndices[Tensor, Tensor]: ...
@overload
def max(input: Tensor, other: Tensor) -> Tensor: ...
@public  # type: ignore[misc]  # The second place is `dim` in one form and `other` in another.
def max(
    input: Tensor,
    dim: DimLike | Tensor | None = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
) -> Tensor | ValuesIndices:
    """The largest element; along `dim`, the first largest with its index; or `maximum` of two.

    Along a dim the picked element gets the whole gradient. Over everything, ties share it.

    >>> x = gt.tensor([[1, 5], [3, 2]])
    >>> x.max().item(), x.max(1).values.tolist(), x.max(1).indices.tolist()
    (5, [5, 3], [1, 0])
    """
    return _extreme(True, input, dim, keepdim, other)


@overload
def min(input: Tensor) -> Tensor: ...
@overload
def min(input: Tensor, dim: DimLike, keepdim: bool = False) -> ValuesIndices[Tensor, Tensor]: ...
@overload
def min(input: Tensor, other: Tensor) -> Tensor: ...
@public  # type: ignore[misc]  # As for `max`.
def min(
    input: Tensor,
    dim: DimLike | Tensor | None = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
) -> Tensor | ValuesIndices:
    """As `max`, for the smallest.

    >>> gt.min(gt.tensor([1, 5]), gt.tensor([3, 2])).tolist()
    [1, 2]
    """
    return _extreme(False, input, dim, keepdim, other)


class Methods:
    __slots__ = ()

    amax = amax
    amin = amin
    argmax = argmax
    argmin = argmin
    max = max
    min = min
