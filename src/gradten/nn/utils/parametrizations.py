"""Normalized and orthogonal weights as parametrizations, with PyTorch's state-dict keys."""

from __future__ import annotations

from functools import partial
from typing import TypeVar

import gradten as gt
from gradten._core.boundary import during, public
from gradten._rules.common.values import as_choice
from gradten._rules.layers import normalized_weights as rules
from gradten._tensor import Tensor
from gradten.errors import ArgumentError
from gradten.nn._module import Module
from gradten.nn.utils import _norms
from gradten.nn.utils._computed import state_named
from gradten.nn.utils._orthogonal import Orthogonal
from gradten.nn.utils.parametrize import is_parametrized, register_parametrization

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]

_Layer = TypeVar("_Layer", bound=Module)

_FIRST_ITERATIONS = 15


class _WeightNorm(Module):
    _read_by_library = ("dim",)

    def __init__(self, dim: int | None) -> None:
        self.dim = dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return _norms.with_lengths(weight_g, weight_v, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return _norms.lengths(weight, self.dim), weight


class _SpectralNorm(Module):
    _read_by_library = ("dim", "n_power_iterations", "eps", "_u", "_v")

    def __init__(self, weight: Tensor, n_power_iterations: int, dim: int, eps: float) -> None:
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim, eps
        if weight.ndim > 1:
            self._u, self._v = _norms.random_directions(weight, dim, eps)
            _norms.iterate(_norms.as_matrix(weight, dim), self._u, self._v, _FIRST_ITERATIONS, eps)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return gt.normalize(weight, dim=0, eps=self.eps)
        if self.training:
            matrix = _norms.as_matrix(weight, self.dim)
            _norms.iterate(matrix, self._u, self._v, self.n_power_iterations, self.eps)
        return _norms.over_largest_singular_value(weight, self.dim, self._u, self._v)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def _weight_of(module: Module, name: str, operation: str) -> Tensor:
    is_computed = is_parametrized(module, name)
    return getattr(module, name) if is_computed else state_named(module, name, operation)


def _rename_older_keys(
    name: str, module: Module, state_dict: dict[str, Tensor], prefix: str, *_: object
) -> None:
    older = [f"{prefix}{name}_{part}" for part in "gv"]
    if is_parametrized(module, name) and all(key in state_dict for key in older):
        for place, key in enumerate(older):
            state_dict[f"{prefix}parametrizations.{name}.original{place}"] = state_dict.pop(key)


@public
def weight_norm(module: _Layer, name: str = "weight", dim: int | str | None = 0) -> _Layer:
    """As `nn.utils.weight_norm`. The lengths are `original0`, and the directions `original1`.

    The module also loads a state dict that has `weight_g` and `weight_v`.

    >>> list(gt.nn.utils.parametrizations.weight_norm(gt.nn.Linear(2, 3, False)).state_dict())
    ['parametrizations.weight.original0', 'parametrizations.weight.original1']
    """
    weight = state_named(module, name, "weight_norm")
    with during("weight_norm"):
        axis = rules.length_axis(weight._meta.spec, dim)
    register_parametrization(module, name, _WeightNorm(axis), unsafe=True)
    module.register_load_state_dict_pre_hook(partial(_rename_older_keys, name))
    return module


@public
def spectral_norm(
    module: _Layer,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | str | None = None,
) -> _Layer:
    """As `nn.utils.spectral_norm`, but each read of the weight in training improves the estimate.

    >>> layer = gt.nn.utils.parametrizations.spectral_norm(gt.nn.Linear(1, 1))
    >>> round(abs(layer.weight.item()), 4)
    1.0
    """
    weight = _weight_of(module, name, "spectral_norm")
    axis = _norms.spectral_axis(module, weight, n_power_iterations, dim)
    step = _SpectralNorm(weight, n_power_iterations, axis, eps)
    return register_parametrization(module, name, step)


@public
def orthogonal(module: _Layer, name: str = "weight", orthogonal_map: str | None = None) -> _Layer:
    """Keep the columns of a real weight orthonormal, or its rows if it has fewer of those.

    `orthogonal_map` is "matrix_exp", "cayley" or "householder". By default it is the first for a
    square weight, and the last for any other.

    >>> weight = gt.nn.utils.parametrizations.orthogonal(gt.nn.Linear(3, 2)).weight
    >>> gt.allclose(weight @ weight.mT, gt.eye(2), atol=1e-5)
    True
    """
    weight = state_named(module, name, "orthogonal")
    with during("orthogonal"):
        if weight.ndim < 2 or not weight.dtype.is_floating_point:
            raise ArgumentError(f"{name} must hold real matrices, got {weight._describe()}")
        usual = "matrix_exp" if weight.size(-2) == weight.size(-1) else "householder"
        method = orthogonal_map or usual
        as_choice("orthogonal_map", method, ("matrix_exp", "cayley", "householder"))
    return register_parametrization(module, name, Orthogonal(method))
