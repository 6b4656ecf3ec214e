"""What the library's layers share: checking their arguments, and making their state.

These are functions, not a base class. A checker would infer that base for a list of layers, and
then refuse the user's own modules in the list.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import gradten as gt
from gradten._aliases import DeviceLike
from gradten._ops.arguments import frozen, number
from gradten._rules import layers as layers
from gradten._rules.table import RULES
from gradten._storage import is_tensor
from gradten._tensor import Tensor
from gradten.nn._module import Module

# The `Any` stands for `None`: a checker then demands no test before `layer.bias.grad`, and still
# accepts one.
MaybeTensor: TypeAlias = Tensor | Any


def validate(layer: Module, **given: object) -> None:
    """Refuse the constructor arguments that the checker refuses, in the same words."""
    rule = RULES[f"nn.{layer._library_class.__name__}.__init__"]
    rule(**{name: plain(value) for name, value in given.items()})


def plain(value: object) -> object:
    """An argument as rules take it."""
    if isinstance(value, tuple | list):
        return tuple(map(plain, value))
    if is_tensor(value):
        return value._meta.spec
    converted = number(value)
    return converted if isinstance(converted, int | float) else frozen(value)


def new_parameter(
    shape: Sequence[int], device: DeviceLike | None, dtype: gt.DType | None
) -> Tensor:
    """A parameter of zeros, for `reset_parameters` to fill."""
    return gt.parameter(gt.zeros(tuple(shape), dtype=dtype, device=device))


def fill_uniform(fan: int, *tensors: Tensor | None) -> None:
    """PyTorch's default for weights and biases: uniform within one over the root of `fan`."""
    bound = fan**-0.5 if fan else 0.0
    for x in tensors:
        if x is not None:
            x.assign((gt.rand(x.shape, dtype=x.dtype, device=x.device) * 2 - 1) * bound)
