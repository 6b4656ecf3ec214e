import pytest

from tests.notebook.kernels import started

IMPORTS = """\
import gradten as gt
import numpy as np
from dataclasses import dataclass
from gradten import Float, Size, Tensor, nn
"""


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("kernel")


@pytest.fixture(scope="session")
def shared_kernel(folder):
    with started(folder) as kernel:
        kernel.passes("%load_ext gradten")
        yield kernel


@pytest.fixture
def kernel(shared_kernel):
    """With the extension on, and no variables but the usual imports."""
    shared_kernel.passes("%gradten on\n%reset -f", IMPORTS)
    return shared_kernel
