"""Names, the escape hatch and the way back. These give the same tensor, and copy nothing."""

from __future__ import annotations

import sys
from contextvars import ContextVar
from functools import lru_cache
from types import CodeType
from typing import TYPE_CHECKING, Any

from gradten._core.arguments import frozen, pairs
from gradten._core.boundary import public
from gradten._core.dispatch import check
from gradten._core.namesakes import renamed
from gradten._core.storage import Meta, meta_of
from gradten._rules import casts as rules
from gradten._rules.selection import position
from gradten._rules.table import Rule
from gradten._rules.values import UncheckedDim
from gradten._spec.matching import Bindings

if TYPE_CHECKING:
    from gradten._spec.dtypes import DType
    from gradten._spec.kinds import Layout
    from gradten._tensor.type_aliases import DeviceLike, DimLike, Tensor

__all__ = ["unchecked"]

running: ContextVar[tuple[CodeType, Bindings] | None] = ContextVar("gradten.running", default=None)
"""The innermost `@checked` function that is running, and what its variables stand for."""


def retype(rule: Rule[Any], x: Tensor, *options: object) -> Tensor:
    """`x` under the spec that `rule` gives. Both handles share one value, and so one `.grad`."""
    meta = check(rule, (x,), *options)
    return x if meta is x._meta else renamed(meta, x)


def unchecked(dim: int | str) -> UncheckedDim:
    """A name or index that the checker does not follow, so that the result's shape is unchecked.

    >>> gt.softmax(gt.zeros(batch=1, feature=2), gt.unchecked("feature")).tolist()
    [[0.5, 0.5]]
    """
    return UncheckedDim(dim)


@public
def named(x: Tensor, /, *names: str | None) -> Tensor:
    """The tensor with one name, or `None`, for each dim.

    >>> gt.zeros(2, 3).named("batch", None).names
    ('batch', None)
    """
    return retype(rules.named, x, frozen(names))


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


@public
def _forget(x: Tensor, /, *kinds: str) -> Tensor:
    """The same tensor, of which the checker forgets all five kinds, or those that are named.

    The kinds are "gradient", "layout", "device", "dtype" and "shape".
    """
    rules.unchecked(x._meta.spec, kinds)
    return x


@public
def unchecked_dim(x: Tensor, /, dim: DimLike) -> Tensor:
    """The same tensor, of which the checker forgets one dim's name and size."""
    rules.unchecked_dim(x._meta.spec, frozen(dim))
    return x


@public
def checked(
    x: Tensor,
    /,
    shape: str | None = None,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    layout: Layout | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """Verify the given kinds now, so that the checker knows them from here on. Nothing converts.

    In `shape`, `name=size` also names an unnamed dim, and the words of the enclosing signature
    keep their meaning.

    >>> gt.zeros(32, 8).unchecked().checked("batch=32 8", dtype=gt.float32).names
    ('batch', None)
    """
    scope = running.get()
    # Two frames up is the caller of this function's wrapper.
    own = scope[1].copy() if scope and scope[0] is sys._getframe(2).f_code else None
    options = (frozen(shape), dtype, device, layout, requires_grad)
    return retype(rules.checked, x, *options) if own is None else _within(x, options, own)


def _within(x: Tensor, options: tuple[object, ...], bindings: Bindings) -> Tensor:
    return renamed(meta_of(rules.checked(x._meta.spec, *options, bindings)), x)


@public
def size_of(x: Tensor, dim: DimLike) -> int:
    selector = frozen(dim)
    check(rules.size, (x,), selector)
    return _size(x._meta, selector)


@lru_cache(4096)
def _size(meta: Meta, selector: object) -> int:
    return meta.shape[position(meta.spec.shape, selector)]


class Methods:
    __slots__ = ()

    checked = checked
    named = named
    rename = rename
    unchecked = _forget
    unchecked_dim = unchecked_dim
    unnamed = unnamed
