"""No operation takes many times the memory of its operands and its result.

Those that work in blocks or tiles to keep to that are also checked against their definitions.
"""

import tracemalloc

import numpy as np
import pytest

import gradten as gt
from gradten._backend.cpu import buffers
from gradten._backend.windows import WindowsBackend
from gradten._ops import compose
from gradten._ops.neural import composed_attention
from gradten.testing import gradcheck
from tests.ops.running import host

# Blocks have a size of their own, however small the job is.
BLOCK_BYTES = 8 << 20

JOBS = {
    "gt.cdist(a, b, 1)": [(300, 128), (300, 128)],
    "gt.cdist(a, b)": [(128, 25, 128), (128, 25, 128)],
    "gt.cosine_similarity(a, b, 2)": [(300, 1, 128), (1, 300, 128)],
    "gt.interpolate(a, (2, 9000), mode='bilinear')": [(1, 1, 1000, 2)],
    "gt.interpolate(a, scale_factor=2, mode='bicubic')": [(4, 8, 96, 96)],
    "gt.conv1d(a, b)": [(1, 1, 100_000), (1, 1, 255)],
    "gt.conv2d(a, b, padding=3)": [(1, 4, 256, 256), (4, 4, 7, 7)],
    "gt.conv3d(a, b, padding=2)": [(1, 4, 48, 48, 48), (4, 4, 5, 5, 5)],
    "gt.conv_transpose1d(a, b, stride=4)": [(1, 4, 25_000), (4, 4, 128)],
    "gt.avg_pool1d(a, 101, 1)": [(1, 1, 100_000)],
    "gt.avg_pool2d(a, 11, 1, 5)": [(2, 3, 128, 128)],
    "gt.bilinear(a, b, c)": [(2048, 64), (2048, 16), (64, 64, 16)],
    "a @ b": [(256, 256), (128, 256, 2)],
    "b @ a": [(4, 1, 128, 512), (4, 32, 2, 128)],
    "gt.scaled_dot_product_attention(a, b, b)": [(32, 4, 1, 32), (1, 4, 1000, 32)],
    "gt.scaled_dot_product_attention(a, a, a, b)": [(2, 8, 512, 32), (512, 512)],
    "gt.scaled_dot_product_attention(a, a, a, dropout_p=0.1)": [(2, 8, 512, 32)],
    "a.quantile(0.3, 1)": [(1500, 1500)],
}


@pytest.mark.parametrize("call", JOBS)
def test_peak_memory_forward_and_backward(call):
    operands = [gt.parameter(gt.rand(shape)) for shape in JOBS[call]]

    def run():
        y = eval(call, dict(zip("abc", operands, strict=False), gt=gt))
        gt.grad(y, operands, gt.ones_like(y))
        return 4 * sum(x.numel() for x in (*operands, y))

    job = run()
    buffers.release()
    tracemalloc.start()
    try:
        run()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 6 * job + BLOCK_BYTES


def drawn(rng, *shapes, device="cpu"):
    arrays = [rng.normal(size=shape) for shape in shapes]
    return arrays, [gt.parameter(gt.tensor(x, dtype=gt.float64, device=device)) for x in arrays]


@pytest.mark.parametrize("seed", range(6))
def test_convolutions_in_tiles(seed, device, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(WindowsBackend, "budget", lambda *_: (40, 300)[seed % 2])
    stride, dilation, padding = rng.integers([[1], [1], [0]], [[4], [3], [7]], (3, 2)).tolist()
    (x, w), operands = drawn(rng, (2, 2, 9 + seed, 14), (3, 2, 3, 2), device=device)
    y = gt.conv2d(*operands, None, stride, padding, dilation)
    g = rng.normal(size=y.shape)
    padded = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in padding)])
    expected, of_padded, of_w = np.zeros(y.shape), np.zeros_like(padded), np.zeros_like(w)
    for tap in np.ndindex(3, 2):
        moves = zip(tap, dilation, stride, y.shape[2:], strict=True)
        seen = (..., *(slice(t * d, t * d + s * n, s) for t, d, s, n in moves))
        expected += np.einsum("bihw,oi->bohw", padded[seen], w[..., *tap])
        of_padded[seen] += np.einsum("bohw,oi->bihw", g, w[..., *tap])
        of_w[..., *tap] = np.einsum("bohw,bihw->oi", g, padded[seen])
    of_x = of_padded[..., *(slice(p, p + n) for p, n in zip(padding, x.shape[2:], strict=True))]
    gradients = gt.grad(y, operands, gt.tensor(g, dtype=gt.float64, device=device))
    for actual, wanted in zip((y, *gradients), (expected, of_x, of_w), strict=True):
        np.testing.assert_allclose(host(actual), wanted, atol=1e-12)


@pytest.mark.parametrize(
    ("equation", "function", "shapes"),
    [
        ("ij,bjk->bik", gt.matmul, [(9, 8), (20, 8, 2)]),
        ("abij,ajk->abik", lambda a, b: a @ b[:, None], [(3, 20, 1, 8), (3, 8, 9)]),
        ("aij,bjk->abik", lambda a, b: a[:, None] @ b, [(12, 2, 30), (11, 30, 2)]),
        ("ri,rj,oij->ro", gt.bilinear, [(150, 70), (150, 3), (60, 70, 3)]),
    ],
)
def test_products_that_avoid_a_large_intermediate(equation, function, shapes):
    rng = np.random.default_rng(0)
    arrays, operands = drawn(rng, *shapes)
    y = function(*operands)
    np.testing.assert_allclose(y.numpy(), np.einsum(equation, *arrays), atol=1e-10)
    *terms, output = equation.replace("->", ",").split(",")
    g = rng.normal(size=y.shape)
    for i, found in enumerate(gt.grad(y, operands, gt.tensor(g, dtype=gt.float64))):
        adjoint = ",".join([*terms[:i], output, *terms[i + 1 :]]) + "->" + terms[i]
        expected = np.einsum(adjoint, *arrays[:i], g, *arrays[i + 1 :])
        np.testing.assert_allclose(found.numpy(), expected, atol=1e-10)


def test_cosines_of_all_pairs():
    (a, b), operands = drawn(np.random.default_rng(0), (7, 3, 1), (3, 9))
    a, b = (x / np.linalg.norm(x, axis=-2, keepdims=True) for x in (a, b))
    np.testing.assert_allclose(gt.cosine_similarity(*operands, 1).numpy(), (a * b).sum(1))


def test_average_pooling_of_windows_that_overlap(device):
    (x,), operands = drawn(np.random.default_rng(0), (2, 2, 7, 6), device=device)
    padded = np.pad(x, [(0, 0), (0, 0), (2, 2), (2, 2)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (5, 5), (2, 3))
    np.testing.assert_allclose(host(gt.avg_pool2d(*operands, 5, 1, 2)), windows.mean((4, 5)))
    if device == "cpu":
        assert gradcheck(lambda x: gt.avg_pool2d(x, 5, 1, 2), operands)


@pytest.mark.parametrize("mask_shape", [(11, 23), (2, 1, 1, 23), (4, 11, 1)])
@pytest.mark.parametrize(("p", "causal"), [(0.0, True), (0.3, False), (0.3, True)])
def test_attention_in_blocks_agrees_with_the_whole(mask_shape, p, causal, device, monkeypatch):
    rng = np.random.default_rng(0)
    shapes = (2, 4, 11, 3), (2, 2, 23, 3), (1, 2, 23, 2), mask_shape, (2, 4, 11, 2)
    (*_, bias, _), (*operands, g) = drawn(rng, *shapes, device=device)
    hidden = gt.tensor(np.where(bias > 0.5, -np.inf, 0), dtype=gt.float64, device=device)

    def run():
        query, key, value, mask = operands
        options = {"enable_gqa": True, "generator": gt.Generator(0)}
        y = gt.scaled_dot_product_attention(query, key, value, mask + hidden, p, causal, **options)
        recorded = gt.grad(y, operands, g, create_graph=True)
        second = gt.grad(sum((x * x).sum() for x in recorded), operands, retain_graph=True)
        return [host(x) for x in (y, *gt.grad(y, operands, g), *recorded, *second)]

    expected = run()
    monkeypatch.setattr(composed_attention, "_queries_per_block", lambda *_: 2)
    monkeypatch.setattr(compose, "_CPU_BLOCK", 100)
    for actual, wanted in zip(run(), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-10, equal_nan=False)
