"""Products of fixed ranks, and the trace."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gradten._core.boundary import public
from gradten._core.dispatch import check
from gradten._ops.movement import nameless, relabel, view_as
from gradten._rules import products as rules

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor


@public
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The inner product of two vectors.

    >>> gt.dot(gt.tensor([1, 2]), gt.tensor([3, 4])).item()
    11
    """
    check(rules.dot, (input, tensor))
    return input @ tensor


@public
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices, of which the first may be sparse.

    >>> gt.mm(gt.ones(batch=2, feature=3), gt.ones(feature=3, out=4)).names
    ('batch', 'out')
    """
    check(rules.mm, (input, mat2))
    return input @ mat2


@public
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two equally long batches of matrices.

    >>> gt.bmm(gt.ones(5, 2, 3), gt.ones(5, 3, 4)).shape
    (5, 2, 4)
    """
    check(rules.bmm, (input, mat2))
    return input @ mat2


@public
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The matrix of `input[i] * vec2[j]`. Dtypes mix as they do for `*`.

    >>> gt.outer(gt.arange(2), gt.tensor([1.0, 0.5])).tolist()
    [[0.0, 0.0], [1.0, 0.5]]
    """
    result = check(rules.outer, (input, vec2))
    return relabel(view_as(input, (*input.shape, 1)) * nameless(vec2), result.names)


@public
def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal.

    >>> gt.trace(gt.tensor([[1, 2], [3, 4]])).item()
    5
    """
    check(rules.trace, (input,))
    return input.diagonal().sum()
