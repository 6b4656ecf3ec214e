"""`sort`, `argsort`, `topk` and `kthvalue`, and helpers that pick values with their indices."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Generic, NamedTuple

from typing_extensions import TypeVar

from gradten._core.arguments import freeze, number
from gradten._core.batching import along, composed
from gradten._core.dispatch import Plan, apply, check, operation
from gradten._core.storage import Meta, meta_of
from gradten._core.type_aliases import DimLike, Tensor
from gradten._ops.compose import conform, drop_names
from gradten._ops.index.primitives import gather_op
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import to_shape
from gradten._rules.common.operands import as_indices
from gradten._rules.common.selection import position
from gradten._rules.common.table import Rule
from gradten._rules.reduce import sorting as rules
from gradten._spec.spec import Axis, Spec

__all__ = ["ValuesIndices", "argsort", "kthvalue", "sort", "topk"]

_Values = TypeVar("_Values", covariant=True, default="Tensor")
_Indices = TypeVar("_Indices", covariant=True, default="Tensor")


class ValuesIndices(NamedTuple, Generic[_Values, _Indices]):
    """What `max`, `min`, `median`, `sort` and `topk` find along a dim, and where."""

    values: _Values
    indices: _Indices


def _sorting_indices_spec(input: Spec, axis: int, descending: bool, start: int, stop: int) -> Spec:
    shape = (*input.shape[:axis], Axis(None, stop - start), *input.shape[axis + 1 :])
    return as_indices(input).shaped(shape)


@operation(Rule("argsort", _sorting_indices_spec))
def _SORTING_INDICES(
    result: Meta, x: Meta, axis: int, descending: bool, start: int, stop: int
) -> Plan:
    return Plan(
        x.backend.ordering.argsort(x.array_type, axis, descending, start, stop), batch=along(axis)
    )


def sorting_indices(
    x: Tensor, axis: int, descending: bool, start: int = 0, stop: int = -1
) -> Tensor:
    """The indices that sort `x` along `axis`, or only those of the ranks `start` to `stop`."""
    return apply(
        _SORTING_INDICES, (x,), (axis, descending, start, x.shape[axis] if stop < 0 else stop)
    )


@operation(Rule("sort", lambda x: x))
def _SORTED(result: Meta, x: Meta) -> Plan:
    return Plan(
        x.backend.ordering.sort(x.array_type),
        batch=composed(lambda x: take(x, sorting_indices(x, 0, False), 0)),
    )


def sorted_elements(x: Tensor) -> Tensor:
    """All elements as an ascending vector, without a gradient."""
    return apply(_SORTED, (to_shape(x.detach(), (x._meta.size,)),))


_TAKE = gather_op("sort")


def take(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return apply(_TAKE, (x, indices), (axis,))


def _along(input: Tensor, dim: object) -> tuple[Tensor, int]:
    """The tensor without names and with at least one dim, and the selected axis."""
    if not input._meta.shape:
        return to_shape(input, (1,)), 0
    return drop_names(input), position(input._meta.spec.shape, freeze(dim))


def pick_along(
    input: Tensor, dim: object, specs: tuple[Spec, Spec], choose: Callable[[Tensor, int], Tensor]
) -> ValuesIndices:
    """The elements at the indices that `choose(x, axis)` gives."""
    x, axis = _along(input, dim)
    indices = choose(x, axis)
    return ValuesIndices(*map(conform, (take(x, indices, axis), indices), map(meta_of, specs)))


@pure
def sort(
    input: Tensor, dim: DimLike, descending: bool = False, *, stable: bool = True
) -> ValuesIndices[Tensor, Tensor]:
    """The values in order along `dim`, and where each came from.

    NaN counts as the largest value. Equal values keep their order, whatever `stable` says.

    >>> [x.tolist() for x in gt.sort(gt.tensor([3, 1, 2]), 0)]
    [[1, 2, 3], [1, 2, 0]]
    """
    specs = check(rules.sort, (input,), freeze(dim), descending, stable)
    return pick_along(input, dim, specs, partial(sorting_indices, descending=descending))


@pure
def argsort(
    input: Tensor, dim: DimLike, descending: bool = False, *, stable: bool = True
) -> Tensor:
    """The indices that `sort` gives.

    >>> gt.argsort(gt.tensor([3, 1, 2]), 0, descending=True).tolist()
    [0, 2, 1]
    """
    result = check(rules.argsort, (input,), freeze(dim), descending, stable)
    return conform(sorting_indices(*_along(input, dim), descending), result)


@pure
def topk(
    input: Tensor, k: int, dim: DimLike, largest: bool = True, sorted: bool = True
) -> ValuesIndices[Tensor, Tensor]:
    """The `k` largest or smallest values along `dim`, and their indices.

    They come in order, whatever `sorted` says; of equal values, the first come first.

    >>> [x.tolist() for x in gt.topk(gt.tensor([3, 9, 1, 7]), 2, -1)]
    [[9, 7], [1, 3]]
    """
    specs = check(rules.topk, (input,), number(k), freeze(dim), largest, sorted)
    return pick_along(input, dim, specs, partial(sorting_indices, descending=largest, stop=int(k)))


def scalar_spec(input: Spec) -> Spec:
    return input.shaped(())


@pure
def kthvalue(
    input: Tensor, k: int, dim: DimLike, keepdim: bool = False
) -> ValuesIndices[Tensor, Tensor]:
    """The `k`th smallest value along `dim`, counted from 1, and its index.

    >>> [x.item() for x in gt.kthvalue(gt.tensor([3, 9, 1, 7]), 2, 0)]
    [3, 0]
    """
    specs = check(rules.kthvalue, (input,), number(k), freeze(dim), keepdim)
    choose = partial(sorting_indices, descending=False, start=int(k) - 1, stop=int(k))
    return pick_along(input, dim, specs, choose)


class Methods:
    __slots__ = ()

    argsort = argsort
    kthvalue = kthvalue
    sort = sort
    topk = topk
