"""The names that the examples in docstrings may use."""

import numpy as np
import pytest

import gradten as gt


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace.update(gt=gt, np=np)
