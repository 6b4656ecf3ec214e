"""The size of one dim, which is what `x.size(dim)` gives."""

from __future__ import annotations

from functools import lru_cache

from gradten._core.arguments import freeze
from gradten._core.boundary import public
from gradten._core.dispatch import check
from gradten._core.storage import Meta
from gradten._core.type_aliases import DimLike, Tensor
from gradten._rules.common.selection import position
from gradten._rules.shape import size as rules


@public
def size_of(x: Tensor, dim: DimLike) -> int:
    selector = freeze(dim)
    check(rules.size, (x,), selector)
    return _size(x._meta, selector)


@lru_cache(4096)
def _size(meta: Meta, selector: object) -> int:
    return meta.shape[position(meta.spec.shape, selector)]
