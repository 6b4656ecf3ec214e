import pytest

from tests.ops.running import a_gpu


@pytest.fixture(scope="module")
def device():
    with a_gpu() as name:
        yield name
