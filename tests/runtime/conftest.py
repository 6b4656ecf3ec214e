from contextlib import nullcontext

import pytest

from tests.ops.running import compiled


@pytest.fixture(params=["numpy", "numba"])
def each_path(request):
    """Run a test on both kinds of CPU kernel."""
    with compiled() if request.param == "numba" else nullcontext():
        yield
