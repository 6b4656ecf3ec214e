"""PyTorch's layers and inputs for the rows of `tests/nn/layers.py`."""

import torch
from einops.layers.torch import Rearrange, Reduce


def torch_layer(source):
    return eval(
        source,
        vars(torch.nn)
        | {"Rearrange": Rearrange, "Reduce": Reduce}
        | {"vector": lambda *values: torch.tensor(values)},
    )


def torch_tensor(operand, values, dtype, device):
    x = torch.tensor(values).to(getattr(torch, operand.dtype or dtype))
    return x.requires_grad_(operand.grad)
