"""Arithmetic that keeps values and gradients right where a probability is 0."""

from __future__ import annotations

import math

import gradten as gt
from gradten import Tensor
from gradten.distributions._primitives import log_gamma_samples

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
EULER = 0.5772156649015329


def log_of(probs: Tensor) -> Tensor:
    """The logarithm. At 0 it is minus infinity, with a gradient of 0."""
    is_zero = probs == 0
    return gt.where(is_zero, -math.inf, gt.where(is_zero, 1.0, probs).log())


def log_complement(probs: Tensor) -> Tensor:
    """`log_of(1 - probs)`, accurate for small probabilities."""
    is_one = probs == 1
    return gt.where(is_one, -math.inf, gt.where(is_one, 0.0, -probs).log1p())


def floored(logs: Tensor) -> Tensor:
    """Logarithms in which that of the smallest positive float stands for minus infinity."""
    info = gt.finfo(logs.dtype)
    return gt.where(logs == -math.inf, math.log(info.tiny) + math.log(info.eps), logs)


def weighted(weight: Tensor, logs: Tensor) -> Tensor:
    """`weight * logs`, where a weight of 0 cancels an infinity."""
    return weight * gt.where((weight == 0) & logs.isinf(), 0.0, logs)


def relative_entropy(p: Tensor, q: Tensor) -> Tensor:
    """The terms of a divergence, from the log-probabilities of the outcomes."""
    never, is_infinite = p == -math.inf, q == -math.inf
    terms = p.exp() * (gt.where(never, 0.0, p) - gt.where(is_infinite, 0.0, q))
    return gt.where(is_infinite & ~never, math.inf, terms)


def wide(x: Tensor) -> Tensor:
    """`x` in float64. Without the view, a converted parameter would be a parameter itself."""
    return x[...].double()


def log_beta(a: Tensor, b: Tensor) -> Tensor:
    return a.lgamma() + b.lgamma() - (a + b).lgamma()


def open_uniform(like: Tensor) -> Tensor:
    """Uniform float64 samples that are neither 0 nor 1, and so reach far into any tail."""
    return gt.rand_like(like, dtype=gt.float64).clamp_min(2.0**-54)


def log_gamma(concentration: Tensor) -> Tensor:
    """The logarithms of gamma samples of rate 1, in float64, with their gradient."""
    return log_gamma_samples(wide(concentration))


def as_positive(samples: Tensor, like: Tensor) -> Tensor:
    """Samples in the dtype of `like`. None is 0, where a density may be infinite."""
    return samples.to(like.dtype).clamp_min(gt.finfo(like.dtype).tiny)


def as_fractions(samples: Tensor, like: Tensor) -> Tensor:
    """Samples in the dtype of `like`, strictly between 0 and 1."""
    info = gt.finfo(like.dtype)
    return samples.to(like.dtype).clamp(info.tiny, 1 - info.eps / 2)
