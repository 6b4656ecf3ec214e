from contextlib import nullcontext

import pytest

from tests.ops.running import a_gpu, compiled


@pytest.fixture(params=["numpy", "numba", "cuda"])
def device(request):
    """Each set of kernels in turn, however small the operands are."""
    with {"numpy": nullcontext, "numba": compiled, "cuda": a_gpu}[request.param]() as name:
        yield name or "cpu"
