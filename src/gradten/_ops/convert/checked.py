"""Hiding a tensor's type from the checker (`unchecked`), and asserting it again (`checked`)."""

from __future__ import annotations

import sys
from contextvars import ContextVar
from types import CodeType

from gradten._core.arguments import freeze
from gradten._core.boundary import public
from gradten._core.checks import SizedByValues
from gradten._core.dispatch import check
from gradten._core.handles import handle_as
from gradten._core.storage import meta_of
from gradten._core.type_aliases import DeviceLike, DimLike, Tensor
from gradten._ops.convert.names import retype
from gradten._rules.common.values import UncheckedDim
from gradten._rules.convert import checked as rules
from gradten._spec.dtypes import DType
from gradten._spec.kinds import Layout
from gradten._spec.matching import Bindings

__all__ = ["unchecked"]

running: ContextVar[tuple[CodeType, Bindings] | None] = ContextVar("gradten.running", default=None)
"""The innermost `@checked` function that is running, and what its variables stand for."""

_UNCHECKED, _UNCHECKED_DIM = SizedByValues(rules.unchecked), SizedByValues(rules.unchecked_dim)


def unchecked(dim: int | str) -> UncheckedDim:
    """A name or index that the checker does not follow, so that the result's shape is unchecked.

    >>> gt.softmax(gt.zeros(batch=1, feature=2), gt.unchecked("feature")).tolist()
    [[0.5, 0.5]]
    """
    return UncheckedDim(dim)


@public
def _forget(x: Tensor, /, *kinds: str) -> Tensor:
    """The same tensor, of which the checker forgets all five kinds, or those that are named.

    The kinds are "gradient", "layout", "device", "dtype" and "shape".
    """
    check(_UNCHECKED, (x,), kinds)
    return x


@public
def unchecked_dim(x: Tensor, /, dim: DimLike) -> Tensor:
    """The same tensor, of which the checker forgets one dim's name and size."""
    check(_UNCHECKED_DIM, (x,), freeze(dim))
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
    options = (freeze(shape), dtype, device, layout, requires_grad)
    # Two frames up is the caller of this function's wrapper.
    if not (scope and scope[0] is sys._getframe(2).f_code):
        return retype(rules.checked, x, *options)
    return handle_as(meta_of(rules.checked(x._meta.spec, *options, scope[1].copy())), x)


class Methods:
    __slots__ = ()

    checked = checked
    unchecked = _forget
    unchecked_dim = unchecked_dim
