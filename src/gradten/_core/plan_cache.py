"""The caches of plans, which are bounded in bytes, each alone and all together.

A cache that passes its bound is emptied whole. So a hit costs only a look-up in a dict, and the
plans that are still in use are soon made again.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any
from weakref import WeakSet

from gradten._backend.retention import bytes_retained

BYTES_PER_CACHE = 16 << 20
BYTES_IN_ALL = 128 << 20

on_eviction: list[Callable[[], None]] = []
"""Functions that are called when plans are dropped, so that nothing else keeps their kernels."""

# Estimated sizes of the Python objects of a plan with its types, and of each argument.
_PLAN_BYTES, _ARGUMENT_BYTES = 6 << 10, 256


class _Account:
    """A cache, and the bytes that it holds."""

    cache: Any
    size = 0

    def clear(self) -> None:
        self.cache.cache_clear()
        self.size = 0
        announce_eviction()


_accounts: WeakSet[_Account] = WeakSet()
_lock = threading.RLock()
# An upper bound on the sum of the accounts. The sum is computed only when this passes the limit.
_total = 0

if hasattr(os, "register_at_fork"):
    # A child would wait for ever for a lock that another thread held at the fork.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def plan_cache(make: Callable[..., object]) -> Any:
    """`make`, cached as by `functools.lru_cache` with `typed=True`."""

    @lru_cache(None, typed=True)
    def cached(*keys: object) -> object:
        before = bytes_retained()
        plan = make(*keys)
        objects = _PLAN_BYTES + _ARGUMENT_BYTES * _count(keys)
        _make_room(account, objects + bytes_retained() - before)
        return plan

    account = _Account()
    account.cache = cached
    with _lock:
        _accounts.add(account)
    return cached


def announce_eviction() -> None:
    for forget in on_eviction:
        forget()


def _count(keys: tuple[object, ...]) -> int:
    count = len(keys)
    for key in keys:
        if type(key) is tuple:
            count += _count(key)
    return count


def _make_room(account: _Account, size: int) -> None:
    """Account for a plan of `size` bytes, which a cache is about to store."""
    global _total
    with _lock:
        if not account.cache.cache_info().currsize:
            account.size = 0
        if account.size + size > BYTES_PER_CACHE:
            account.clear()
        _total += size
        if _total > BYTES_IN_ALL:
            _total = sum([each.size for each in _accounts]) + size
            # Make room for many plans, so that the next ones do not each start this search.
            for largest in sorted(_accounts, key=lambda each: each.size, reverse=True):
                if _total <= BYTES_IN_ALL * 3 // 4:
                    break
                _total -= largest.size
                largest.clear()
        account.size += size
