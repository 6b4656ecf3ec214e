"""A layer that declares its options as fields acts as if its constructor were written out."""

import dataclasses
import inspect

import pytest

import gradten as gt
from gradten import nn


def test_the_fields_are_the_constructors_parameters():
    parameters = inspect.signature(nn.Hardtanh).parameters.values()
    assert [(p.name, p.default, p.kind is p.KEYWORD_ONLY) for p in parameters] == [
        ("min_val", -1.0, False),
        ("max_val", 1.0, False),
        ("inplace", False, False),
        ("inclusive", False, True),
    ]
    with pytest.raises(TypeError, match=r"Softmax\.__init__\(\) missing .* 'dim'"):
        nn.Softmax()


def test_a_layer_is_no_dataclass_and_is_compared_by_identity():
    assert not dataclasses.is_dataclass(nn.ReLU)
    assert len({nn.ReLU(), nn.ReLU()}) == 2


def test_a_subclass_passes_options_on_and_its_other_base_is_constructed():
    class Scaled(nn.Module):
        def __init__(self):
            self.scale = gt.parameter(gt.ones(1))

    class Half(nn.LeakyReLU, Scaled):
        def __init__(self):
            super().__init__(0.5)

    assert Half()(gt.tensor([-2.0])).tolist() == [-1]
    assert list(Half().state_dict()) == ["scale"]


def test_a_subclass_that_skips_the_constructor_gets_no_defaults():
    class Forgetful(nn.Dropout):
        def __init__(self, rate):
            self.rate = rate

    with pytest.raises(AttributeError, match="'p'"):
        Forgetful(0.1)(gt.ones(2))
