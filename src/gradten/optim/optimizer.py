"""The base class of optimisers, under the path that it has in PyTorch."""

from typing import Any, TypeAlias

from gradten.optim._optimizer import Optimizer, required
from gradten.optim._parameters import Parameters

__all__ = ["Optimizer", "ParamsT", "StateDict", "required"]

ParamsT: TypeAlias = Parameters
"""What an optimiser trains: tensors, pairs of name and tensor, or groups."""

StateDict: TypeAlias = dict[str, Any]
"""What `state_dict` gives."""
