"""Sorting, and picking values with their indices."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Generic, NamedTuple, overload

from typing_extensions import TypeVar

from gradten._backend.protocol import Array
from gradten._core.arguments import frozen, number
from gradten._core.boundary import public
from gradten._core.dispatch import Op, Plan, apply, check, operation, wrap
from gradten._core.storage import Meta, is_tensor, meta_of
from gradten._ops.arithmetic import where
from gradten._ops.lookup import gather_op
from gradten._ops.movement import nameless, view_as
from gradten._ops.statistics.extremes import argmax, argmin, lower_fold, shared_among_ties
from gradten._ops.statistics.reducing import over, shaped_as
from gradten._rules import ordering as rules
from gradten._rules.selection import position
from gradten._rules.statistics import as_indices
from gradten._rules.table import Rule
from gradten._spec.spec import Axis, Spec

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import DimLike, Tensor

_Values = TypeVar("_Values", covariant=True, default="Tensor")
_Indices = TypeVar("_Indices", covariant=True, default="Tensor")


class ValuesIndices(NamedTuple, Generic[_Values, _Indices]):
    """What `max`, `min`, `median`, `sort` and `topk` find along a dim, and where."""

    values: _Values
    indices: _Indices


def _ranked(input: Spec, axis: int, descending: bool, start: int, stop: int) -> Spec:
    shape = (*input.shape[:axis], Axis(None, stop - start), *input.shape[axis + 1 :])
    return as_indices(input).shaped(shape)


@operation(Rule("argsort", _ranked))
def _RANKED(result: Meta, x: Meta, axis: int, descending: bool, start: int, stop: int) -> Plan:
    return Plan(x.backend.ordering.argsort(x.array_type, axis, descending, start, stop))


def ranked(x: Tensor, axis: int, descending: bool, start: int = 0, stop: int = -1) -> Tensor:
    """`start:stop` of the indices that sort `x` along `axis`; by default all."""
    return apply(_RANKED, (x,), (axis, descending, start, x.shape[axis] if stop < 0 else stop))


_TAKE = gather_op("sort")


def take(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return apply(_TAKE, (x, indices), (axis,))


def _along(input: Tensor, dim: object) -> tuple[Tensor, int]:
    """The tensor without names and with at least one dim, and the selected axis."""
    if not input._meta.shape:
        return view_as(input, (1,)), 0
    return nameless(input), position(input._meta.spec.shape, frozen(dim))


def _picked(
    input: Tensor, dim: object, specs: tuple[Spec, Spec], choose: Callable[[Tensor, int], Tensor]
) -> ValuesIndices:
    """The elements at the indices that `choose(x, axis)` gives."""
    x, axis = _along(input, dim)
    indices, result = choose(x, axis), meta_of(specs[0])
    return ValuesIndices(shaped_as(take(x, indices, axis), result), shaped_as(indices, result))


@public
def sort(
    input: Tensor, dim: DimLike, descending: bool = False, *, stable: bool = True
) -> ValuesIndices[Tensor, Tensor]:
    """The values in order along `dim`, and where each came from.

    NaN counts as the largest value. Equal values keep their order, whatever `stable` says.

    >>> [x.tolist() for x in gt.sort(gt.tensor([3, 1, 2]), 0)]
    [[1, 2, 3], [1, 2, 0]]
    """
    specs = check(rules.sort, (input,), frozen(dim), descending, stable)
    return _picked(input, dim, specs, partial(ranked, descending=descending))


@public
def argsort(
    input: Tensor, dim: DimLike, descending: bool = False, *, stable: bool = True
) -> Tensor:
    """The indices that `sort` gives.

    >>> gt.argsort(gt.tensor([3, 1, 2]), 0, descending=True).tolist()
    [0, 2, 1]
    """
    result = check(rules.argsort, (input,), frozen(dim), descending, stable)
    return shaped_as(ranked(*_along(input, dim), descending), result)


@public
def topk(
    input: Tensor, k: int, dim: DimLike, largest: bool = True, sorted: bool = True
) -> ValuesIndices[Tensor, Tensor]:
    """The `k` largest or smallest values along `dim`, and their indices.

    They come in order, whatever `sorted` says; of equal values, the first come first.

    >>> [x.tolist() for x in gt.topk(gt.tensor([3, 9, 1, 7]), 2, -1)]
    [[9, 7], [1, 3]]
    """
    specs = check(rules.topk, (input,), number(k), frozen(dim), largest, sorted)
    return _picked(input, dim, specs, partial(ranked, descending=largest, stop=int(k)))


def _everything(input: Spec) -> Spec:
    return input.shaped(())


_MAX = Op(Rule("max", _everything), partial(lower_fold, "amax", nan_ties=True))
_MIN = Op(Rule("min", _everything), partial(lower_fold, "amin", nan_ties=True))


def _extreme(
    largest: bool, input: Tensor, dim: object, keepdim: bool, other: Tensor | None
) -> Tensor | ValuesIndices:
    if is_tensor(dim) and other is None:
        other, dim = dim, None
    specs = check(rules.max_ if largest else rules.min_, (input, other), frozen(dim), keepdim)
    if other is not None:
        return input.maximum(other) if largest else input.minimum(other)
    if dim is None:
        return apply(_MAX if largest else _MIN, (input,))
    return _picked(input, dim, specs, partial(argmax if largest else argmin, keepdim=True))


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


def _middle(x: Tensor, axis: int) -> Tensor:
    """The index of the lower median, or of a NaN."""
    rank = (x.shape[axis] - 1) // 2
    middle = ranked(x, axis, False, rank, rank + 1)
    if not x.dtype.is_floating_point:
        return middle
    last = argmax(x, axis, True)
    largest = take(x.detach(), last, axis)
    return where(largest.ne(largest), last, middle)


@operation(Rule("median", _everything))
def _MEDIAN(result: Meta, x: Meta) -> Plan:
    def kernel(data: Array) -> Array:
        if not x.size:
            return x.backend.full(result.array_type, math.nan)
        flat = view_as(wrap(x.plain, data), (x.size,))
        return x.backend.reshape(take(flat, _middle(flat, 0), 0)._value.data, ())

    return Plan(kernel, shared_among_ties(over(x, None), nan_ties=True))


@overload
def median(input: Tensor) -> Tensor: ...
@overload
def median(input: Tensor, dim: DimLike, keepdim: bool = False) -> ValuesIndices[Tensor, Tensor]: ...
@public
def median(
    input: Tensor, dim: DimLike | None = None, keepdim: bool = False
) -> Tensor | ValuesIndices:
    """The middle element, or the lower of two; along `dim`, with its index. NaN if one is NaN.

    >>> gt.median(gt.tensor([4, 1, 3, 2])).item()
    2
    """
    specs = check(rules.median, (input,), frozen(dim), keepdim)
    return apply(_MEDIAN, (input,)) if dim is None else _picked(input, dim, specs, _middle)
