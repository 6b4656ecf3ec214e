"""Data far from the origin, constant data, and data whose squares leave the range of float32.

The expected values come from NumPy in extended precision, on the very numbers that were stored.
"""

import numpy as np
import pytest

import gradten as gt
from tests.ops.running import host

EPS = 1e-5


def leaf(values, device="cpu", dtype=gt.float32):
    """The tensor, and the values that it holds."""
    x = gt.parameter(gt.tensor(values, dtype=dtype, device=device))
    return x, host(x).astype(np.float64).astype(np.longdouble)


def assert_close(actual, expected, tolerance=2e-5):
    """The error is small beside the largest expected value."""
    actual, expected = host(actual).astype(np.float64), np.asarray(expected, np.float64)
    np.testing.assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max())


def deviations(x, axes):
    x = x - x.mean(axes, keepdims=True)
    return x - x.mean(axes, keepdims=True)


def standardized(x, g, axes, centred=True):
    """The normalized values, and the gradient at `x`."""
    x = deviations(x, axes) if centred else x
    std = np.sqrt((x * x).mean(axes, keepdims=True) + EPS)
    y = x / std
    along = y * (g * y).mean(axes, keepdims=True)
    return y, (g - centred * g.mean(axes, keepdims=True) - along) / std


NORMALIZATIONS = {
    "layer": (lambda x: gt.layer_norm(x, x.shape[-1]), (2,)),
    "group": (lambda x: gt.group_norm(x, 1), (1, 2)),
    "instance": (gt.instance_norm, (2,)),
    "batch": (lambda x: gt.batch_norm(x, None, None, training=True), (0, 2)),
}


@pytest.mark.parametrize("name", NORMALIZATIONS)
def test_normalizations_far_from_the_origin(name, device):
    function, axes = NORMALIZATIONS[name]
    rng = np.random.default_rng(0)
    noise, g = rng.normal(size=(2, 3, 4, 72))
    nearly_constant = np.where(noise > 2, 1 / 16, 0)
    samples = [1e3 + noise, noise - 1e6, 1e6 + nearly_constant, 1e5 + np.sort(noise)]
    for values in samples + [1e25 * noise, 1e30 + 1e25 * noise] * (device == "cpu"):
        x, stored = leaf(values, device)
        y, gradient = standardized(stored, g, axes)
        seed = gt.tensor(g, dtype=gt.float32, device=device)
        assert_close(function(x), y)
        assert_close(gt.grad(function(x), x, seed), gradient)
        if device == "cpu":
            assert_close(gt.grad(function(x), x, seed, create_graph=True), gradient)


@pytest.mark.parametrize("shape", [(2, 3, 7), (3, 5, 1100), (1, 2, 300_001), (9000, 2, 3)])
@pytest.mark.parametrize("dtype", [gt.float32, gt.float64, gt.bfloat16])
def test_constant_data_gives_exactly_zero(shape, dtype):
    for value in (0.1, 1234.567, -987654.3, 3e30):
        x = gt.full(shape, value, dtype=dtype)
        spreads = [f(x, dim) for f in (gt.var, gt.std) for dim in (None, 1, 2, (0, 2))]
        for y in spreads + [function(x) for function, _ in NORMALIZATIONS.values()]:
            assert not y.any().item(), value


def test_constant_data_gives_exactly_zero_on_every_kernel(device):
    x = gt.full((3, 2, 200), 1234.567, device=device)
    for y in [x.std(2), x.var(), *(function(x) for function, _ in NORMALIZATIONS.values())]:
        assert not host(y).any()


@pytest.mark.parametrize("axes", [(0,), (1,), (2,), (0, 2), (0, 1, 2)])
def test_variances_far_from_the_origin(axes, device):
    noise = np.random.default_rng(1).normal(size=(18, 5, 40))
    for values in [1e6 + noise] + [1e-25 * noise, 1e25 * noise] * (device == "cpu"):
        x, stored = leaf(values, device)
        gaps = deviations(stored, axes)
        freedom = stored.size // stored.sum(axes).size - 1
        std = np.sqrt((gaps**2).sum(axes, keepdims=True) / freedom)
        assert_close(x.std(axes, keepdim=True), std)
        assert_close(gt.grad(x.std(axes).sum(), x), gaps / std / freedom)
        if 1e-10 < std.max() < 1e10:
            assert_close(x.var(axes, keepdim=True), std**2)
            assert_close(gt.grad(x.var(axes).sum(), x), 2 * gaps / freedom)


def test_running_statistics_and_parameters_far_from_the_origin():
    noise, g = np.random.default_rng(2).normal(size=(2, 50, 3, 120))
    x, stored = leaf(1e6 + noise)
    mean, variance, weight = gt.zeros(3), gt.ones(3), gt.parameter(gt.ones(3))
    y = gt.batch_norm(x, mean, variance, weight, training=True, momentum=1.0)
    assert_close(mean, stored.mean((0, 2)), 1e-7)
    assert_close(variance, stored.var((0, 2), ddof=1))
    expected = (g * standardized(stored, g, (0, 2))[0]).sum((0, 2))
    assert_close(gt.grad(y, weight, gt.tensor(g, dtype=gt.float32)), expected)


@pytest.mark.parametrize("rows", [2, 300])
def test_rms_norm_of_huge_values(rows):
    noise, g = np.random.default_rng(3).normal(size=(2, rows, 70))
    x, stored = leaf(1e28 * noise)
    y, gradient = standardized(stored, g, 1, centred=False)
    assert_close(gt.rms_norm(x, 70), y)
    assert_close(gt.grad(gt.rms_norm(x, 70), x, gt.tensor(g, dtype=gt.float32)), gradient)


@pytest.mark.parametrize("p", [2, 3, -1.5])
def test_norms_of_rows_of_very_different_sizes(p, device):
    sizes = np.array([[1e-30], [1], [1e30]])
    x, stored = leaf(np.random.default_rng(4).uniform(1, 2, (3, 9)) * sizes, device)
    lengths = (stored**p).sum(1, keepdims=True) ** (1 / p)
    np.testing.assert_allclose(host(x.norm(p, 1, True)), lengths.astype(float), 1e-5)
    assert_close(gt.grad(x.norm(p, 1).sum(), x), (stored / lengths) ** (p - 1))


def test_logsumexp_far_from_the_origin(device):
    x, stored = leaf(1e6 + np.random.default_rng(5).normal(size=(2, 9)), device)
    weights = np.exp(stored - stored.max())
    assert_close(gt.grad(x.logsumexp(1).sum(), x), weights / weights.sum(1, keepdims=True))
    running = weights * (1 / weights.cumsum(1))[:, ::-1].cumsum(1)[:, ::-1]
    assert_close(gt.grad(x.logcumsumexp(1).sum(), x), running)


def distances(a, b, g, p):
    """The distances, and the gradients before they are summed over a stretched batch."""
    gaps = a[..., None, :] - b[..., None, :, :]
    y = (np.abs(gaps) ** p).sum(-1) ** (1 / p)
    slopes = np.sign(gaps) * (np.abs(gaps) / np.where(y, y, 1)[..., None]) ** (p - 1) * g[..., None]
    return y, slopes.sum(-2), -slopes.sum(-3)


@pytest.mark.parametrize(("dtype", "tolerance"), [(gt.float32, 1e-5), (gt.float64, 1e-12)])
@pytest.mark.parametrize(("rows", "p"), [(5, 2), (40, 2), (260, 2), (260, 1), (130, 3)])
def test_each_distance_is_accurate_for_close_points_in_distant_clusters(rows, p, dtype, tolerance):
    rng = np.random.default_rng(6)
    points = rng.choice([-1e5, 0, 1e4], (rows, 1)) + rng.normal(size=(rows, 5))
    (a, left), (b, right) = (
        leaf(values, dtype=dtype) for values in (np.stack([points, points + 0.01]), points[1:])
    )
    g = rng.normal(size=(2, rows, rows - 1))
    y, of_a, of_b = distances(left, right, g, p)
    found = gt.cdist(a, b, p)
    np.testing.assert_allclose(found.numpy(), y.astype(float), tolerance)
    gradients = gt.grad(found, [a, b], gt.tensor(g, dtype=dtype))
    assert_close(gradients[0], of_a, tolerance)
    assert_close(gradients[1], of_b.sum(0), tolerance)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_distances_on_every_kernel(scale, device):
    x, stored = leaf(scale * (1e4 + np.random.default_rng(7).normal(size=(30, 3))), device)
    y, of_a, of_b = distances(stored, stored, np.ones((30, 30)), 2)
    np.testing.assert_allclose(host(gt.cdist(x, x)), y.astype(float), 1e-5)
    assert_close(gt.grad(gt.cdist(x, x).sum(), x), of_a + of_b)
    if scale == 1:
        assert_close(gt.cdist(x, x, compute_mode="use_mm_for_euclid_dist"), y, 1e-3)


def test_a_row_that_is_not_finite_spoils_only_its_own_distances():
    values = np.random.default_rng(8).normal(size=(30, 3))
    spoiled = values.copy()
    spoiled[:2, 0] = np.nan, np.inf
    found = gt.cdist(gt.tensor(spoiled), gt.tensor(values)).numpy()
    np.testing.assert_allclose(found, np.linalg.norm(spoiled[:, None] - values, axis=-1), 1e-6)
