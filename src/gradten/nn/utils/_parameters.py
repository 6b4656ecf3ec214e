"""All of a model's parameters at once: as one vector, or left without values."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import gradten as gt
from gradten._core.boundary import during, public
from gradten._core.dispatch import require_tensor
from gradten._core.interrupts import uninterrupted
from gradten._ops.training.gradients import tensors_in
from gradten._rules.layers.normalized_weights import require_vector_of
from gradten._tensor import Tensor
from gradten.nn._module import Module
from gradten.nn._skip_init import skip_init as skipping_init

_Layer = TypeVar("_Layer", bound=Module)


@public
def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The elements of all the tensors in one vector, whose gradient reaches them.

    >>> gt.nn.utils.parameters_to_vector(gt.nn.Linear(2, 3).parameters()).shape
    (9,)
    """
    with during("parameters_to_vector"):
        tensors = tensors_in(parameters, "parameters")
    return gt.cat([x.unnamed().reshape(x.numel()) for x in tensors], 0)


@public
def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Write the elements of `vec` to the tensors, in the order of `parameters_to_vector`.

    >>> layer = gt.nn.Linear(1, 1)
    >>> gt.nn.utils.vector_to_parameters(gt.tensor([2.0, 3.0]), layer.parameters())
    >>> layer(gt.ones(1)).item()
    5.0
    """
    with during("vector_to_parameters"):
        require_tensor(vec, "vec")
        tensors = tensors_in(parameters, "parameters")
        sizes = [x.numel() for x in tensors]
        require_vector_of(vec._meta.spec, sum(sizes))
    parts = vec.detach().unnamed().split(sizes, 0)
    values = [y.reshape(x.shape).to(x.dtype, x.device) for x, y in zip(tensors, parts, strict=True)]
    with uninterrupted():
        for x, new in zip(tensors, values, strict=True):
            x.assign(new)


@public
def skip_init(module_cls: Callable[..., _Layer], *args: Any, **kwargs: Any) -> _Layer:
    """`module_cls(*args, **kwargs)` under `nn.skip_init()`: its parameters are NaN until set.

    >>> gt.nn.utils.skip_init(gt.nn.Linear, 1, 2).bias.tolist()
    [nan, nan]
    """
    with skipping_init():
        return module_cls(*args, **kwargs)
