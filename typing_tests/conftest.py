import pytest

from typing_tests import harness


@pytest.fixture(scope="session")
def mypy_cache():
    """Kept between runs, since reading NumPy's types takes mypy most of a cold run."""
    return harness.CACHE
