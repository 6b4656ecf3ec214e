"""Reading and replacing the elements that a tensor points to. Each result is a new tensor.

A negative or too large index raises `OutOfRangeError`; on CUDA that may wait for the next read.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, overload

import numpy as np

from gradten._core.arguments import frozen, number
from gradten._core.boundary import public
from gradten._core.checks import SizedByValues, check_mixed, members_of
from gradten._core.dispatch import check, reveal
from gradten._core.storage import Meta, is_tensor
from gradten._ops.conversions import read
from gradten._ops.movement import view_as
from gradten._ops.structure.indexing import resolve
from gradten._ops.structure.primitives import (
    Ints,
    Lookup,
    Placement,
    constant,
    coordinates,
    counting,
    filled,
    labelled,
    part,
    permuted,
    stretched,
    windowed,
)
from gradten._rules.selection import position
from gradten._rules.structure import picking as rules
from gradten._rules.structure.joining import joined_dim
from gradten._spec import dtypes
from gradten.errors import ArgumentError, TensorError

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Constant, DimLike, Tensor

_GATHER, _TAKE_ALONG_DIM = Lookup("gather"), Lookup("take_along_dim")
_INDEX_SELECT, _MASKED_SELECT = Lookup("index_select"), Lookup("masked_select")
_SCATTER, _SCATTER_ADD = Lookup("scatter"), Lookup("scatter_add")
_INDEX_ADD, _INDEX_PUT, _ONE_HOT = Lookup("index_add"), Lookup("index_put"), Lookup("one_hot")
_CHECK_MASKED_SELECT = SizedByValues(rules.masked_select)
_CHECK_NONZERO = SizedByValues(rules.nonzero)
_CHECK_ONE_HOT = SizedByValues(rules.one_hot)


def _axis(input: Tensor, index: Tensor, dim: object) -> int:
    return joined_dim([input._meta.spec.shape, index._meta.spec.shape], dim) % input.ndim


@public
def gather(input: Tensor, dim: DimLike, index: Tensor) -> Tensor:
    """Pick along `dim`: for dim 1, `result[i, j] = input[i, index[i, j]]`.

    On every other dim, `index` must have the input's size.

    >>> gt.gather(gt.tensor([[1, 2], [3, 4]]), 1, gt.tensor([[1], [0]])).tolist()
    [[2], [3]]
    """
    selector = frozen(dim)
    result = check_mixed(rules.gather, input, selector, index)
    return labelled(_GATHER.take_along(input, index, _axis(input, index, selector)), result)


@public
def take_along_dim(input: Tensor, indices: Tensor, dim: DimLike | None = None) -> Tensor:
    """Like `gather`, but the other dims broadcast. Without `dim`, flatten both first.

    >>> gt.take_along_dim(gt.tensor([[1, 2], [3, 4]]), gt.tensor([[1]]), 1).tolist()
    [[2], [4]]
    """
    selector = frozen(dim)
    result = check(rules.take_along_dim, (input, indices), selector)
    if dim is None:
        axis, x, index = 0, view_as(input, (input._meta.size,)), view_as(indices, result.shape)
    else:
        axis = _axis(input, indices, selector)
        x = stretched(input, _resized(result.shape, axis, input._meta.shape[axis]))
        index = stretched(indices, result.shape)
    return labelled(_TAKE_ALONG_DIM.take_along(x, index, axis), result)


def _resized(shape: Ints, axis: int, size: int) -> Ints:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _vector(index: Tensor) -> Tensor:
    return index if index._meta.shape else view_as(index, (1,))


@public
def index_select(input: Tensor, dim: DimLike, index: Tensor) -> Tensor:
    """The slices along `dim` that the vector `index` lists. The dim keeps its name.

    >>> gt.index_select(gt.arange(5, name="seq"), "seq", gt.tensor([4, 0, 4])).tolist()
    [4, 0, 4]
    """
    selector = frozen(dim)
    result = check_mixed(rules.index_select, input, selector, index)
    axis = position(input._meta.spec.shape, selector)
    return labelled(_INDEX_SELECT.take(input, [_vector(index)], axis), result)


@public
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """The elements where `mask` is true, as a vector. The two broadcast.

    >>> gt.masked_select(gt.tensor([[1, 2], [3, 4]]), gt.tensor([False, True])).tolist()
    [2, 4]
    """
    check(_CHECK_MASKED_SELECT, (input, mask))
    shape = np.broadcast_shapes(input._meta.shape, mask._meta.shape) or (1,)
    found = coordinates(stretched(mask, shape), "masked_select")
    return _MASKED_SELECT.take(stretched(input, shape), found, 0)


@overload
def nonzero(input: Tensor, *, as_tuple: Literal[False] = ...) -> Constant: ...
@overload
def nonzero(input: Tensor, *, as_tuple: Literal[True]) -> tuple[Constant, ...]: ...
@overload
def nonzero(input: Tensor, *, as_tuple: bool) -> Constant | tuple[Constant, ...]: ...
@public
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Tensor | tuple[Tensor, ...]:
    """Where the elements are not zero: a row for each, or with `as_tuple` a vector for each dim.

    >>> gt.nonzero(gt.tensor([[0, 5], [7, 0]])).tolist()
    [[0, 1], [1, 0]]
    """
    check(_CHECK_NONZERO, (input,), as_tuple)
    mask = _vector(input.to(dtypes.bool))
    if as_tuple:
        return tuple(coordinates(mask, "nonzero"))
    data = reveal(mask, "nonzero", sizing=True)
    found = constant(mask._meta, mask._meta.backend.slicing.nonzero(data), dtypes.int64)
    return permuted(part(found, 0, range(input.ndim)), (1, 0))


@public
def one_hot(input: Tensor, num_classes: int = -1) -> Constant:
    """A new last dim of int64 zeros, with a 1 at each index. -1 classes means the largest plus 1.

    >>> gt.one_hot(gt.tensor([2, 0]), 3).tolist()
    [[0, 0, 1], [1, 0, 0]]
    """
    classes = frozen(num_classes)
    check(_CHECK_ONE_HOT, (input,), classes)
    if classes == -1:
        if not input._meta.size:
            raise ArgumentError(
                "an empty tensor does not tell the number of classes", remedy="pass num_classes"
            ).during("one_hot", input._as_operand())
        classes = max(int(read(input, "one_hot", sizing=True).max()) + 1, 1)
    result = check(rules.one_hot, (input,), classes)
    rows = input._meta.size
    numbers = counting(input._meta, (rows,), 0)
    zeros, ones = filled(numbers, (rows, result.shape[-1]), 0), filled(numbers, (rows,), 1)
    marked = _ONE_HOT.put(zeros, ones, [numbers, view_as(input, (rows,))], 0, add=False)
    return labelled(view_as(marked, result.shape), result)


def _source(like: Tensor, source: Tensor | float, shape: Ints) -> Tensor:
    return stretched(source, shape) if is_tensor(source) else filled(like, shape, number(source))


def scattering(
    input: Tensor, dim: DimLike, index: Tensor, src: Tensor | float, add: bool
) -> tuple[Meta, Placement]:
    """The result's type of `scatter` or `scatter_add`, and what the operation writes."""
    selector, rule = frozen(dim), rules.scatter_add if add else rules.scatter
    result = check_mixed(rule, input, selector, index, src if is_tensor(src) else number(src))
    axis, source = _axis(input, index, selector), _source(input, src, index._meta.shape)
    return result, (_SCATTER_ADD if add else _SCATTER).placement_along(source, index, axis, add)


def _scattered(
    input: Tensor, dim: DimLike, index: Tensor, src: Tensor | float, add: bool
) -> Tensor:
    result, placement = scattering(input, dim, index, src, add)
    return labelled(placement.applied_to(input), result)


@public
def scatter(input: Tensor, dim: DimLike, index: Tensor, src: Tensor | float) -> Tensor:
    """A copy with `src` where `gather` would read: for dim 1, `result[i, index[i, j]] = src[i, j]`.

    `src` is a number, or has the shape of `index`. Of several values for one place, any may win.

    >>> gt.scatter(gt.zeros(2, 2), 1, gt.tensor([[1], [0]]), 5.0).tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    """
    return _scattered(input, dim, index, src, add=False)


@public
def scatter_add(input: Tensor, dim: DimLike, index: Tensor, src: Tensor | float) -> Tensor:
    """Like `scatter`, but each value is added to its place.

    >>> gt.scatter_add(gt.zeros(3), 0, gt.tensor([2, 0, 2]), gt.ones(3)).tolist()
    [1.0, 0.0, 2.0]
    """
    return _scattered(input, dim, index, src, add=True)


@public
def index_add(
    input: Tensor, dim: DimLike, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    """A copy with `alpha` times each slice of `source` added where `index_select` would read.

    >>> gt.index_add(gt.zeros(node=2), "node", gt.tensor([1, 1]), gt.ones(edge=2)).tolist()
    [0.0, 2.0]
    """
    result, placement = index_adding(input, dim, index, source, alpha)
    return labelled(placement.applied_to(input), result)


def index_adding(
    input: Tensor, dim: DimLike, index: Tensor, source: Tensor, alpha: float
) -> tuple[Meta, Placement]:
    """The result's type of `index_add`, and what the operation writes."""
    selector, factor = frozen(dim), number(alpha)
    result = check_mixed(rules.index_add, input, selector, index, source, factor)
    axis = position(input._meta.spec.shape, selector)
    scaled = source if factor == 1 else source * factor
    return result, Placement(_INDEX_ADD, scaled, [_vector(index)], axis, add=True)


@public
def index_put(
    input: Tensor, indices: Sequence[Tensor], values: Tensor | float, accumulate: bool = False
) -> Tensor:
    """What `input[indices] = values` would leave, as a new tensor; `+=` with `accumulate`.

    The indices are integer tensors or masks for the first dims, and `values` broadcasts. With
    `accumulate` every value for a place counts; otherwise any of them may win.

    >>> x = gt.tensor([1.0, -2.0, 3.0])
    >>> gt.index_put(x, (x < 0,), 0.0).tolist()
    [1.0, 0.0, 3.0]
    """
    result, items = check_index_put(input, indices, values, accumulate)
    try:
        picked, steps, chosen = resolve(input, items)
        rules.check_values(values._meta.spec if is_tensor(values) else None, picked.spec.shape)
    except TensorError as error:
        error.operation = None
        raise error.during("index_put", input._as_operand()) from None
    source = _source(input, values, picked.shape)
    written = _INDEX_PUT.put(windowed(input, steps.window), source, chosen, 0, accumulate)
    return labelled(view_as(written, result.shape), result)


def check_index_put(
    input: Tensor, indices: Sequence[Tensor], values: Tensor | float, accumulate: bool
) -> tuple[Meta, list[Tensor]]:
    """The result's type of `index_put`, and the indices as a list."""
    items, key = members_of(indices)
    given = values if is_tensor(values) else number(values)
    return check_mixed(rules.index_put, input, key, given, accumulate), items
