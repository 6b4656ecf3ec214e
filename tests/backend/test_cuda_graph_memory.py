"""A graph keeps its memory while it lives, and returns it afterwards."""

import sys

import pytest

from gradten._backend import cuda
from gradten._backend.protocol import ArrayType
from gradten.errors import DeviceError
from tests.emulator import fixtures, graphs


@pytest.fixture
def gpu():
    with fixtures.emulated():
        yield cuda.backend(1)


@pytest.fixture
def held():
    """The bytes that pools have had from the driver during the test, and still have."""
    before = set(graphs.live_blocks)
    return lambda: sum(block.size for block in set(graphs.live_blocks) - before)


def work(gpu):
    """A temporary of 400 bytes, and a result of 200."""
    return [gpu.astype(gpu.full(ArrayType((100,), "float32"), 3), "float16")]


def test_a_dropped_graph_returns_its_memory(gpu, held):
    graph = gpu.capture(lambda host: work(gpu))
    assert held() == 600
    del graph
    assert held() == 0


def test_a_result_outlives_its_graph(gpu, held):
    graph = gpu.capture(lambda host: work(gpu))
    graph.launch()
    (result,) = graph.results
    del graph
    assert held() == 200
    assert gpu.to_host(result).tolist() == [3] * 100
    del result
    gpu.capture(lambda host: [])
    assert held() == 0


@pytest.mark.parametrize("error", [MemoryError, RuntimeError, DeviceError])
def test_a_failed_capture_is_reported_and_returns_its_memory(gpu, held, error):
    def function(host):
        results = work(gpu)
        raise error(f"after {len(results)} result")

    with pytest.warns(RuntimeWarning, match=r"without a CUDA graph.*after 1 result"):
        assert gpu.capture(function) is None
    assert held() == 0


def test_a_pool_under_pressure_keeps_what_was_captured(gpu, held, monkeypatch):
    class Pressed(graphs.MemoryPool):
        def malloc(self, size):
            self.free_all_blocks()  # As CuPy does when the driver refuses.
            return super().malloc(size)

    monkeypatch.setattr(sys.modules["cupy.cuda"], "MemoryPool", Pressed)
    graph = gpu.capture(lambda host: work(gpu) + work(gpu))
    assert (len(graph.results), held()) == (2, 1200)
