"""How many threads the CPU's kernels may use."""

import os
from numbers import Integral

from gradten.errors import ArgumentError

_MOST = 4096
_count: int | None = None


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
    global _count
    if isinstance(n, bool) or not isinstance(n, Integral) or not 1 <= n <= _MOST:
        error = ArgumentError(f"the number of threads must be from 1 to {_MOST}, not {n!r}")
        raise error.during("set_num_threads")
    from threadpoolctl import threadpool_limits

    threadpool_limits(int(n), user_api="blas")
    _count = int(n)
