"""The worker threads, and the running of compiled kernels on them.

Numba's own threading layers end the process after a fork (OpenMP) or when two Python threads
enter at once (workqueue). So the pool is our own. This module starts and stops its threads, and
`kernels/scheduler.py` is the compiled code that they run.
"""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_char_p, c_int, c_void_p
from functools import cache
from types import FunctionType
from typing import TYPE_CHECKING, Any, get_type_hints

import numpy as np

from gradten._backend.cpu import compiler, threads
from gradten._backend.protocol import Array

if TYPE_CHECKING:
    from gradten._backend.cpu.kernels.records import Job

TASK_ELEMENTS = 1 << 14
"""About how many elements one task covers. A job gets a thread for every two tasks."""

WORKSPACE_BYTES = 1 << 20
"""What each thread has for blocks of matrices. Pages that are never touched cost nothing."""

# CPython's portable locks need no GIL, so native code can sleep on them.
_new_lock = ctypes.PYFUNCTYPE(c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(c_int, c_void_p, c_int)(("PyThread_acquire_lock", ctypes.pythonapi))
_release = ctypes.PYFUNCTYPE(None, c_void_p)(("PyThread_release_lock", ctypes.pythonapi))


def _yield_function() -> Any:
    if sys.platform == "win32":
        return ctypes.windll.kernel32.SwitchToThread
    return ctypes.CDLL(None).sched_yield


def _callable(function: FunctionType, *arguments: type[c_void_p | c_char_p]) -> Callable[..., None]:
    """A compiled function, for Python to call. Calling it releases the GIL."""
    return ctypes.CFUNCTYPE(None, *arguments)(compiler.address(function))


def aligned_zeros(size: int) -> Array:
    """So many bytes, from the start of a cache line."""
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size]


class _Workspace(threading.local):
    def __init__(self) -> None:
        self._memory = aligned_zeros(WORKSPACE_BYTES)
        self.address = self._memory.ctypes.data


_workspace = _Workspace()


class _Pool:
    """A board and its workers. Their locks are never freed, as a late `launch` may use them."""

    def __init__(self, size: int) -> None:
        scheduler = compiler.load_module("scheduler")
        self.size = size
        self.launch = _callable(scheduler.launch, c_void_p, c_char_p, c_void_p)
        self._seats = aligned_zeros(size * scheduler.Seat.nbytes)
        self._board = aligned_zeros(scheduler.Board.nbytes)
        self._board.data[:] = scheduler.Board.packer(bytes)(
            yield_core=ctypes.cast(_yield_function(), c_void_p).value,
            acquire_lock=ctypes.cast(_acquire, c_void_p).value,
            release_lock=ctypes.cast(_release, c_void_p).value,
            threads=size,
            seats=self._seats.ctypes.data,
        )
        self.board = self._board.ctypes.data
        self._workers: list[threading.Thread] = []
        if size > 1:
            self._serve = _callable(scheduler.serve, c_void_p, c_void_p, c_void_p, c_void_p)
            self._halt = _callable(scheduler.halt, c_void_p)

    def start(self) -> None:
        for thread in range(1, self.size):
            lock = _new_lock()
            _acquire(lock, 1)
            worker = threading.Thread(
                target=self._work, args=(thread, lock), name=f"gradten-{thread}", daemon=True
            )
            try:
                worker.start()
            except RuntimeError:
                return  # The system has no more threads. The others take over their shares.
            self._workers.append(worker)

    def _work(self, thread: int, lock: int) -> None:
        self._serve(self.board, thread, lock, _workspace.address)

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


def _resize(size: int) -> _Pool:
    global _pool
    with compiler.lock:
        if _pool is None or _pool.size != size:
            _stop()
            _pool = _Pool(size)
            _pool.start()
        return _pool


def _before_fork() -> None:
    """Stop the workers, which a child would lack, and wait until no compilation holds a lock."""
    compiler.lock.acquire()
    _stop()


atexit.register(_stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=compiler.lock.release,
        after_in_child=compiler.lock.release,
    )


def grain(item_elements: int) -> int:
    """How many items make a task, if one item costs as much as so many pointwise elements."""
    return max(1, TASK_ELEMENTS // max(1, item_elements))


def launcher(kernel: FunctionType, /, **fixed: object) -> Callable[..., None]:
    """A function that runs a kernel to its end. The kernel is compiled now, if it is new.

    `fixed` sets some fields of the kernel's job, and the function takes the others, by name or in
    their declared order. `items` and `grain` are fields like any other.
    """
    return _job_class(kernel).packer(_run, kernel=compiler.address(kernel), **fixed)


def launcher_at(kernel: int, job_class: type[Job], /, **fixed: object) -> Callable[..., None]:
    """`launcher`, for the kernel at an address, whose jobs have several classes."""
    return job_class.packer(_run, kernel=kernel, **fixed)


@cache
def _job_class(kernel: FunctionType) -> type[Job]:
    job_class: type[Job] = get_type_hints(kernel)["job"]
    return job_class


_watchers: dict[int, Callable[[bytes, object], object]] = {}


@contextmanager
def watching(watcher: Callable[[bytes, object], object]) -> Iterator[None]:
    """Show `watcher` each job of this thread before it runs, and a holder of the job's arrays."""
    _watchers[threading.get_ident()] = watcher
    try:
        yield
    finally:
        del _watchers[threading.get_ident()]


def _run(job: bytes) -> None:
    if _watchers and (watcher := _watchers.get(threading.get_ident())):
        # The caller is the job's packer, whose variables are the job's fields.
        watcher(job, dict(sys._getframe(1).f_locals))
    pool, size = _pool, threads.get_num_threads()
    if pool is None or pool.size != size:
        pool = _resize(size)
    pool.launch(pool.board, job, _workspace.address)
