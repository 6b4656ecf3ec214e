"""The compiled random numbers, against NumPy's from the same state, and attention with dropout."""

import math

import numpy as np
import pytest
from scipy import stats

import gradten as gt
from gradten._backend.common import numpy_dtype
from gradten._backend.cpu import BACKEND, cpu_backend
from gradten._backend.protocol import ArrayType
from gradten._backend.rank_stream import RankStream
from gradten._core.dispatch import clear_plans

# An odd count leaves a spare half of a step, which the next draw must take first.
COUNTS = [70_001, 16_384, 20_483, 16_385]


@pytest.fixture(params=[1, 3], autouse=True)
def threads(request):
    before = gt.get_num_threads()
    gt.set_num_threads(request.param)
    yield
    gt.set_num_threads(before)


def assert_like_numpy(ours, numpys, wrap=lambda rng: rng):
    first, second = (wrap(np.random.Generator(np.random.PCG64(5))) for _ in range(2))
    for count in COUNTS:
        np.testing.assert_array_equal(ours(first, count), numpys(second, count), strict=True)
        assert first.bit_generator.state == second.bit_generator.state
        assert first.random() == second.random()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("wrap", [lambda rng: rng, lambda rng: RankStream(rng, 1)])
def test_uniform(dtype, wrap):
    def numpys(rng, count):
        rng.random(count, np.float32)
        return rng.random(count, dtype)

    def ours(rng, count):
        BACKEND.uniform(ArrayType((count,), "float32"), rng)
        return BACKEND.uniform(ArrayType((count,), dtype), rng)

    assert_like_numpy(ours, numpys, wrap)


def test_uniform_in_16_bits():
    assert_like_numpy(
        lambda rng, count: BACKEND.uniform(ArrayType((count,), "float16"), rng),
        lambda rng, count: (rng.random(count, np.float32) * 2048 // 1 / 2048).astype("float16"),
    )


@pytest.mark.parametrize("p", [0.0, 0.1, 0.5, 1.0])
def test_the_mask_of_dropout(p):
    assert_like_numpy(
        lambda rng, count: BACKEND.fused.survivors((1, count))(rng, p),
        lambda rng, count: rng.random((1, count), np.float32) >= p,
    )


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize(("low", "high"), [(0, 2), (-7, 50_257), (-(2**29), 2**30), (3, 4)])
def test_integers(dtype, low, high):
    assert_like_numpy(
        lambda rng, count: BACKEND.integers(ArrayType((count,), dtype), rng, low, high),
        lambda rng, count: rng.integers(low, high, count, dtype),
    )


def test_permutations():
    assert_like_numpy(
        lambda rng, count: BACKEND.fused.permutation(count)(rng),
        lambda rng, count: rng.permutation(count),
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_normal_samples_are_normal_independent_and_the_same_on_one_thread(dtype):
    def draw():
        rng = np.random.Generator(np.random.PCG64(1))
        return [BACKEND.normal(ArrayType((count,), dtype), rng) for count in (200_013, 65_536)]

    first, second = draw()
    assert first.dtype == numpy_dtype(dtype)
    x = np.concatenate([first, second]).astype("float64")
    assert stats.kstest(x, "norm").pvalue > 0.001
    assert 3.9 < np.abs(x).max() < 6
    for y in x, x * x - 1:
        power = np.abs(np.fft.rfft(y, 1 << 20)) ** 2
        correlations = np.fft.irfft(power)[1 : len(y)] / (y @ y)
        assert np.abs(correlations).max() < 6 / math.sqrt(len(y))
    gt.set_num_threads(1)
    np.testing.assert_array_equal(draw()[0], first)


def attention_results(operands, create_graph=False, **options):
    q, k, v = (gt.parameter(x) for x in operands)
    y = gt.scaled_dot_product_attention(q, k, v, generator=gt.Generator(3), **options)
    pull = gt.randn(y.shape, generator=gt.Generator(4))
    found = gt.autograd.grad((y * pull).sum(), [q, k, v], create_graph=create_graph)
    if create_graph:
        found = gt.autograd.grad(sum(g.square().sum() for g in found), [q, k, v])
    return y, *found


def assert_like_composed(function, monkeypatch):
    clear_plans()
    found = function()
    with monkeypatch.context() as patch:
        patch.setattr(cpu_backend, "COMPILE_FROM", math.inf)
        clear_plans()
        expected = function()
    clear_plans()
    for ours, wanted in zip(found, expected, strict=True):
        wanted = wanted.detach().numpy()
        np.testing.assert_allclose(ours.detach().numpy(), wanted, 0, 2e-5 * np.abs(wanted).max())


@pytest.mark.parametrize(
    ("queries", "options"),
    [
        (45, {"dropout_p": 0.3}),
        (140, {"dropout_p": 0.1, "is_causal": True}),
        (45, {"dropout_p": 0.5, "attn_mask": gt.arange(150)[None] % 3 > 0, "create_graph": True}),
        (2, {"dropout_p": 0.2}),
        (45, {"dropout_p": 1.0}),
    ],
)
def test_fused_attention_drops_what_the_composed_form_drops(queries, options, monkeypatch):
    gt.manual_seed(0)
    operands = gt.randn(2, 4, queries, 29), gt.randn(2, 2, 150, 29), gt.randn(2, 2, 150, 16)
    assert_like_composed(
        lambda: attention_results(operands, enable_gqa=True, **options), monkeypatch
    )


@pytest.mark.parametrize("randomness", ["same", "different"])
def test_fused_attention_with_dropout_under_vmap(randomness, monkeypatch):
    def loss(x):
        return gt.scaled_dot_product_attention(x, x, x, dropout_p=0.4).square().sum()

    def gradients():
        gt.manual_seed(0)
        return [gt.func.vmap(gt.func.grad(loss), randomness=randomness)(gt.randn(3, 2, 100, 4))]

    assert_like_composed(gradients, monkeypatch)
