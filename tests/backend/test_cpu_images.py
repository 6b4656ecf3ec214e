"""The compiled norms, resizing, pooling and padding against the composed ones in float64."""

import math

import numpy as np
import pytest

import gradten as gt
from gradten._backend.cpu import cpu_backend
from gradten._core.dispatch import clear_plans
from gradten.nn import functional as F
from tests.backend.support import assert_close, normal

IMAGES = 3, 6, 29, 37


def with_running(norm, x, w):
    mean, variance = gt.zeros(6, dtype=x.dtype), gt.ones(6, dtype=x.dtype)
    return norm(x, mean, variance, w, None, True) + (mean + variance)[:, None, None]


def with_indices(pooled):
    return pooled[0] + (pooled[1] % 7).to(pooled[0].dtype)


CALLS = {
    "group_norm": lambda x, w: F.group_norm(x, 2, w, w * 2),
    "group_norm, plain": lambda x, w: F.group_norm(x.mT, 3),
    "batch_norm": lambda x, w: with_running(F.batch_norm, x, w),
    "instance_norm": lambda x, w: with_running(F.instance_norm, x, w),
    "nearest": lambda x, w: F.interpolate(x, (40, 17)),
    "bilinear": lambda x, w: F.interpolate(x.mT, scale_factor=2, mode="bilinear"),
    "bicubic": lambda x, w: F.interpolate(x, (11, 50), mode="bicubic", antialias=True),
    "one long row": lambda x, w: F.interpolate(x.reshape(1, 1, -1), 5000, mode="linear"),
    "long rows": lambda x, w: F.avg_pool1d(x.reshape(1, 6, -1), 5, 3, 2, True, False),
    "avg_pool3d": lambda x, w: F.avg_pool3d(x, (2, 1, 3), (3, 1, 2), (1, 0, 1)),
    "adaptive_avg": lambda x, w: F.adaptive_avg_pool2d(x, (7, 40)),
    "adaptive_max": lambda x, w: with_indices(
        F.adaptive_max_pool3d(x - x.frac().detach(), (4, 5, 6), True)
    ),
    "max_pool": lambda x, w: with_indices(F.max_pool2d(x, 3, 2, 1, 2, True, True)),
    "reflect": lambda x, w: F.pad(x, (3, 0, 2, 5), "reflect"),
    "replicate": lambda x, w: F.pad(x, (3, 1, -2, 5), "replicate"),
    "circular": lambda x, w: F.pad(x.reshape(1, 6, -1), (3, 4), "circular"),
    "fold": lambda x, w: F.fold(x.reshape(3, 6, -1), (29, 73), (3, 2), 1, 1, (1, 2)),
    "fold, dense": lambda x, w: F.fold(x.reshape(3, 6, -1), (31, 37), (3, 2), (1, 2), (0, 1)),
    "grid_sample": lambda x, w: F.grid_sample(
        x[:, :, :4].reshape(1, 37, 8, 9), x.flatten()[:1800].reshape(1, 30, 30, 2) / 2
    ),
    "bias": lambda x, w: F.conv2d(x, w.outer(w)[..., None, None], w, 2),
    "bias, transposed": lambda x, w: F.conv_transpose2d(x, w.outer(w)[..., None, None], w, 2),
}


def value_and_gradients(call, dtype):
    x, w = (gt.tensor(normal(s), dtype=dtype, requires_grad=True) for s in (IMAGES, (6,)))
    y = call(x, w)
    y.backward(gt.tensor(normal(y.shape, seed=1), dtype=dtype))
    return [each.detach().numpy() for each in (y, x.grad, w.grad) if each is not None]


@pytest.fixture
def composed(monkeypatch):
    """Call a function while no array counts as large."""

    def call(function, *arguments):
        clear_plans()
        with monkeypatch.context() as patch:
            patch.setattr(cpu_backend, "COMPILE_FROM", math.inf)
            try:
                return function(*arguments)
            finally:
                clear_plans()

    return call


@pytest.mark.parametrize("name", CALLS)
def test_values_and_gradients(name, composed):
    expected = composed(value_and_gradients, CALLS[name], gt.float64)
    for actual, right in zip(value_and_gradients(CALLS[name], gt.float32), expected, strict=True):
        assert_close(actual, right, "float32", scale=np.abs(right).max())


@pytest.mark.parametrize(("shift", "scale"), [(1e6, 1), (0, 1e30), (0, 1e-30)])
def test_norms_of_extreme_data(shift, scale):
    x = normal(IMAGES) * np.float32(scale) + np.float32(shift)
    rows = x.astype("f8").reshape(6, -1)
    expected = (rows - rows.mean(1, keepdims=True)) / rows.std(1, keepdims=True)
    assert_close(F.group_norm(gt.tensor(x), 2, eps=0).numpy(), expected.reshape(IMAGES), "float32")


@pytest.mark.parametrize("name", ["group_norm", "bilinear", "adaptive_max", "bias"])
def test_under_vmap(name):
    def loss(x, w):
        return (CALLS[name](x, w) ** 2).sum()

    xs, w = gt.tensor(normal((2, *IMAGES))), gt.tensor(normal((6,)))
    mapped = gt.func.vmap(gt.func.grad(loss), (0, None))(xs, w).numpy()
    expected = gt.func.grad(loss)(xs[1], w).numpy()
    assert_close(mapped[1], expected, "float32", 32, scale=np.abs(expected).max())


def test_long_windows_over_more_than_the_cache_holds():
    x = normal((220, 60, 170))
    means = F.adaptive_avg_pool1d(gt.tensor(x).mT, 3).numpy()
    assert_close(means, x.reshape(220, 3, 20, 170).mean(2, np.float64).mT, "float32", scale=1)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: F.conv2d(x[:12100].reshape(1, 100, 11, 11), x[:10100].reshape(101, 100, 1, 1)),
        lambda x: F.interpolate(x.reshape(1, 150, 91), 89, mode="linear", align_corners=True),
        lambda x: F.group_norm(x.reshape(1, 2, -1), 1),
    ],
)
def test_the_bits_for_small_tensors_do_not_depend_on_the_threads(call):
    x, before, results = gt.tensor(normal((13650,), "float64")), gt.get_num_threads(), []
    try:
        for threads in 1, 3:
            gt.set_num_threads(threads)
            results.append(call(x).numpy())
    finally:
        gt.set_num_threads(before)
    np.testing.assert_array_equal(*results)
