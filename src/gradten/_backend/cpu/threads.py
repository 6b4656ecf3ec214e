"""How many threads the CPU's kernels may use."""

from __future__ import annotations

import os
import threading
from numbers import Integral
from typing import TYPE_CHECKING

from gradten.errors import ArgumentError

if TYPE_CHECKING:
    from threadpoolctl import LibController

_MOST = 4096
_count: int | None = None
_is_chosen = False
_blas: list[LibController] = []


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def get_num_threads() -> int:
    """The number of threads that one operation may use. It starts as the number of cores."""
    global _count
    if _count is None:
        _count = _usable_cores()
    return _count


def set_num_threads(n: int) -> None:
    """Let one operation use up to `n` threads, in gradten's kernels and in BLAS.

    BLAS is shared with NumPy, so this limits NumPy's own matrix products too.
    """
    global _count, _is_chosen
    if isinstance(n, bool) or not isinstance(n, Integral) or not 1 <= n <= _MOST:
        error = ArgumentError(f"the number of threads must be from 1 to {_MOST}, not {n!r}")
        raise error.during("set_num_threads")
    _count, _is_chosen = int(n), True
    limit_blas()


def limit_blas() -> None:
    """Find the BLAS libraries that are loaded now, and give them any limit that the user set."""
    from threadpoolctl import ThreadpoolController

    _blas[:] = ThreadpoolController().select(user_api="blas").lib_controllers
    for library in _blas if _is_chosen else ():
        library.set_num_threads(get_num_threads())


def find_blas() -> None:
    """`limit_blas`, unless that has found NumPy's library already. The search takes a while."""
    if not _blas:
        limit_blas()


class _SingleThreadedBlas:
    """A block within which the libraries that `limit_blas` has found use one thread."""

    def __init__(self) -> None:
        self._lock, self._users = threading.RLock(), 0
        self._before: list[tuple[LibController, int]] = []
        if hasattr(os, "register_at_fork"):
            release = self._lock.release
            os.register_at_fork(
                before=self._lock.acquire, after_in_parent=release, after_in_child=release
            )

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._before = [(each, n) for each in _blas if (n := each.num_threads) != 1]
                for library, _ in self._before:
                    library.set_num_threads(1)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            for library, count in () if self._users else self._before:
                library.set_num_threads(get_num_threads() if _is_chosen else count)


single_threaded_blas = _SingleThreadedBlas()
