"""`gt.tensor` on the tensors of PyTorch and the arrays of JAX."""

import jax.numpy as jnp
import pytest
import torch

import gradten as gt

DEVICES = ["cpu", *["cuda:0"] * torch.cuda.is_available()]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["float64", "bfloat16", "int32", "bool"])
def test_a_pytorch_tensor_is_copied_with_its_dtype_on_its_device(dtype, device):
    source = torch.tensor([0.1, 2.0], dtype=torch.float64).to(device, getattr(torch, dtype))
    values = source.tolist()
    x = gt.tensor(source.requires_grad_(source.is_floating_point()))
    source.detach().zero_()
    assert (x.tolist(), x.dtype, str(x.device)) == (values, getattr(gt, dtype), device)
    assert not x.requires_grad


@pytest.mark.parametrize("device", DEVICES)
def test_a_list_may_hold_pytorch_tensors_with_gradients(device):
    losses = [torch.tensor(value, device=device, requires_grad=True) for value in (1.0, 2.0)]
    assert gt.tensor(losses).tolist() == [1.0, 2.0]


def test_a_jax_array_keeps_its_dtype():
    assert gt.tensor(jnp.ones(2, jnp.int16)).dtype is gt.int16
    assert gt.tensor(jnp.ones(2, jnp.bfloat16)).dtype is gt.bfloat16
    assert gt.tensor(jnp.ones(2, jnp.uint32), dtype=gt.int64).dtype is gt.int64
