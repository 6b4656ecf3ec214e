"""Reading the elements that indices point to: `gather`, `take_along_dim` and `index_select`.

A negative or too large index raises `OutOfRangeError`; on CUDA that may wait for the next read.
"""

from __future__ import annotations

from gradten._core.arguments import freeze
from gradten._core.checks import check_mixed
from gradten._core.dispatch import check
from gradten._core.type_aliases import DimLike, Tensor
from gradten._ops.compose import finish
from gradten._ops.index.primitives import Lookup, as_vector, indexed_axis
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import stretch, to_shape
from gradten._rules.common.selection import position
from gradten._rules.index import gather as rules

__all__ = ["gather", "index_select", "take_along_dim"]

_GATHER = Lookup("gather")
_TAKE_ALONG_DIM = Lookup("take_along_dim")
_INDEX_SELECT = Lookup("index_select")


@pure
def gather(input: Tensor, dim: DimLike, index: Tensor) -> Tensor:
    """Pick along `dim`: for dim 1, `result[i, j] = input[i, index[i, j]]`.

    On every other dim, `index` must have the input's size.

    >>> gt.gather(gt.tensor([[1, 2], [3, 4]]), 1, gt.tensor([[1], [0]])).tolist()
    [[2], [3]]
    """
    selector = freeze(dim)
    result = check_mixed(rules.gather, input, selector, index)
    return finish(_GATHER.take_along(input, index, indexed_axis(input, index, selector)), result)


@pure
def take_along_dim(input: Tensor, indices: Tensor, dim: DimLike | None = None) -> Tensor:
    """Like `gather`, but the other dims broadcast. Without `dim`, flatten both first.

    >>> gt.take_along_dim(gt.tensor([[1, 2], [3, 4]]), gt.tensor([[1]]), 1).tolist()
    [[2], [4]]
    """
    selector = freeze(dim)
    result = check(rules.take_along_dim, (input, indices), selector)
    if dim is None:
        axis, x, index = 0, to_shape(input, (input._meta.size,)), to_shape(indices, result.shape)
    else:
        axis = indexed_axis(input, indices, selector)
        x = stretch(input, (*result.shape[:axis], input.shape[axis], *result.shape[axis + 1 :]))
        index = stretch(indices, result.shape)
    return finish(_TAKE_ALONG_DIM.take_along(x, index, axis), result)


@pure
def index_select(input: Tensor, dim: DimLike, index: Tensor) -> Tensor:
    """The slices along `dim` that the vector `index` lists. The dim keeps its name.

    >>> gt.index_select(gt.arange(5, name="seq"), "seq", gt.tensor([4, 0, 4])).tolist()
    [4, 0, 4]
    """
    selector = freeze(dim)
    result = check_mixed(rules.index_select, input, selector, index)
    axis = position(input._meta.spec.shape, selector)
    return finish(_INDEX_SELECT.take(input, [as_vector(index)], axis), result)


class Methods:
    __slots__ = ()

    gather = gather
    index_select = index_select
    take_along_dim = take_along_dim
