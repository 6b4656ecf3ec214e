"""Weight and spectral normalization: their arithmetic, and the forms with PyTorch's older keys."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeVar

import gradten as gt
from gradten._core.boundary import during, public
from gradten._rules.layers import normalized_weights as rules
from gradten._tensor import Tensor
from gradten.errors import ArgumentError
from gradten.nn._module import Module
from gradten.nn.utils._computed import (
    ComputedAttribute,
    computed_attributes,
    in_role_of,
    require_uncompiled,
    set_computed,
    state_named,
)

_Layer = TypeVar("_Layer", bound=Module)


def lengths(v: Tensor, axis: int | None) -> Tensor:
    """The Euclidean norm over all dims but `axis`, which stay with a size of 1."""
    if axis is None:
        return v.norm()
    others = [each for each in range(v.ndim) if each != axis]
    return v.norm(dim=others, keepdim=True) if others else v.abs()


def with_lengths(g: Tensor, v: Tensor, axis: int | None) -> Tensor:
    return v * (g / lengths(v, axis))


def as_matrix(weight: Tensor, axis: int) -> Tensor:
    return weight.unnamed().movedim(axis, 0).reshape(weight.size(axis), -1)


def random_directions(weight: Tensor, axis: int, eps: float) -> list[Tensor]:
    """The first guesses of the left and the right singular vector."""
    draws = [
        gt.randn(size, dtype=weight.dtype, device=weight.device)
        for size in as_matrix(weight, axis).shape
    ]
    return [gt.buffer(gt.normalize(x, dim=0, eps=eps)) for x in draws]


def iterate(matrix: Tensor, u: Tensor, v: Tensor, steps: int, eps: float) -> None:
    """Move `u` and `v`, in that order, towards the matrix's first singular vectors."""
    matrix = matrix.detach()
    for _ in range(steps):
        u.copy_(gt.normalize(matrix @ v, dim=0, eps=eps))
        v.copy_(gt.normalize(u @ matrix, dim=0, eps=eps))


def over_largest_singular_value(weight: Tensor, axis: int, u: Tensor, v: Tensor) -> Tensor:
    return weight / gt.dot(u, as_matrix(weight, axis) @ v)


def spectral_axis(module: Module, weight: Tensor, steps: int, dim: int | str | None) -> int:
    """The axis of the outputs, which is the second in the weight of a transposed convolution."""
    with during("spectral_norm"):
        return rules.spectral_axis(module._library_class.__name__, weight._meta.spec, steps, dim)


@dataclass(frozen=True)
class _ByLengths(ComputedAttribute):
    axis: int | None

    def sources(self) -> tuple[str, ...]:
        return f"{self.name}_g", f"{self.name}_v"

    def compute(self, module: Any) -> Tensor:
        g, v = (getattr(module, name) for name in self.sources())
        return with_lengths(g, v, self.axis)


@dataclass(frozen=True)
class _BySpectrum(ComputedAttribute):
    axis: int
    steps: int
    eps: float

    def sources(self) -> tuple[str, ...]:
        return f"{self.name}_orig", f"{self.name}_u", f"{self.name}_v"

    def compute(self, module: Any) -> Tensor:
        weight, u, v = (getattr(module, name) for name in self.sources())
        return over_largest_singular_value(weight, self.axis, u, v)

    def __call__(self, module: Any, args: object) -> None:
        """As a hook before `forward`, improve the singular vectors once for each call."""
        if module.training:
            weight, u, v = (getattr(module, name) for name in self.sources())
            iterate(as_matrix(weight, self.axis).mT, v, u, self.steps, self.eps)


@public
def weight_norm(module: _Layer, name: str = "weight", dim: int | str | None = 0) -> _Layer:
    """Train a weight as its lengths `weight_g` and its directions `weight_v`. Returns `module`.

    There is one length for each index of `dim`. With `None`, or with -1 as in PyTorch, there is one
    for the whole weight.

    >>> list(gt.nn.utils.weight_norm(gt.nn.Linear(2, 3)).state_dict())
    ['bias', 'weight_g', 'weight_v']
    """
    weight = state_named(module, name, "weight_norm")
    with during("weight_norm"):
        attribute = _ByLengths(name, rules.length_axis(weight._meta.spec, dim))
    parts = lengths(weight.detach(), attribute.axis), weight
    _replace(module, attribute, [in_role_of(weight, x) for x in parts])
    return module


@public
def spectral_norm(
    module: _Layer,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | str | None = None,
) -> _Layer:
    """Divide a weight by its largest singular value. Returns `module`.

    The parameter becomes `weight_orig`. Each call in training improves the estimate, which the
    buffers `weight_u` and `weight_v` hold. `dim` is the dim of the weight's outputs.

    >>> list(gt.nn.utils.spectral_norm(gt.nn.Linear(2, 3)).state_dict())
    ['bias', 'weight_orig', 'weight_u', 'weight_v']
    """
    weight = state_named(module, name, "spectral_norm")
    axis = spectral_axis(module, weight, n_power_iterations, dim)
    attribute = _BySpectrum(name, axis, n_power_iterations, eps)
    _replace(module, attribute, [weight, *random_directions(weight, axis, eps)])
    module.register_forward_pre_hook(attribute)
    return module


def _replace(module: Module, attribute: ComputedAttribute, tensors: list[Tensor]) -> None:
    set_computed(module, attribute.name, attribute)
    vars(module).update(zip(attribute.sources(), tensors, strict=True))


def _remove(module: Module, name: str, kind: type[ComputedAttribute], operation: str) -> None:
    require_uncompiled(module, operation)
    attribute = computed_attributes(module).get(name)
    if not isinstance(attribute, kind):
        reason = f"{type(module).__name__} has no {operation.removeprefix('remove_')} on {name!r}"
        raise ArgumentError(reason).during(operation)
    weight = in_role_of(attribute.original(module), attribute.compute(module))
    set_computed(module, name, None)
    for source in attribute.sources():
        delattr(module, source)
    for key, hook in list(module._forward_pre_hooks.items()):
        if isinstance(hook, ComputedAttribute) and hook.name == name:
            del module._forward_pre_hooks[key]
    setattr(module, name, weight)


@public
def remove_weight_norm(module: _Layer, name: str = "weight") -> _Layer:
    """Undo `weight_norm`, and keep the weight's present values. Returns `module`.

    >>> layer = gt.nn.utils.weight_norm(gt.nn.Linear(2, 3))
    >>> list(gt.nn.utils.remove_weight_norm(layer).state_dict())
    ['bias', 'weight']
    """
    _remove(module, name, _ByLengths, "remove_weight_norm")
    return module


@public
def remove_spectral_norm(module: _Layer, name: str = "weight") -> _Layer:
    """Undo `spectral_norm`, and keep the weight's normalized values. Returns `module`.

    >>> layer = gt.nn.utils.spectral_norm(gt.nn.Linear(2, 3))
    >>> list(gt.nn.utils.remove_spectral_norm(layer).state_dict())
    ['bias', 'weight']
    """
    _remove(module, name, _BySpectrum, "remove_spectral_norm")
    return module
