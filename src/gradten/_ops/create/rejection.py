"""Poisson, binomial and gamma samples, which NumPy draws by rejection on the host."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gradten._backend.cpu.quiet import silence
from gradten._backend.protocol import Array
from gradten._core.batching import elementwise
from gradten._core.dispatch import RESULT, Derivative, Plan, apply, operation
from gradten._core.storage import Meta
from gradten._core.type_aliases import Constant, Tensor
from gradten._ops.create.generators import Generator, stream
from gradten._ops.pointwise.gamma import quantile_slope
from gradten._ops.recipes import pure
from gradten._rules.create import rejection as rules

__all__ = ["binomial", "poisson"]

_Floats = NDArray[np.float64]
# NumPy counts in int64. Beyond this, the normal approximation is exact to a float64's last digit.
_MAX_COUNT = 1e18


def _on_host(result: Meta, draw: Callable[..., _Floats]) -> Callable[..., Array]:
    """The kernel that calls `draw(rng, *parameters)` on float64 arrays of the result's shape."""
    backend, (shape, dtype) = result.backend, result.array_type

    def kernel(*operands: Any) -> Array:
        *arrays, rng = operands
        wide = [backend.to_host(x).astype(np.float64) for x in arrays]
        whole = [x if x.shape == shape else np.broadcast_to(x, shape) for x in wide]
        drawn = np.asarray(silence().run(draw, rng, *whole), np.float64)
        return backend.astype(backend.from_host(drawn), dtype)

    return kernel


def _draw_poisson(rng: np.random.Generator, rate: _Floats) -> _Floats:
    if rate.size and rate.item(rate.argmin()) >= 0 and rate.item(rate.argmax()) <= _MAX_COUNT:
        return np.asarray(rng.poisson(rate), np.float64)
    fits = (rate >= 0) & (rate <= _MAX_COUNT)
    counts = rng.poisson(np.where(fits, rate, 0))
    if fits.all():
        return np.asarray(counts, np.float64)
    # The root of a negative rate gives the NaN.
    return np.where(fits, counts, rate + np.sqrt(rate) * rng.standard_normal(rate.shape))


@operation(rules.poisson)
def _POISSON(result: Meta, rate: Meta) -> Plan:
    return Plan(_on_host(result, _draw_poisson), batch=elementwise)


@pure
def poisson(input: Tensor, generator: Generator | None = None) -> Constant:
    """Poisson samples of the rates `input`, in their dtype; NaN where a rate is negative.

    They are drawn on the CPU.

    >>> gt.poisson(gt.zeros(2)).tolist()
    [0.0, 0.0]
    """
    return apply(_POISSON, (input, stream(generator, "poisson")))


def _draw_binomial(rng: np.random.Generator, count: _Floats, prob: _Floats) -> _Floats:
    fits = (count >= 0) & (count <= _MAX_COUNT) & (count % 1 == 0) & (prob >= 0) & (prob <= 1)
    drawn = rng.binomial(np.where(fits, count, 0).astype(np.int64), np.where(fits, prob, 0))
    return np.where(fits, drawn, np.nan)


@operation(rules.binomial)
def _BINOMIAL(result: Meta, count: Meta, prob: Meta) -> Plan:
    return Plan(_on_host(result, _draw_binomial), batch=elementwise)


@pure
def binomial(count: Tensor, prob: Tensor, generator: Generator | None = None) -> Constant:
    """The successes in `count` trials of the probability `prob`; NaN where either is out of range.

    They are drawn on the CPU, and have the dtype of the operands.

    >>> gt.binomial(gt.tensor(5.0), gt.tensor([0.0, 1.0])).tolist()
    [0.0, 5.0]
    """
    return apply(_BINOMIAL, (count, prob, stream(generator, "binomial")))


def _draw_log_gamma(rng: np.random.Generator, a: _Floats) -> _Floats:
    """A sample for `a` is one for `a + 1` times `u ** (1 / a)`, which may underflow."""
    a = np.where(a > 0, a, np.nan)
    return np.asarray(np.log(rng.standard_gamma(a + 1)) + np.log1p(-rng.random(a.shape)) / a)


@operation(rules.log_gamma_samples)
def _LOG_GAMMA(result: Meta, a: Meta) -> Plan:
    derivative = Derivative(lambda g, a, log_x: g * quantile_slope(a, log_x), (0, RESULT))
    return Plan(_on_host(result, _draw_log_gamma), derivative, batch=elementwise)


def log_gamma_samples(concentration: Tensor) -> Tensor:
    """The logarithms of gamma samples of rate 1, for a float64 `concentration`.

    The gradient is that of the sample at a fixed quantile (Figurnov, Mohamed and Mnih, 2018).
    """
    return apply(_LOG_GAMMA, (concentration, stream(None, "gamma")))
