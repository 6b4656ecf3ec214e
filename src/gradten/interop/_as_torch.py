"""`as_torch`, which imports PyTorch only when it is called."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

from gradten._core.boundary import public
from gradten._ops.convert.other_libraries import require_torch
from gradten.errors import ArgumentError


@public
def as_torch(function: Callable[..., object], /) -> Any:
    """A `torch.nn.Module` that runs a gradten function, module or module's method.

    It takes and returns PyTorch's tensors, in tuples, lists and dicts too, and passes gradients
    back. A module's parameters and buffers become its own, on the same memory, so PyTorch's
    optimisers, `state_dict`, `to` and `eval` act on the gradten module.

    >>> import torch
    >>> layer = gt.nn.Linear(3, 1)
    >>> model = torch.nn.Sequential(torch.nn.Linear(2, 3), gt.interop.as_torch(layer))
    >>> model(torch.ones(5, 2)).sum().backward()
    >>> model[1].bias.grad
    tensor([5.])
    """
    torch = require_torch()
    if not callable(function) or isinstance(function, type | torch.nn.Module):
        kind = "a class" if isinstance(function, type) else type(function).__name__
        if isinstance(function, torch.nn.Module):
            kind = "PyTorch's own module"
        reason = f"expected a gradten function or module, got {kind}"
        raise ArgumentError(reason).during("as_torch")
    # That module's classes inherit from PyTorch's, so importing it needs PyTorch.
    return import_module("gradten.interop._torch_module").GradtenModule(function)
