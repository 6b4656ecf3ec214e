"""Naming dims, and lining dims up by name. None of these operations copies elements."""

from __future__ import annotations

from typing import Any

from gradten._core import aliases
from gradten._core.arguments import freeze, pairs
from gradten._core.boundary import public
from gradten._core.dispatch import Derivative, Plan, check, operation
from gradten._core.handles import handle_as
from gradten._core.storage import Meta
from gradten._core.type_aliases import Tensor
from gradten._ops.shape.primitives import permute_axes, to_shape
from gradten._rules.common.table import Rule
from gradten._rules.convert import names as rules


def retype(rule: Rule[Any], x: Tensor, *options: object) -> Tensor:
    """`x` with the type that `rule` gives. The two tensors share one value, and so one `.grad`."""
    meta = check(rule, (x,), *options)
    return x if meta is x._meta else handle_as(meta, x)


@public
def named(x: Tensor, /, *names: str | None) -> Tensor:
    """The tensor with one name, or `None`, for each dim.

    >>> gt.zeros(2, 3).named("batch", None).names
    ('batch', None)
    """
    return retype(rules.named, x, freeze(names))


@public
def rename(x: Tensor, /, **names: str | None) -> Tensor:
    """The tensor with some names replaced, each given as `old="new"`.

    >>> gt.zeros(batch=2, seq=3).rename(seq="key").names
    ('batch', 'key')
    """
    return retype(rules.rename, x, pairs(names))


@public
def unnamed(x: Tensor, /) -> Tensor:
    """The tensor without its names."""
    return retype(rules.unnamed, x)


@operation(rules.align_as)
def _ALIGN_AS(result: Meta, x: Meta, other: Meta) -> Plan:
    places = rules.aligned_places(x.spec.shape, other.spec.shape)
    order = tuple(sorted(range(len(places)), key=places.__getitem__))
    inverse = tuple(map(order.index, range(len(order))))
    ordered = tuple([x.shape[axis] for axis in order])
    permute = x.backend.permuter(order)
    spread = x.backend.slicing.view(
        tuple([range(size) if axis in places else None for axis, size in enumerate(result.shape)]),
        ordered,
    )
    return Plan(
        lambda data: spread(permute(data)),
        Derivative(lambda gradient: permute_axes(to_shape(gradient, ordered), inverse)),
        view=True,
        batch=lambda call: permute_axes(call.whole(0), (0, *[axis + 1 for axis in order])),
    )


@public
def align_as(x: Tensor, /, other: Tensor) -> Tensor:
    """Put the dims where `other` has their names, with dims of size 1 between, to broadcast.

    >>> gt.zeros(channel=3).align_as(gt.zeros(batch=2, channel=3, seq=5)).shape
    (1, 3, 1)
    """
    return aliases.view_like(_ALIGN_AS, x, other)


class Methods:
    __slots__ = ()

    align_as = align_as
    named = named
    rename = rename
    unnamed = unnamed
