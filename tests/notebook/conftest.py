import os

import pytest

from tests.notebook.kernels import started
from typing_tests import harness

IMPORTS = """\
import gradten as gt
import numpy as np
from dataclasses import dataclass
from gradten import Float, Size, Tensor, nn
"""


@pytest.fixture(scope="session")
def cache():
    """Kept between runs, since reading NumPy's types takes mypy most of a cold one."""
    return harness.CACHE / f"notebook_{os.environ.get('PYTEST_XDIST_WORKER', 'gw0')}"


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("kernel")


@pytest.fixture(scope="session")
def shared_kernel(folder, cache):
    with started(folder, cache) as kernel:
        kernel.passes("%load_ext gradten")
        yield kernel


@pytest.fixture
def kernel(shared_kernel):
    """With the extension on, and no variables but the usual imports."""
    shared_kernel.passes("%gradten on\n%reset -f", IMPORTS)
    return shared_kernel
