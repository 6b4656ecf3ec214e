import pytest

from tests.ops.running import a_gpu, compiled


@pytest.fixture(params=["numpy", "numba", "cuda"])
def device(request):
    """Each way of running a kernel."""
    if request.param == "numpy":
        yield "cpu"
    else:
        with compiled() if request.param == "numba" else a_gpu() as name:
            yield name or "cpu"
