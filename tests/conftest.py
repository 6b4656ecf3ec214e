import pytest


@pytest.fixture(scope="module")
def device():
    """The name of a GPU, real or else emulated."""
    # That module loads the whole table of operations, which most tests do not need.
    from tests.ops.running import a_gpu

    with a_gpu() as name:
        yield name
