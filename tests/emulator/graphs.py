"""Stream capture. While a thread captures, work is recorded and not done, and waiting fails."""

import threading
from contextlib import nullcontext
from types import SimpleNamespace


class _State(threading.local):
    recorded = None
    stream = SimpleNamespace(ptr=0)


_state = _State()
launches = []
"""The number of nodes of each graph that was launched."""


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
        launches.append(len(self._actions))
        for action in self._actions:
            action()


def current_stream():
    return _state.stream


class Stream:
    def __init__(self, non_blocking=False):
        self.ptr = id(self)

    def __enter__(self):
        self._before, _state.stream = _state.stream, self
        return self

    def __exit__(self, *args):
        _state.stream = self._before

    def begin_capture(self):
        require_no_capture()
        _state.recorded = []

    def end_capture(self):
        actions, _state.recorded = _state.recorded, None
        return Graph(actions)


def pool():
    """Each recorded action keeps its own arrays alive, so a pool has nothing to do."""
    return SimpleNamespace(malloc=None, free_all_blocks=lambda: None)


CUDA_NAMES = {
    "Stream": Stream,
    "get_current_stream": current_stream,
    "MemoryPool": pool,
    "using_allocator": nullcontext,
}
