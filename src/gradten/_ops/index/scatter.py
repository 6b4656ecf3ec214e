"""Copies with some elements replaced or added to: `scatter`, `index_add` and `index_put`.

A negative or too large index raises `OutOfRangeError`. On CUDA the error may come at the next read.
"""

from __future__ import annotations

from collections.abc import Sequence

from gradten._core.arguments import freeze, number
from gradten._core.checks import check_mixed, members_of
from gradten._core.storage import Meta, is_tensor
from gradten._core.type_aliases import DimLike, Tensor
from gradten._ops.compose import finish
from gradten._ops.create.primitives import repeat_number
from gradten._ops.index.getitem import resolve
from gradten._ops.index.primitives import Lookup, Placement, as_vector, indexed_axis
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import Ints, stretch, take_window, to_shape
from gradten._rules.common.selection import position
from gradten._rules.index import scatter as rules
from gradten._spec import dtypes
from gradten.errors import TensorError

__all__ = ["index_add", "index_copy", "index_fill", "index_put", "scatter", "scatter_add"]

_SCATTER = Lookup("scatter")
_SCATTER_ADD = Lookup("scatter_add")
_INDEX_ADD = Lookup("index_add")
_INDEX_COPY = Lookup("index_copy")
_INDEX_FILL = Lookup("index_fill")
_INDEX_PUT = Lookup("index_put")


def _source(like: Tensor, source: Tensor | complex, shape: Ints) -> Tensor:
    return (
        stretch(source, shape) if is_tensor(source) else repeat_number(like, shape, number(source))
    )


def prepare_scatter(
    input: Tensor, dim: DimLike, index: Tensor, src: Tensor | complex, add: bool
) -> tuple[Meta, Placement]:
    """The result's type of `scatter` or `scatter_add`, and what the operation writes."""
    selector, rule = freeze(dim), rules.scatter_add if add else rules.scatter
    result = check_mixed(rule, input, selector, index, src if is_tensor(src) else number(src))
    axis, source = indexed_axis(input, index, selector), _source(input, src, index._meta.shape)
    return result, (_SCATTER_ADD if add else _SCATTER).placement_along(source, index, axis, add)


def _scatter(
    input: Tensor, dim: DimLike, index: Tensor, src: Tensor | complex, add: bool
) -> Tensor:
    result, placement = prepare_scatter(input, dim, index, src, add)
    return finish(placement.applied_to(input), result)


@pure
def scatter(input: Tensor, dim: DimLike, index: Tensor, src: Tensor | complex) -> Tensor:
    """A copy with `src` where `gather` would read: for dim 1, `result[i, index[i, j]] = src[i, j]`.

    `src` is a number, or has the shape of `index`. Of several values for one place, any may win.

    >>> gt.scatter(gt.zeros(2, 2), 1, gt.tensor([[1], [0]]), 5.0).tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    """
    return _scatter(input, dim, index, src, add=False)


@pure
def scatter_add(input: Tensor, dim: DimLike, index: Tensor, src: Tensor | complex) -> Tensor:
    """Like `scatter`, but each value is added to its place.

    >>> gt.scatter_add(gt.zeros(3), 0, gt.tensor([2, 0, 2]), gt.ones(3)).tolist()
    [1.0, 0.0, 2.0]
    """
    return _scatter(input, dim, index, src, add=True)


@pure
def index_add(
    input: Tensor, dim: DimLike, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    """A copy with `alpha` times each slice of `source` added where `index_select` would read.

    >>> gt.index_add(gt.zeros(node=2), "node", gt.tensor([1, 1]), gt.ones(edge=2)).tolist()
    [0.0, 2.0]
    """
    result, placement = prepare_index_add(input, dim, index, source, alpha)
    return finish(placement.applied_to(input), result)


def prepare_index_add(
    input: Tensor, dim: DimLike, index: Tensor, source: Tensor, alpha: float
) -> tuple[Meta, Placement]:
    """The result's type of `index_add`, and what the operation writes."""
    selector, factor = freeze(dim), number(alpha)
    result = check_mixed(rules.index_add, input, selector, index, source, factor)
    axis = position(input._meta.spec.shape, selector)
    scaled = source if factor == 1 else source * factor
    return result, Placement(_INDEX_ADD, scaled, [as_vector(index)], axis, add=True)


@pure
def index_copy(input: Tensor, dim: DimLike, index: Tensor, source: Tensor) -> Tensor:
    """A copy with the slices of `source` where `index_select` would read.

    >>> gt.index_copy(gt.zeros(3), 0, gt.tensor([2, 0]), gt.tensor([5.0, 7.0])).tolist()
    [7.0, 0.0, 5.0]
    """
    selector = freeze(dim)
    result = check_mixed(rules.index_copy, input, selector, index, source)
    axis = position(input._meta.spec.shape, selector)
    return finish(_INDEX_COPY.put(input, source, [as_vector(index)], axis, add=False), result)


@pure
def index_fill(input: Tensor, dim: DimLike, index: Tensor, value: Tensor | float) -> Tensor:
    """A copy with a number, or a 0-d tensor, throughout the slices that `index_select` would read.

    >>> gt.index_fill(gt.zeros(3), 0, gt.tensor([2, 0]), 5.0).tolist()
    [5.0, 0.0, 5.0]
    """
    selector, given = freeze(dim), value if is_tensor(value) else number(value)
    result = check_mixed(rules.index_fill, input, selector, index, given)
    axis = position(input._meta.spec.shape, selector)
    # With a mask, a slice that is listed twice counts once in the gradient of the value.
    marks = input.new_zeros(result.shape[axis], dtype=dtypes.bool)
    marks = _INDEX_FILL.put(
        marks, repeat_number(marks, (index._meta.size,), 1), [as_vector(index)], 0, add=False
    )
    mask = to_shape(marks, (len(marks), *(1,) * (input.ndim - 1 - axis)))
    return finish(input.unnamed().masked_fill(mask, value), result)


@pure
def index_put(
    input: Tensor, indices: Sequence[Tensor], values: Tensor | complex, accumulate: bool = False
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
    written = _INDEX_PUT.put(take_window(input, steps.window), source, chosen, 0, accumulate)
    return finish(to_shape(written, result.shape), result)


def check_index_put(
    input: Tensor, indices: Sequence[Tensor], values: Tensor | complex, accumulate: bool
) -> tuple[Meta, list[Tensor]]:
    """The result's type of `index_put`, and the indices as a list."""
    items, key = members_of(indices)
    given = values if is_tensor(values) else number(values)
    return check_mixed(rules.index_put, input, key, given, accumulate), items


class Methods:
    __slots__ = ()

    index_add = index_add
    index_copy = index_copy
    index_fill = index_fill
    index_put = index_put
    scatter = scatter
    scatter_add = scatter_add
