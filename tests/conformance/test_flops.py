"""The FLOPs of `gt.summary` against PyTorch's counter."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import gradten as gt
from tests.conformance.torch_layers import torch_layer, torch_tensor
from tests.nn.layers import each_row

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:torch")

# PyTorch's counter does not see into its kernel for `Bilinear`.
COUNTED = ("Linear", "Conv", "Multihead", "Transformer", "RNN", "GRU", "LSTM")


@each_row(lambda row: row.name.startswith(COUNTED))
def test_each_layer_with_products(row):
    theirs, inputs = torch_layer(row.torch).double(), row.inputs(torch_tensor, "float64")
    by_products = torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH)
    with by_products, FlopCounterMode(display=False) as counter:
        theirs(**inputs)
    assert gt.summary(row.layer(), **row.inputs()).flops == counter.get_total_flops() > 0
