"""What all tests share: the names that the examples in docstrings may use, and collection."""

import signal

import numpy as np
import pytest

import gradten as gt

# A failed assertion in these helpers shows its values, as one in a test module does.
pytest.register_assert_rewrite("tests.backend", "typing_tests.expectations")


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace, _doctest_folder):
    doctest_namespace.update(gt=gt, np=np, folder=_doctest_folder)


@pytest.fixture(scope="session", autouse=True)
def _interrupts():
    """A shell starts a job in the background with Ctrl-C ignored, but some tests send one."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def _doctest_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("examples")


def pytest_collection_modifyitems(items):
    """An example that imports PyTorch is run by tests/conformance/test_interop.py instead."""
    items[:] = [
        item
        for item in items
        if not hasattr(item, "dtest") or ">>> import torch" not in item.dtest.docstring
    ]
