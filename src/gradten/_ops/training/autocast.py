"""`autocast`, for the code that turns it off to keep a block in full precision."""

from __future__ import annotations

from contextlib import ContextDecorator

from gradten._core.boundary import public
from gradten._core.dispatch import check
from gradten._rules.training import autocast as rules
from gradten._spec.dtypes import DType

__all__ = ["autocast", "is_autocast_enabled"]


class Unchanged(ContextDecorator):
    """A `with` block or a decorator that changes nothing."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass


@public
def autocast(
    device_type: str = "cuda",
    dtype: DType | None = None,
    enabled: bool = True,
    cache_enabled: bool | None = None,
) -> Unchanged:
    """A `with` block or a decorator that is accepted only with `enabled=False`.

    No operation changes a dtype by itself, since the dtype would then differ from that in the type.

    >>> with gt.autocast("cpu", enabled=False):
    ...     (gt.ones(2) @ gt.ones(2)).dtype
    gradten.float32
    """
    check(rules.autocast, (), bool(enabled))
    return Unchanged()


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether operations change dtypes by themselves, which is never so."""
    return False
