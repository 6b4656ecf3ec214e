import os

import pytest

from typing_tests import harness


@pytest.fixture(scope="session")
def mypy_cache():
    """Kept between runs, since reading NumPy's types takes mypy most of a cold run."""
    return harness.CACHE


@pytest.fixture(scope="session")
def warm_cache(mypy_cache, tmp_path_factory):
    """A cache that has gradten and NumPy. Each process has its own, since mypy locks it."""
    cache = mypy_cache.with_name(f"warm_{os.environ.get('PYTEST_XDIST_WORKER', 'gw0')}")
    folder = tmp_path_factory.mktemp("warming")
    (folder / "warming.py").write_text("import gradten.formula, gradten.nn, gradten.rules\n")
    assert not harness.check(["warming.py"], cache=cache, cwd=folder)
    return cache
