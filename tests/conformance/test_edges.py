"""What the table's rows do not reach: signs of zero, 16-bit kinks, odd gradients, large sizes."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch.nn import functional

import gradten as gt
from tests.ops.running import TOLERANCES, compiled

GRID = [-np.inf, -3.0, -1.0, -0.0, 0.0, 1.0, 3.0, np.inf, np.nan]
ACTIVATIONS = {
    "threshold": (1.0, 7.0),
    **dict.fromkeys(("relu", "gelu", "hardtanh", "hardswish", "selu", "sigmoid", "tanh"), ()),
    **dict.fromkeys(("elu", "celu", "leaky_relu"), (0.5,)),
}
LARGE = {**ACTIVATIONS, "softmax": (1,), "log_softmax": (0,)}

each_path = pytest.mark.parametrize("path", [nullcontext, compiled])


def both(name, options, values, seed, dtype):
    """Our value and gradient, then PyTorch's, in float64."""
    x, g = (gt.tensor(array, dtype=getattr(gt, dtype)) for array in (values, seed))
    ours = gt.vjp(lambda x: getattr(gt, name)(x, *options), x, g)
    x, g = (torch.tensor(array).to(getattr(torch, dtype)) for array in (values, seed))
    y = getattr(functional, name)(x.requires_grad_(), *options)
    theirs = y.detach(), *torch.autograd.grad(y, x, g)
    return [a.to(gt.float64).numpy() for a in ours], [b.double().numpy() for b in theirs]


@each_path
@pytest.mark.parametrize("dtype", [name for name in TOLERANCES if "float" in name])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_kinks_infinities_and_nan(name, dtype, path):
    with path():
        for value in GRID:
            # One element at a time, since PyTorch's vector loop has other gradients at NaN.
            ours, theirs = both(name, ACTIVATIONS[name], np.array([value]), np.ones(1), dtype)
            np.testing.assert_allclose(ours, theirs, TOLERANCES[dtype], TOLERANCES[dtype] / 10)
            if theirs[0] == 0:
                assert np.signbit(ours[0]) == np.signbit(theirs[0]), value


@each_path
@pytest.mark.parametrize("name", ["threshold", "relu", "hardtanh", "hardswish"])
def test_a_flat_region_stops_a_gradient_that_is_not_finite(name, path):
    with path():
        ours, theirs = both(name, ACTIVATIONS[name], np.full(2, -4.0), GRID[-2:], "float32")
    assert ours[1].tolist() == theirs[1].tolist() == [0, 0]


@each_path
@pytest.mark.parametrize("name", ["elu", "selu", "celu", "tanh"])
def test_tiny_inputs_keep_their_precision(name, path):
    with path():
        ours, theirs = both(name, ACTIVATIONS[name], -np.logspace(-30, 0), np.ones(50), "float32")
    np.testing.assert_allclose(ours[0], theirs[0], 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", LARGE)
def test_a_size_that_is_compiled_and_split_over_threads(name, dtype):
    values, seed = 3 * np.random.default_rng(0).standard_normal((2, 301, 333))
    ours, theirs = both(name, LARGE[name], values, seed, dtype)
    np.testing.assert_allclose(ours, theirs, TOLERANCES[dtype], 3 * TOLERANCES[dtype])


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("peak", [5, 20, 80, 87.5, 88, 88.6, 95, 103, 1e4, 1e20, 3e38])
def test_a_small_softmax_at_every_scale(name, peak):
    for row in (
        [peak, 0, 0],
        [-peak, 0, 0],
        [peak, -peak / 16, 1],
        [peak] * 3,
        [-peak, -peak, 1 - peak],
    ):
        ours, theirs = both(name, (1,), np.array([row], float), np.ones((1, 3)), "float32")
        np.testing.assert_allclose(ours[0], theirs[0], 1e-5, 1e-38 if name == "softmax" else 2e-7)
        assert ours[0].max() <= (name == "softmax")
