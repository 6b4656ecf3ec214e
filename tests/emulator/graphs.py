"""Stream capture. While a thread captures, work is recorded and not done, and waiting fails."""

import threading
import weakref
from contextlib import contextmanager

import numpy as np


class _State(threading.local):
    recorded = None
    allocator = None
    stream = None


_state = _State()
queued_copies = []


def catch_up():
    """Make the copies that were queued. A GPU may put them off until something needs them."""
    while queued_copies:
        np.copyto(*queued_copies.pop(0))


def capturing():
    return _state.recorded is not None


def defer(action):
    """Do the work of a launch: now, or at each launch of the graph that is being captured."""
    if capturing():
        _state.recorded.append(action)
    else:
        action()


def require_no_capture():
    if capturing():
        raise RuntimeError("the current stream is capturing, so synchronous calls are disallowed")


class Graph:
    def __init__(self, actions):
        self._actions = actions

    def launch(self):
        require_no_capture()
        for action in self._actions:
            action()


def current_stream():
    return _state.stream or _DEFAULT_STREAM


class Stream:
    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else id(self)

    def __enter__(self):
        self._before, _state.stream = _state.stream, self
        return self

    def __exit__(self, *args):
        _state.stream = self._before

    def synchronize(self):
        require_no_capture()
        catch_up()

    def begin_capture(self):
        require_no_capture()
        _state.recorded = []

    def end_capture(self):
        actions, _state.recorded = _state.recorded, None
        return Graph(actions)


_DEFAULT_STREAM = Stream(null=True)


class Memory:
    """The driver's account of a block. The bytes are elsewhere: recorded actions hold them."""

    def __init__(self, size):
        self.size = size
        live_blocks.add(self)


live_blocks = weakref.WeakSet()
_free_blocks = []


class _Loan:
    """A block is free once this is gone."""


class MemoryPool:
    """As in CuPy 14, free blocks outlive the pool, unless `free_all_blocks` has returned them."""

    def __init__(self, allocator=Memory):
        self._allocator, self._total = allocator, 0
        self._free = []
        _free_blocks.append(self._free)

    def malloc(self, size):
        block, loan = (size, self._allocator(size)), _Loan()
        self._total += size
        weakref.finalize(loan, self._free.append, block)
        return loan

    def free_all_blocks(self):
        self._total -= sum(size for size, _ in self._free)
        self._free.clear()

    def total_bytes(self):
        return self._total


def borrow(size):
    """What an array holds while it lives, if it is made under `using_allocator`."""
    return _state.allocator and _state.allocator(size)


@contextmanager
def using_allocator(allocator):
    before, _state.allocator = _state.allocator, allocator
    try:
        yield
    finally:
        _state.allocator = before


CUDA_NAMES = {
    "Stream": Stream,
    "get_current_stream": current_stream,
    "Memory": Memory,
    "MemoryPointer": lambda memory, offset: memory,
    "MemoryPool": MemoryPool,
    "using_allocator": using_allocator,
}
