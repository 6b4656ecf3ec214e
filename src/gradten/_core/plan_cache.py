"""The caches of plans, which are bounded in bytes, each alone and all together.

A cache that passes its bound is emptied. That keeps a hit as cheap as a look into a dict, and the
plans that are still in use are soon made again.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from gradten._backend.retention import bytes_retained

BYTES_PER_CACHE = 16 << 20
BYTES_IN_ALL = 128 << 20

# Estimates of the Python objects: those of a plan and its types, and those of each argument.
_PLAN_BYTES, _ARGUMENT_BYTES = 6 << 10, 256

_sizes: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
_lock = threading.RLock()
# At least the sum of `_sizes`, which is only computed again when this passes the bound.
_total = 0


def plan_cache(make: Callable[..., object]) -> Any:
    """`make`, cached as by `functools.lru_cache` with `typed=True`."""

    @lru_cache(None, typed=True)
    def cached(*keys: object) -> object:
        before = bytes_retained()
        plan = make(*keys)
        objects = _PLAN_BYTES + _ARGUMENT_BYTES * _count(keys)
        _make_room(cached, objects + bytes_retained() - before)
        return plan

    return cached


def _count(keys: tuple[object, ...]) -> int:
    return len(keys) + sum([_count(key) for key in keys if type(key) is tuple])


def _make_room(cache: Any, size: int) -> None:
    """Account for a plan of `size` bytes, which `cache` is about to store."""
    global _total
    with _lock:
        held = _sizes.get(cache, 0) if cache.cache_info().currsize else 0
        if held + size > BYTES_PER_CACHE:
            cache.cache_clear()
            held = 0
        _sizes[cache] = held
        _total += size
        if _total > BYTES_IN_ALL:
            _total = sum(_sizes.values()) + size
            # Well below the bound, so that the next plans do not each start this search.
            for largest in sorted(_sizes, key=_sizes.__getitem__, reverse=True):
                if _total <= BYTES_IN_ALL * 3 // 4:
                    break
                largest.cache_clear()
                _total -= _sizes[largest]
                _sizes[largest] = 0
        _sizes[cache] += size
