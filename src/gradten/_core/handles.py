"""Keeping track of the tensors (*handles*) on one value, whose types must change together.

A tensor's type is not part of its value. So when a write gives a value a gradient, or `module.to`
converts it, each tensor on the value or on a view of it has to be found. `Value.handles` of the
root lists them weakly.
"""

from __future__ import annotations

from weakref import ref

from gradten._core.aliases import View
from gradten._core.interception import announce_change
from gradten._core.storage import Handle, Meta, Value
from gradten._core.type_aliases import Tensor

_new = object.__new__


def handle_as(meta: Meta, x: Tensor) -> Tensor:
    """A tensor of type `meta` on the value of `x`, as with other dim names. Both are listed."""
    result = _new(Handle._concrete)
    result._meta = meta
    result._value = value = x._value
    if not x._meta.requires_grad or value.is_parameter:
        root = value.root or value
        if (handles := root.handles) is None:
            root.handles = handles = {}
        # A new tensor often has a dead one's address and takes its entry, so the table stays small.
        handles[id(x)] = ref(x)
        handles[id(result)] = ref(result)
    return result


def register_handle(x: Tensor) -> None:
    """List `x`, so that its type follows when another tensor on its value changes type."""
    root = x._value.root or x._value
    root.handles = {**(root.handles or {}), id(x): ref(x)}


def handles_of(x: Tensor) -> list[Tensor]:
    """`x`, and each other listed tensor on its value."""
    known = (x._value.root or x._value).handles or {}
    others = [each() for each in list(known.values())]
    return [x, *(y for y in others if y is not None and y is not x and y._value is x._value)]


def gain_gradient(x: Tensor, base: Value) -> None:
    """Add a gradient to the type of `x`, and of each listed tensor on `base` or on a view of it."""
    root = base.root or base
    known = [each() for each in list((root.handles or {}).values())]
    for tensor in (x, *known):
        if tensor is None:
            continue
        chain, value = [tensor], tensor._value
        while (
            value is not base
            and isinstance(value, View)
            and value.tracks
            and not value.has_own_node
        ):
            chain.append(value.link[1][0])
            value = value.parent
        for each in chain if value is base else ():
            if each._meta.can_gain_gradient:
                announce_change(each, "_meta")
                each._meta = each._meta.with_gradient
