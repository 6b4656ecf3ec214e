"""Views that keep the order of the elements: `reshape`, `view`, `flatten`, `squeeze` and others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from gradten._core import aliases
from gradten._core.arguments import freeze, pairs
from gradten._core.boundary import public
from gradten._core.dispatch import Op
from gradten._core.handles import handle_as
from gradten._core.type_aliases import DimLike, DimsLike, SizesLike, Tensor
from gradten._core.view_shortcuts import always_view, public_view
from gradten._ops.shape.primitives import lower_reshape
from gradten._rules.shape import reshape as rules

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "flatten",
    "ravel",
    "reshape",
    "squeeze",
    "unflatten",
    "unsqueeze",
]

_RESHAPE = Op(rules.reshape, lower_reshape)
_FLATTEN = Op(rules.flatten, lower_reshape)


@public_view
def reshape(input: Tensor, /, *shape: SizesLike, **named: int) -> Tensor:
    """The same elements in the same order, under new dims. One size may be -1.

    Sizes by position have no name; keywords name theirs.

    >>> gt.reshape(gt.zeros(batch=2, feature=6), batch=2, head=3, channel=-1).shape
    (2, 3, 2)
    """
    return aliases.view(_RESHAPE, (input,), (freeze(shape), pairs(named)))


@public_view
def flatten(input: Tensor, start_dim: DimLike = 0, end_dim: DimLike = -1) -> Tensor:
    """Merge the dims from `start_dim` to `end_dim` into one, which has no name.

    >>> gt.flatten(gt.zeros(batch=2, row=3, column=4), "row").names
    ('batch', None)
    """
    result = aliases.view(_FLATTEN, (input,), (freeze(start_dim), freeze(end_dim)))
    # With nothing to merge, a leaf stays that leaf, as in PyTorch.
    return handle_as(result._meta, input) if result._meta.shape == input._meta.shape else result


_UNSQUEEZE = Op(rules.unsqueeze, lower_reshape)
_SQUEEZE = Op(rules.squeeze, lower_reshape)
_UNFLATTEN = Op(rules.unflatten, lower_reshape)
_VIEW = Op(rules.view, lower_reshape)
_RESHAPE_AS = Op(rules.reshape_as, lower_reshape)
_VIEW_AS = Op(rules.view_as, lower_reshape)


@public_view
def unsqueeze(input: Tensor, dim: DimLike) -> Tensor:
    """Add an unnamed dim of size 1: at index `dim` of the result, or in front of a named dim.

    >>> gt.unsqueeze(gt.zeros(batch=2, feature=3), "feature").shape
    (2, 1, 3)
    """
    return aliases.view(_UNSQUEEZE, (input,), (freeze(dim),))


@public_view
def squeeze(input: Tensor, dim: DimsLike) -> Tensor:
    """Drop the selected dims, each of which must have size 1.

    >>> gt.squeeze(gt.zeros(batch=1, output=1), "output").shape
    (1,)
    """
    return aliases.view(_SQUEEZE, (input,), (freeze(dim),))


@public_view
def unflatten(input: Tensor, dim: DimLike, sizes: Sequence[int] | Mapping[str, int]) -> Tensor:
    """Split one dim into several, which a mapping names. One size may be -1.

    >>> gt.unflatten(gt.zeros(batch=2, width=6), "width", {"head": 2, "channel": -1}).shape
    (2, 2, 3)
    """
    return aliases.view(_UNFLATTEN, (input,), (freeze(dim), freeze(sizes)))


@always_view
def view(x: Tensor, /, *shape: SizesLike, **named: int) -> Tensor:
    """Like `reshape`, but always a view, so nothing needs to be contiguous.

    >>> gt.zeros(2, 6).T.view(3, -1).shape
    (3, 4)
    """
    return aliases.view(_VIEW, (x,), (freeze(shape), pairs(named)), may_copy=False)


@public
def reshape_as(x: Tensor, /, other: Tensor) -> Tensor:
    """Reshape to the sizes and names of `other`.

    >>> gt.zeros(6).reshape_as(gt.zeros(row=2, column=3)).names
    ('row', 'column')
    """
    return aliases.view_like(_RESHAPE_AS, x, other)


@public
def view_as(x: Tensor, /, other: Tensor) -> Tensor:
    """Like `reshape_as`, but always a view."""
    return aliases.view_like(_VIEW_AS, x, other, may_copy=False)


_RAVEL = Op(rules.ravel, lower_reshape)
_ATLEAST_1D = Op(rules.atleast_1d, lower_reshape)
_ATLEAST_2D = Op(rules.atleast_2d, lower_reshape)


@public_view
def ravel(input: Tensor) -> Tensor:
    """All elements as one vector.

    >>> gt.ravel(gt.zeros(2, 3)).shape
    (6,)
    """
    return aliases.view(_RAVEL, (input,))


@public_view
def atleast_1d(input: Tensor) -> Tensor:
    """The tensor, or a vector of one element if the tensor has no dims.

    >>> gt.atleast_1d(gt.tensor(5)).tolist()
    [5]
    """
    return aliases.view(_ATLEAST_1D, (input,))


@public_view
def atleast_2d(input: Tensor) -> Tensor:
    """The tensor with dims of size 1 in front, as many as it needs to have two dims.

    >>> gt.atleast_2d(gt.zeros(feature=3)).names
    (None, 'feature')
    """
    return aliases.view(_ATLEAST_2D, (input,))


class Methods:
    __slots__ = ()

    flatten = flatten
    ravel = ravel
    reshape = reshape
    reshape_as = reshape_as
    squeeze = squeeze
    unflatten = unflatten
    unsqueeze = unsqueeze
    view = view
    view_as = view_as
