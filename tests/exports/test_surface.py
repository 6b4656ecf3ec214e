"""The names that the package exports."""

import builtins

import pytest

import gradten as gt
from gradten._exports import neural, operations, tools


def test_all_lists_each_export_that_shadows_nothing():
    exported = {
        name for name in vars(operations) | vars(neural) | vars(tools) if not name.startswith("_")
    }
    assert set(gt.__all__) == exported - set(vars(builtins)) - {"gt"}


def test_a_misspelt_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'sofmax'"):
        gt.sofmax  # noqa: B018


@pytest.mark.parametrize(("name", "remedy"), [("squeeze_", "x.squeeze"), ("resize_", "reshape")])
def test_what_pytorch_has_and_tensors_lack_has_a_remedy(name, remedy):
    assert not hasattr(gt.ones(1), name)
    with pytest.raises(AttributeError, match=remedy):
        getattr(gt.ones(1), name)


@pytest.mark.parametrize(
    ("owner", "name", "remedy"),
    [
        (gt, "hub", "gt.load"),
        (gt, "sigmoid_", "write x.sigmoid_"),
    ],
)
def test_what_pytorch_keeps_elsewhere_has_a_remedy(owner, name, remedy):
    with pytest.raises(AttributeError, match=remedy):
        getattr(owner, name)


def test_a_patch_outlasts_the_loading_of_the_exports(monkeypatch):
    monkeypatch.setattr(gt, "randint", None)
    monkeypatch.delitem(vars(gt), "zeros")
    assert gt.zeros is operations.zeros
    assert gt.randint is None
