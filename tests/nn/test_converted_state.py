"""`Tensor.to` keeps a tensor's role in a module."""

import gradten as gt
from gradten import nn


def test_a_buffer_stays_one():
    module = nn.Module()
    module.scale = gt.buffer(gt.ones(2)).to(gt.float64)
    assert [name for name, _ in module.named_buffers()] == ["scale"]


def test_a_frozen_parameter_stays_frozen():
    layer = nn.Linear(2, 1, bias=False).freeze()
    layer.weight = layer.weight.to(gt.float64)
    layer(gt.ones(2, dtype=gt.float64, requires_grad=True)).sum().backward()
    assert [p.grad for p in layer.parameters()] == [None]
