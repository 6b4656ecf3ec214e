"""Helpers for writing a distribution or a transform of your own."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, TypeVar

import gradten as gt
from gradten import Tensor
from gradten.distributions._numerics import floored, log_complement, log_of
from gradten.distributions._primitives import parameters, public

__all__ = ["broadcast_all", "clamp_probs", "lazy_property", "logits_to_probs", "probs_to_logits"]

_T = TypeVar("_T")


@public
def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Float tensors and numbers as tensors of one shape. A number takes the tensors' dtype.

    >>> gt.distributions.utils.broadcast_all(gt.zeros(batch=2), 1)[1].names
    ('batch',)
    """
    return parameters("broadcast_all", 0, {f"values[{i}]": x for i, x in enumerate(values)})


def lazy_property(function: Callable[[Any], _T]) -> cached_property[_T]:
    """A property that is computed on first use, with its gradient even under `no_grad`."""

    @wraps(function)
    def compute(self: Any) -> _T:
        with gt.enable_grad():
            return function(self)

    return cached_property(compute)


@public
def clamp_probs(probs: Tensor) -> Tensor:
    """Probabilities that keep the dtype's `eps` away from 0 and from 1."""
    eps = gt.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


@public
def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """The softmax along the last dim, or with `is_binary` the sigmoid."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


@public
def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """The logarithms, or with `is_binary` the log-odds. They are finite even at 0 and at 1."""
    logs = floored(log_of(probs))
    return logs - floored(log_complement(probs)) if is_binary else logs


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    """The sum over the last `dim` dims. Code that was written for PyTorch imports this name."""
    for _ in range(dim):
        value = value.sum(-1)
    return value


def _standard_normal(shape: tuple[int, ...], dtype: gt.DType, device: Any) -> Tensor:
    """Code that was written for PyTorch imports this name."""
    return gt.randn(shape, dtype=dtype, device=device)
