"""Views that stretch dims of size 1, such as `expand` and `broadcast_to`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from gradten._core import aliases
from gradten._core.arguments import freeze, pairs
from gradten._core.boundary import public
from gradten._core.checks import SeveralResults, members_of
from gradten._core.dispatch import Op, check
from gradten._core.type_aliases import SizesLike, Tensor
from gradten._core.view_shortcuts import public_view
from gradten._ops.shape.primitives import lower_stretch
from gradten._rules.common.table import Rule
from gradten._rules.shape import expand as rules

__all__ = ["broadcast_tensors", "broadcast_to"]

_EXPAND = Op(rules.expand, lower_stretch)
_BROADCAST_TO = Op(rules.broadcast_to, lower_stretch)
_EXPAND_AS = Op(rules.expand_as, lower_stretch)
_STRETCH_TO = Op(Rule("expand", lambda x, result: x.shaped(result.shape)), lower_stretch)
_BROADCAST_TENSORS = SeveralResults(rules.broadcast_tensors)


@public_view
def expand(x: Tensor, /, *sizes: SizesLike, **named: int) -> Tensor:
    """Stretch dims of size 1, and add dims in front, without copying. -1 keeps a size.

    Dims keep their names, unless a keyword gives a new one.

    >>> gt.zeros(seq=1, feature=3).expand(2, 4, -1).shape
    (2, 4, 3)
    """
    return aliases.view(_EXPAND, (x,), (freeze(sizes), pairs(named)))


@public_view
def broadcast_to(input: Tensor, size: Sequence[int] | Mapping[str, int]) -> Tensor:
    """The same as `input.expand(size)`.

    >>> gt.broadcast_to(gt.tensor([1, 2]), (2, 2)).tolist()
    [[1, 2], [1, 2]]
    """
    return aliases.view(_BROADCAST_TO, (input,), (freeze(size),))


@public
def expand_as(x: Tensor, /, other: Tensor) -> Tensor:
    """Broadcast to the sizes and names of `other`.

    >>> gt.zeros(3).expand_as(gt.zeros(batch=2, feature=3)).names
    ('batch', 'feature')
    """
    return aliases.view_like(_EXPAND_AS, x, other)


@public
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, each stretched to the dims that they broadcast to together.

    >>> [x.shape for x in gt.broadcast_tensors(gt.zeros(2, 1), gt.zeros(1, 3))]
    [(2, 3), (2, 3)]
    """
    items, key = members_of(tensors)
    results = check(_BROADCAST_TENSORS, (), key)
    return tuple([aliases.view(_STRETCH_TO, (x,), (results[i],)) for i, x in enumerate(items)])


class Methods:
    __slots__ = ()

    broadcast_to = broadcast_to
    expand = expand
    expand_as = expand_as
