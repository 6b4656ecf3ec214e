"""Joining tensors: `cat`, `stack`, `hstack` and `vstack`."""

from __future__ import annotations

from collections.abc import Sequence

from gradten._core.arguments import freeze
from gradten._core.checks import check_mixed, members_of
from gradten._core.type_aliases import DimLike, Tensor
from gradten._ops.compose import finish
from gradten._ops.recipes import pure
from gradten._ops.shape.primitives import concatenate, to_shape
from gradten._ops.shape.reshape import atleast_1d, atleast_2d
from gradten._rules.common.selection import position
from gradten._rules.common.shapes import joined_dim
from gradten._rules.shape import joining as rules

__all__ = ["cat", "hstack", "stack", "vstack"]


@pure
def cat(tensors: Sequence[Tensor], dim: DimLike = 0) -> Tensor:
    """Join tensors along `dim`. Their other dims must agree.

    The joined dim keeps its name, unless the tensors give it different ones.

    >>> gt.cat([gt.zeros(batch=2, seq=3), gt.zeros(batch=2, seq=1)], "seq").shape
    (2, 4)
    """
    selector = freeze(dim)
    items, key = members_of(tensors)
    result = check_mixed(rules.cat, key, selector)
    axis = joined_dim([x._meta.spec.shape for x in items], selector)
    return finish(concatenate(items, axis % len(result.shape)), result)


@pure
def stack(tensors: Sequence[Tensor], dim: DimLike = 0) -> Tensor:
    """Join tensors of one shape along a new, unnamed dim, placed as in `unsqueeze`.

    >>> gt.stack([gt.zeros(batch=2, feature=3)] * 5, 1).shape
    (2, 5, 3)
    """
    selector = freeze(dim)
    items, key = members_of(tensors)
    result = check_mixed(rules.stack, key, selector)
    if isinstance(selector, int):
        axis = selector % len(result.shape)
    else:
        axis = position(result.spec.shape, selector) - 1
    shape = (*result.shape[:axis], 1, *result.shape[axis + 1 :])
    return finish(concatenate([to_shape(x, shape) for x in items], axis), result)


@pure
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along dim 1, or vectors and scalars end to end.

    >>> gt.hstack([gt.zeros(2, 1), gt.zeros(2, 3)]).shape
    (2, 4)
    """
    items, key = members_of(tensors)
    result = check_mixed(rules.hstack, key)
    return cat([atleast_1d(x) for x in items], int(len(result.shape) > 1))


@pure
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors along dim 0. A vector counts as one row.

    >>> gt.vstack([gt.zeros(3), gt.zeros(2, 3)]).shape
    (3, 3)
    """
    items, key = members_of(tensors)
    check_mixed(rules.vstack, key)
    return cat([atleast_2d(x) for x in items], 0)
