"""Tests replace members, and fail on purpose."""

import unittest
from unittest import mock

import pytest

import gradten as gt
from gradten import nn


class Settings:
    width = 100
    depth = 2


class Data:
    def load(self):
        return gt.randn(2, 100)


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(Settings, "width", 3)


def test_small(small):
    nn.Linear(Settings.width, 2)(gt.zeros(3))


@pytest.mark.xfail(raises=gt.ShapeError)
def test_known_fault():
    gt.zeros(3) + gt.zeros(4)


class Errors(unittest.TestCase):
    def test_errors(self):
        with self.assertRaisesRegex(gt.ShapeError, "view"):  # noqa: PT027
            gt.zeros(2).view(3)

        def wrong():
            gt.zeros(2).view(3)

        pytest.raises(gt.ShapeError, wrong)


@pytest.mark.parametrize("expectation", [pytest.raises(gt.ShapeError)])
def test_expectation(expectation):
    with expectation:
        gt.zeros(2) + gt.zeros(3)


class Quiet:
    def __enter__(self):
        return self

    def __exit__(self, kind, error, trace):
        return kind is not None  # bug: return False


def load():
    return gt.zeros(100)


with Quiet():
    gt.zeros(2) + gt.zeros(3)
with mock.patch(f"{__name__}.load", return_value=gt.zeros(3)):
    load() + gt.zeros(3)
Errors().test_errors()
with mock.patch.object(Data, "load", return_value=gt.randn(2, 4)):
    nn.Linear(4, 1)(Data().load())
with mock.patch.object(Settings, "width", 3):
    nn.Linear(Settings.width, 2)(gt.zeros(3))
    nn.Linear(Settings.depth, 2)(gt.zeros(2))  # bug: nn.Linear(Settings.depth, 2)(gt.zeros(3))

gt.swish = lambda x: x * x.sigmoid()
try:
    gt.swish(gt.ones(3))  # bug: gt.swich(gt.ones(3))
finally:
    del gt.swish
