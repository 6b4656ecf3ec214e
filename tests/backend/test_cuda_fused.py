"""Norms, cross entropy and attention on CUDA, against the textbook formulas in float64."""

import numpy as np
import pytest

from gradten._backend.cuda import attention
from gradten._backend.fused import Normalization
from gradten._backend.protocol import ArrayType
from gradten.errors import OutOfRangeError
from tests.backend.cuda_attention import attention_sizes, check_attention, wide
from tests.emulator import fixtures
from tests.emulator.fixtures import FLOATS, cast, check, place, sample, type_of

gpu = fixtures.gpu


@pytest.mark.parametrize(
    ("shape", "dtype", "centred", "layout"),
    [
        ((37, 20), "float32", True, "contiguous"),
        ((1030, 4), "float32", True, "transposed"),
        ((3, 5, 7), "float32", False, "misaligned"),
        ((2, 8192), "float32", True, "contiguous"),
        ((5, 768), "bfloat16", True, "stepped"),
        ((5, 264), "float16", False, "contiguous"),
        ((4, 301), "float64", True, "reversed"),
        ((3, 1), "float32", True, "contiguous"),
    ],
)
@pytest.mark.parametrize("affine", [True, False])
def test_norms(gpu, shape, dtype, centred, layout, affine):
    shapes = shape, shape[1:], shape[1:], shape
    arrays = [sample(each, dtype, seed) for seed, each in enumerate(shapes)]
    (x, weight, bias, g), axes = wide(*arrays), tuple(range(1, len(shape)))
    placed = [place(gpu, array, layout) for array in arrays]
    if not affine:
        weight, bias, placed[1:3] = 1, 0, (None, None)
    deviations = x - x.mean(axes, keepdims=True) * centred
    spread = np.sqrt((deviations**2).mean(axes, keepdims=True) + 0.01)
    unit, pulled = deviations / spread, g * weight
    along = unit * (pulled * unit).mean(axes, keepdims=True)
    of_x = (pulled - pulled.mean(axes, keepdims=True) * centred - along) / spread

    sizes = Normalization(type_of(arrays[0]), len(axes), centred, 0.01)
    check(gpu, gpu.fused.normalize(sizes)(*placed[:3]), unit * weight + bias, dtype)
    gradients = gpu.fused.normalize_backward(sizes, affine)(placed[3], *placed[:2])
    check(gpu, gradients[0] if affine else gradients, of_x, dtype, 4)
    if affine:
        check(gpu, gradients[1], (g * unit).sum(0), dtype, len(x) ** 0.5)
        check(gpu, gradients[2], g.sum(0), dtype, len(x) ** 0.5)


def test_a_norm_is_accurate_far_from_zero_and_declines_long_rows(gpu):
    x = np.array([[9999.0, 10001.0] * 40], "float32")
    kernel = gpu.fused.normalize(Normalization(type_of(x), 1, True, 0.0))
    check(gpu, kernel(place(gpu, x), None, None), x - 10000, "float32")
    assert gpu.fused.normalize(Normalization(ArrayType((2, 8196), "float32"), 1, True, 0)) is None


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("shape", "ignored", "mean", "layout"),
    [
        ((5, 8, 7), -100, True, "transposed"),
        ((9, 1), -100, False, "contiguous"),
        ((11, 67), 3, False, "misaligned"),
        ((3, 50257), -100, True, "contiguous"),
    ],
)
def test_cross_entropy(gpu, shape, ignored, mean, layout, dtype):
    logits = cast(sample(shape, "float32") * 3, dtype)
    labels = np.random.default_rng(0).integers(0, shape[-1], shape[:-1])
    # The ends of a row lie outside its packs.
    labels[1::4], labels[0], labels[-1] = ignored, 0, shape[-1] - 1
    counted, (x,) = labels[..., None] != ignored, wide(logits)
    scores = x - np.logaddexp.reduce(x, -1, keepdims=True)
    gold, share = labels[..., None] == np.arange(shape[-1]), counted / counted.sum() ** mean
    operands = place(gpu, logits, layout), place(gpu, labels, layout)
    loss = gpu.fused.cross_entropy(type_of(logits), ignored, mean)(*operands)
    check(gpu, loss, -(scores * gold * share).sum(), dtype)
    backward = gpu.fused.cross_entropy_backward(type_of(logits), ignored, mean)
    gradient = backward(place(gpu, cast(3, dtype)), *operands)
    check(gpu, gradient, 3 * (np.exp(scores) - gold) * share, dtype, 1e-1)


def test_cross_entropy_at_its_edges(gpu):
    logits = np.array([[0, -np.inf, 0], [np.nan, 0, 0]], "float32")
    forward = gpu.fused.cross_entropy(type_of(logits), -100, True)
    backward = gpu.fused.cross_entropy_backward(type_of(logits), -100, True)
    for labels, loss, gradient in [
        ([0, -100], np.log(2), [[-0.5, 0, 0.5], [0, 0, 0]]),
        ([1, -100], np.inf, [[0.5, -1, 0.5], [0, 0, 0]]),
        ([0, 1], np.nan, [[-0.25, 0, 0.25], [np.nan] * 3]),
        ([-100, -100], np.nan, np.zeros((2, 3))),
    ]:
        operands = place(gpu, logits), place(gpu, np.array(labels))
        check(gpu, forward(*operands), loss, "float32")
        check(gpu, backward(place(gpu, cast(1, "float32")), *operands), gradient, "float32")
    for label in 3, -1, 2**40:
        operands = place(gpu, logits), place(gpu, np.array([label, -100]))
        loss, gradient = forward(*operands), backward(place(gpu, cast(1, "float32")), *operands)
        with pytest.raises(OutOfRangeError, match=f"cross_entropy: index {label} is out of range"):
            gpu.to_host(loss)
        check(gpu, gradient, np.zeros((2, 3)), "float32")


@pytest.mark.parametrize(
    ("sizes", "layout"),
    [
        (((1, 1, 1), 150, 131, 16, 16, "float32", True), "contiguous"),
        (((1, 1, 1), 128, 128, 16, 16, "float32", False), "contiguous"),
        (((2, 4, 2), 5, 70, 7, 3, "float32", False), "transposed"),
        (((1, 2, 1), 20, 70, 12, 9, "float32", True), "reversed"),
        (((1, 1, 1), 35, 20, 128, 100, "float32", True), "contiguous"),
        (((1, 2, 2), 1, 37, 8, 20, "float64", False), "misaligned"),
        (((1, 1, 1), 70, 70, 64, 64, "bfloat16", True), "contiguous"),
        (((1, 2, 1), 9, 70, 24, 10, "float16", False), "stepped"),
    ],
)
def test_attention(gpu, sizes, layout):
    check_attention(gpu, attention_sizes(*sizes), layout, own=True)


def test_16_bit_attention_without_tensor_cores(gpu, monkeypatch):
    monkeypatch.setattr(attention, "FIRST_WITH_TENSOR_CORES", 10_000)
    check_attention(gpu, attention_sizes((1, 1, 1), 20, 20, 16, 16, "bfloat16", True), own=True)


@pytest.mark.parametrize(
    ("shape", "dtype", "causal"),
    [
        ((2, 1, 1, 70), "bool", False),
        ((1, 1, 9, 70), "bool", True),
        ((1, 2, 9, 70), "float32", False),
    ],
)
def test_attention_under_a_mask(gpu, shape, dtype, causal):
    mask = sample(shape, dtype)
    # A query that sees nothing, and one that sees nothing in the first run of keys.
    hidden = False if dtype == "bool" else -np.inf
    mask[-1, :, -1], mask[0, :, 0, :64] = hidden, hidden
    sizes = attention_sizes((2, 2, 1), 9, 70, 8, 8, "float32", causal)
    check_attention(gpu, sizes, "transposed", mask)


def test_attention_declines_what_shared_memory_cannot_hold(gpu):
    for features, dtype in [(129, "float16"), (129, "float32"), (96, "float64")]:
        sizes = attention_sizes((1, 1, 1), 4, 4, features, 8, dtype, False)
        assert gpu.fused.attention(sizes) is None
