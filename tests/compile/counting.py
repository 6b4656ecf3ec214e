import pytest

import gradten as gt
from gradten._backend.cuda.graphs import CudaGraph
from gradten._compile import trace


class Counted:
    """`gt.compile(function)`, with the number of its calls that were not replays."""

    def __init__(self, function):
        self._compiled = gt.compile(function)
        self.runs = self.replays = 0

    def __call__(self, *arguments, **keywords):
        replay, seen = trace.Trace.replay, []

        def counted(*given):
            seen.append(None)
            try:
                return replay(*given)
            except trace.Restart:
                seen.clear()
                raise

        trace.Trace.replay = counted
        try:
            return self._compiled(*arguments, **keywords)
        finally:
            trace.Trace.replay = replay
            self.runs += not seen
            self.replays += bool(seen)


def runs_plainly(cause):
    """Expects the warning of a function that is not replayed."""
    return pytest.warns(UserWarning, match=f"(?s)gt.compile runs .* plainly.*{cause}")


@pytest.fixture
def launched(monkeypatch):
    """Each CUDA graph that is launched during the test."""
    seen, launch = [], CudaGraph.launch
    monkeypatch.setattr(CudaGraph, "launch", lambda self: (seen.append(self), launch(self)))
    return seen
