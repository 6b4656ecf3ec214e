"""Reordering, adding, dropping and stretching dims. The results are views."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from gradten._core import aliases
from gradten._core.arguments import frozen, pairs
from gradten._core.boundary import public
from gradten._core.dispatch import Op, Plan, check, operation
from gradten._core.namesakes import renamed
from gradten._core.storage import Meta
from gradten._ops.movement import VIEW_AS, reshaping
from gradten._ops.structure.primitives import PERMUTED, STRETCHED, permuting, stretching
from gradten._rules.selection import positions
from gradten._rules.structure import views as rules
from gradten._rules.structure.common import spread

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import DimLike, DimsLike, SizesLike, Tensor

_UNSQUEEZE = Op(rules.unsqueeze, reshaping)
_SQUEEZE = Op(rules.squeeze, reshaping)
_UNFLATTEN = Op(rules.unflatten, reshaping)
_VIEW = Op(rules.view, reshaping)
_EXPAND = Op(rules.expand, stretching)
_BROADCAST_TO = Op(rules.broadcast_to, stretching)


@operation(rules.permute)
def _PERMUTE(result: Meta, x: Meta, dims: object) -> Plan:
    return permuting(x, positions(x.spec.shape, spread("dims", dims)))


@public
def permute(input: Tensor, *dims: DimsLike) -> Tensor:
    """All dims in a new order, given one by one or as a sequence. They keep their names.

    >>> gt.permute(gt.zeros(row=4, column=5, channel=3), "channel", "row", "column").shape
    (3, 4, 5)
    """
    return aliases.view(_PERMUTE, (input,), (frozen(dims),))


@operation(rules.movedim)
def _MOVEDIM(result: Meta, x: Meta, source: object, destination: object) -> Plan:
    return permuting(x, rules.moved_order(x.spec.shape, source, destination))


@public
def movedim(input: Tensor, source: DimsLike, destination: DimsLike) -> Tensor:
    """Move dims to other places; the rest keep their order. A name stands for that dim's place.

    >>> gt.movedim(gt.zeros(batch=2, channel=3, seq=4), "channel", -1).names
    ('batch', 'seq', 'channel')
    """
    return aliases.view(_MOVEDIM, (input,), (frozen(source), frozen(destination)))


@operation(rules.t)
def _T(result: Meta, x: Meta) -> Plan:
    return permuting(x, range(len(x.shape))[::-1])


@public
def t(x: Tensor, /) -> Tensor:
    """The transpose of a matrix. A vector or a 0-d tensor stays as it is.

    >>> gt.zeros(row=2, column=3).t().names
    ('column', 'row')
    """
    return x.T if x._meta.sparse and len(x._meta.shape) == 2 else aliases.view(_T, (x,))


@public
def unsqueeze(input: Tensor, dim: DimLike) -> Tensor:
    """Add an unnamed dim of size 1: at index `dim` of the result, or in front of a named dim.

    >>> gt.unsqueeze(gt.zeros(batch=2, feature=3), "feature").shape
    (2, 1, 3)
    """
    return aliases.view(_UNSQUEEZE, (input,), (frozen(dim),))


@public
def squeeze(input: Tensor, dim: DimsLike) -> Tensor:
    """Drop the selected dims, each of which must have size 1.

    >>> gt.squeeze(gt.zeros(batch=1, output=1), "output").shape
    (1,)
    """
    return aliases.view(_SQUEEZE, (input,), (frozen(dim),))


@public
def unflatten(input: Tensor, dim: DimLike, sizes: Sequence[int] | Mapping[str, int]) -> Tensor:
    """Split one dim into several, which a mapping names. One size may be -1.

    >>> gt.unflatten(gt.zeros(batch=2, width=6), "width", {"head": 2, "channel": -1}).shape
    (2, 2, 3)
    """
    return aliases.view(_UNFLATTEN, (input,), (frozen(dim), frozen(sizes)))


@public
def view(x: Tensor, /, *shape: SizesLike, **named: int) -> Tensor:
    """Like `reshape`, but always a view, so nothing needs to be contiguous.

    >>> gt.zeros(2, 6).T.view(3, -1).shape
    (3, 4)
    """
    return aliases.view(_VIEW, (x,), (frozen(shape), pairs(named)), may_copy=False)


@public
def reshape_as(x: Tensor, /, other: Tensor) -> Tensor:
    """Reshape to the sizes and names of `other`.

    >>> gt.zeros(6).reshape_as(gt.zeros(row=2, column=3)).names
    ('row', 'column')
    """
    result = check(rules.reshape_as, (x, other))
    return renamed(result, aliases.view(VIEW_AS, (x,), (result.shape,)))


@public
def view_as(x: Tensor, /, other: Tensor) -> Tensor:
    """Like `reshape_as`, but always a view."""
    result = check(rules.view_as, (x, other))
    return renamed(result, aliases.view(VIEW_AS, (x,), (result.shape,), may_copy=False))


@public
def expand(x: Tensor, /, *sizes: SizesLike, **named: int) -> Tensor:
    """Stretch dims of size 1, and add dims in front, without copying. -1 keeps a size.

    Dims keep their names, unless a keyword gives a new one.

    >>> gt.zeros(seq=1, feature=3).expand(2, 4, -1).shape
    (2, 4, 3)
    """
    return aliases.view(_EXPAND, (x,), (frozen(sizes), pairs(named)))


@public
def broadcast_to(input: Tensor, size: Sequence[int] | Mapping[str, int]) -> Tensor:
    """The same as `input.expand(size)`.

    >>> gt.broadcast_to(gt.tensor([1, 2]), (2, 2)).tolist()
    [[1, 2], [1, 2]]
    """
    return aliases.view(_BROADCAST_TO, (input,), (frozen(size),))


@public
def expand_as(x: Tensor, /, other: Tensor) -> Tensor:
    """Broadcast to the sizes and names of `other`.

    >>> gt.zeros(3).expand_as(gt.zeros(batch=2, feature=3)).names
    ('batch', 'feature')
    """
    result = check(rules.expand_as, (x, other))
    return renamed(result, aliases.view(STRETCHED, (x,), (result.shape,)))


@public
def align_as(x: Tensor, /, other: Tensor) -> Tensor:
    """Put the dims where `other` has their names, with dims of size 1 between, to broadcast.

    >>> gt.zeros(channel=3).align_as(gt.zeros(batch=2, channel=3, seq=5)).shape
    (1, 3, 1)
    """
    result = check(rules.align_as, (x, other))
    places = rules.aligned_places(x._meta.spec.shape, other._meta.spec.shape)
    order = tuple(sorted(range(len(places)), key=places.__getitem__))
    ordered = aliases.view(PERMUTED, (x,), (order,))
    return renamed(result, aliases.view(VIEW_AS, (ordered,), (result.shape,)))
