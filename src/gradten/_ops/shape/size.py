"""The size of one dim, which is what `x.size(dim)` gives."""

from __future__ import annotations

from functools import lru_cache

from gradten._core.storage import Meta
from gradten._rules.common.selection import position
from gradten._rules.shape import size as rules


@lru_cache(4096)
def size_of(x: Meta, selector: object) -> int:
    """The size of the dim that the frozen `selector` names."""
    rules.size(x.spec, selector)
    return x.shape[position(x.spec.shape, selector)]
