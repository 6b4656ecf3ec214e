"""Several tensors on one value, which must change their types together.

A tensor's type is not part of its value. So when a write gives a value a gradient, or `module.to`
converts it, each tensor on the value or on a view of it has to be found. The root lists them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING
from weakref import ref

from gradten._core.aliases import View
from gradten._core.interception import changing
from gradten._core.storage import Handle, Meta, Value

if TYPE_CHECKING:
    from gradten._tensor.type_aliases import Tensor

_new = object.__new__


def renamed(meta: Meta, x: Tensor) -> Tensor:
    """Another tensor on the value of `x`, for the user to hold beside `x`."""
    result = _new(Handle._concrete)
    result._meta = meta
    result._value = value = x._value
    if not x._meta.requires_grad or value.is_parameter:
        root = value.root or value
        if (handles := root.handles) is None:
            root.handles = handles = {}
        # A later tensor at the same address takes a dead one's entry, so the table stays small.
        handles[id(x)] = ref(x)
        handles[id(result)] = ref(result)
    return result


def remember(x: Tensor) -> None:
    """Let `x` follow when another tensor on its value changes its type."""
    root = x._value.root or x._value
    root.handles = {**(root.handles or {}), id(x): ref(x)}


def namesakes(x: Tensor) -> list[Tensor]:
    """`x`, and each other tensor on its value that `renamed` has made."""
    known = (x._value.root or x._value).handles or {}
    others = [each() for each in list(known.values())]
    return [x, *(y for y in others if y is not None and y is not x and y._value is x._value)]


def gain_gradient(x: Tensor, base: Value) -> None:
    """Put a gradient in the type of each tensor on `base` or on a view of it, which `x` is too."""
    root = base.root or base
    known = [each() for each in list((root.handles or {}).values())]
    for tensor in (x, *known):
        if tensor is None:
            continue
        chain, value = [tensor], tensor._value
        while value is not base and isinstance(value, View) and value.tracks and not value.heads:
            chain.append(value.link[1][0])
            value = value.parent
        for each in chain if value is base else ():
            if each._meta.can_gain_gradient:
                changing(each, "_meta")
                each._meta = each._meta.with_gradient
