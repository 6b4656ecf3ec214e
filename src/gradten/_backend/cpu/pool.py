"""The worker threads, and the running of compiled kernels on them.

Numba's own threading layers end the process after a fork (OpenMP) or when two Python threads
enter at once (workqueue). See `kernels/scheduler.py` for this pool's native half.
"""

from __future__ import annotations

import atexit
import ctypes
import os
import struct
import sys
import threading
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_void_p
from typing import Any

import numpy as np

from gradten._backend.cpu import compiler, threads

TASK_ELEMENTS = 1 << 14
"""About how many elements one task covers. A job gets a thread for every two tasks."""

WORKSPACE_BYTES = 1 << 20
"""What each thread has for blocks of matrices. Pages that are never touched cost nothing."""

# How often an idle worker yields before it sleeps: long enough to bridge the Python code between
# two operations, and well under a millisecond.
_POLLS = 400
# The board's layout, in words, as in `kernels/scheduler.py`.
_SEATS, _SEAT = 32, 8

# CPython's portable locks need no GIL, so native code can sleep on them.
_new_lock = ctypes.PYFUNCTYPE(c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(c_int, c_void_p, c_int)(("PyThread_acquire_lock", ctypes.pythonapi))
_release = ctypes.PYFUNCTYPE(None, c_void_p)(("PyThread_release_lock", ctypes.pythonapi))


def _yield_function() -> Any:
    if sys.platform == "win32":
        return ctypes.windll.kernel32.SwitchToThread
    return ctypes.CDLL(None).sched_yield


def _entry(name: str, *arguments: type[c_void_p | c_char_p]) -> Callable[..., None]:
    """A function of the scheduler. Calling it releases the GIL."""
    address = compiler.address(compiler.part("scheduler"), name)
    return ctypes.CFUNCTYPE(None, *arguments)(address)


class _Workspace(threading.local):
    def __init__(self) -> None:
        self._memory = np.zeros(WORKSPACE_BYTES + 64, np.uint8)
        self.address = self._memory.ctypes.data + -self._memory.ctypes.data % 64


_workspace = _Workspace()


class _Pool:
    """A board and its workers. Its few locks are never freed, as a late `launch` may use them."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.launch = _entry("launch", c_void_p, c_char_p, c_void_p)
        words = np.zeros(_SEATS + (size + 1) * _SEAT, np.int64)
        self._words = words[-words.ctypes.data % 64 // 8 :]
        self.board = self._words.ctypes.data
        functions = _yield_function(), _acquire, _release
        self._words[:5] = [*(ctypes.cast(f, c_void_p).value or 0 for f in functions), size, _POLLS]
        self._workers: list[threading.Thread] = []
        if size > 1:
            self._serve, self._halt = _entry("serve", c_void_p, c_void_p), _entry("halt", c_void_p)

    def start(self) -> None:
        for seat in range(1, self.size):
            self._words[_SEATS + seat * _SEAT] = lock = _new_lock()
            _acquire(lock, 1)
            worker = threading.Thread(
                target=self._work, args=(seat,), name=f"gradten-{seat}", daemon=True
            )
            try:
                worker.start()
            except RuntimeError:
                return  # No more threads are to be had; the others take over their shares.
            self._workers.append(worker)

    def _work(self, seat: int) -> None:
        self._words[_SEATS + seat * _SEAT + 1] = _workspace.address
        self._serve(self.board, seat)

    def stop(self) -> None:
        if self._workers:
            self._halt(self.board)
        for worker in self._workers:
            worker.join()


_pool: _Pool | None = None


def _stop() -> None:
    global _pool
    with compiler.lock:
        if _pool is not None:
            stopping, _pool = _pool, None
            stopping.stop()


def _resized(size: int) -> _Pool:
    global _pool
    with compiler.lock:
        if _pool is None or _pool.size != size:
            _stop()
            _pool = _Pool(size)
            _pool.start()
        return _pool


def _before_fork() -> None:
    """Leave the child no threads to miss, and no lock of Numba's that a compilation holds."""
    compiler.lock.acquire()
    _stop()


atexit.register(_stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=compiler.lock.release,
        after_in_child=compiler.lock.release,
    )


def words(*values: int) -> bytes:
    """Part of a job."""
    return struct.pack(f"{len(values)}q", *values)


def header(kernel: int, items: int, item_elements: int) -> bytes:
    """The start of a job for the kernel at this address; its arguments follow."""
    return words(kernel, items, max(1, TASK_ELEMENTS // item_elements))


def run(job: bytes) -> None:
    """Run a job. The caller keeps alive every array whose `id` is in it."""
    pool, size = _pool, threads.get_num_threads()
    if pool is None or pool.size != size:
        pool = _resized(size)
    pool.launch(pool.board, job, _workspace.address)
