"""Compiled copies and formulas on any strides and dtypes, against NumPy."""

import itertools

import numpy as np
import pytest

import gradten as gt
from gradten._backend.common import numpy_dtype
from gradten._backend.cpu import BACKEND, numba_pointwise, numpy_pointwise, threads, traversal
from gradten._backend.cpu.copying import copy_into
from gradten._backend.protocol import ArrayType
from gradten._formulas.expr import absolute, call, maximum, minimum, where
from gradten._formulas.formula import formula
from gradten._formulas.pointwise import arithmetic, comparison
from tests.backend.support import type_of

SIZES = [1, 2, 3, 5, 17, 33, 70, 130, 300, 4200]


def random_shape(rng):
    while True:
        shape = tuple(rng.choice(SIZES, rng.integers(1, 5)).tolist())
        if np.prod(shape) < 120_000:
            return shape


def random_view(rng, shape, dtype, stretches=True):
    """A view with dims that are permuted, stepped, reversed or expanded, and all its memory."""
    steps = rng.choice([1, 1, 1, 1, 1, -1, 2, 3, *[0] * stretches], len(shape))
    order = rng.permutation(len(shape))
    sizes = [shape[i] * abs(steps[i]) or 1 for i in order]
    memory = rng.integers(0, 100, sizes, np.uint8).astype(dtype)
    view = memory.transpose(np.argsort(order))[tuple(slice(None, None, s or 1) for s in steps)]
    return np.broadcast_to(view, shape) if stretches else view, memory


@pytest.fixture(autouse=True)
def three_threads():
    before = threads.get_num_threads()
    threads.set_num_threads(3)
    yield
    threads.set_num_threads(before)


@pytest.mark.parametrize("streamed_bytes", [0, 2**40])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64", "complex128"])
def test_a_copy_writes_the_target_and_nothing_else(dtype, streamed_bytes, monkeypatch):
    monkeypatch.setattr(traversal, "STREAMED_BYTES", streamed_bytes)
    rng = np.random.default_rng(0)
    for _ in range(120):
        shape = random_shape(rng)
        source, _ = random_view(rng, shape, dtype)
        target, memory = random_view(rng, shape, dtype, stretches=False)
        before = memory.copy()
        kept = target.copy()
        traversal.copier(shape, target.itemsize, target.strides, source.strides)(target, source)
        assert np.array_equal(target, source), (shape, target.strides, source.strides)
        target[...] = kept
        assert np.array_equal(memory, before)


@pytest.mark.parametrize("start", [0, 1, 15, 16])
@pytest.mark.parametrize("width", [256, 257, 1000])
def test_writes_past_the_caches_reach_rows_at_any_address(start, width, monkeypatch):
    monkeypatch.setattr(traversal, "STREAMED_BYTES", 0)
    x = np.random.default_rng(0).random((70, width), "float32")
    negate = numba_pointwise.pointwise(arithmetic.NEG, [type_of(x)], "float32", type_of(x))
    memory, expected = np.zeros((2, 70, 1027), "float32")
    target = memory[:, start : start + width]
    traversal.copier(x.shape, 4, target.strides, x.strides)(target, x)
    expected[:, start : start + width] = x
    assert np.array_equal(memory, expected)
    negate(x, out=target)
    assert np.array_equal(memory, -expected)
    assert np.array_equal(negate(x), -x)


@pytest.mark.parametrize("transposed", [False, True])
def test_numpy_is_shared_out_in_chunks(transposed):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-99, 99, (2, 601, 499)), rng.integers(1, 9, (601, 1))
    x, y = gt.tensor(a.mT.copy()).mT if transposed else gt.tensor(a), gt.tensor(b)
    assert np.array_equal((x // y).numpy(), a // b)
    assert np.array_equal((x.cdouble() * 1j + y.cdouble()).numpy(), a * 1j + b)
    assert np.array_equal(x.float().cfloat().numpy(), a)
    y[-1] = 0
    with pytest.raises(gt.errors.ArgumentError, match="divided by zero"):
        x //= y
    assert np.array_equal(x.numpy(), a)


@pytest.mark.parametrize("sides", [(1, 2), (0, 3, 2, 0), (1, 1, 1, 1, 0, 2), (400, 0), (-1, 2)])
def test_padding_fills_all_around_a_large_tensor(sides):
    x = np.random.default_rng(0).random((5, 60, 70), "float32")
    widths = np.array([*sides, 0, 0, 0, 0][:6]).reshape(3, 2)[::-1]
    expected = np.pad(x, widths.clip(0), constant_values=7)[..., max(-sides[0], 0) :]
    assert np.array_equal(gt.pad(gt.tensor(x), sides, value=7).numpy(), expected)


def test_a_target_that_is_read_only_is_refused():
    target = np.zeros((200, 200), "float32")
    target.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        copy_into(target, np.ones((200, 200), "float32").T)


def test_threads_do_not_race_for_a_target_that_overlaps_itself():
    assert traversal.copier((200, 200), 4, (4, 4), (800, 4)) is None


def test_a_formula_takes_operands_and_results_of_any_strides():
    rng = np.random.default_rng(1)
    mixed = formula("mixed", lambda a, b, c, d: where(c > 50, a - d, b))
    for trial in range(150):
        shape = random_shape(rng)
        a, b, c = (random_view(rng, shape, dtype)[0] for dtype in ("float32", "int64", "uint8"))
        types = [type_of(a), type_of(b), type_of(c), None]
        kernel = numba_pointwise.pointwise(mixed, types, "float32", type_of(a))
        out, memory = random_view(rng, shape, "float32", stretches=False)
        before, kept = memory.copy(), out.copy()
        result = kernel(a, b, c, 0.5, out=out) if trial % 2 else kernel(a, b, c, 0.5)
        assert np.array_equal(result, np.where(c > 50, a - 0.5, b)), shape
        out[...] = kept
        assert np.array_equal(memory, before)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "int64"])
def test_integer_formulas_wrap_and_compare_as_in_numpy(dtype):
    def body(a, b, c):
        bits = call("bitwise_xor", call("bitwise_or", a, c), call("bitwise_and", a, b))
        return where((a < b) | ~(b <= c), absolute(a) * b - c, maximum(a, -b) + minimum(bits, 7))

    mixed, info, rng = formula("mixed", body), np.iinfo(dtype), np.random.default_rng(2)
    a, b = rng.integers(info.min, info.max, (2, 1001), dtype, endpoint=True)
    a[:2] = info.min, info.max
    request = mixed, [type_of(a), type_of(b), None], dtype, type_of(a)
    expected = numpy_pointwise.pointwise(*request)(a, b, info.max - 2)
    actual = numba_pointwise.pointwise(*request)(a, b, info.max - 2)
    np.testing.assert_array_equal(actual, expected, strict=True)


def test_large_integers_are_compared_exactly():
    a = np.arange(20_000) + 2**60
    kernel = BACKEND.pointwise(
        comparison.LT, [type_of(a), None], "int64", ArrayType(a.shape, "bool")
    )
    assert kernel(a, 2**60 + 3).view(np.uint8).tolist() == [1] * 3 + [0] * 19_997


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_floats_are_computed_in_float32_and_rounded_once(dtype):
    x = np.arange(2**16 - 3, dtype=np.uint16).view(numpy_dtype(dtype))
    kernel = BACKEND.pointwise(arithmetic.MUL, [type_of(x), None], dtype, type_of(x))
    for factor in 1.0, 1.5, 0.3, 1e-4:
        with np.errstate(all="ignore"):
            expected = (x.astype("float32") * np.float32(factor)).astype(x.dtype)
        np.testing.assert_array_equal(kernel(x, factor).astype("f"), expected.astype("f"))


@pytest.mark.parametrize(
    ("source", "target"),
    list(itertools.pairwise(["bool", "float64", "int16", "float32", "bool", "int64", "uint8"])),
)
def test_operands_and_results_are_converted_as_in_numpy(source, target):
    x = np.linspace(-300, 300, 801).astype(source)
    compute = "uint8" if source == "bool" else source
    result = ArrayType(x.shape, target)
    kernel = numba_pointwise.pointwise(arithmetic.IDENTITY, [type_of(x)], compute, result)
    np.testing.assert_array_equal(kernel(x), x.astype(target), strict=True)


@pytest.mark.parametrize("dtype", [gt.float32, gt.bfloat16])
def test_shares_of_a_large_gradient_are_added_without_harm_to_the_first(dtype):
    x = gt.linspace(-1, 1, 300 * 300).reshape(300, 300).to(dtype).requires_grad_()
    row, seed = gt.full((300,), 2.0, dtype=dtype, requires_grad=True), gt.ones_like(x.T).T
    # The last term's share is the seed itself, and arrives first.
    y = x * x + x * row + x.square() + x
    for _ in range(2):
        gradient, of_row = gt.autograd.grad(y, [x, row], seed, retain_graph=True)
        values = x.detach().double().numpy()
        tolerance = 4 * gt.finfo(dtype).eps
        np.testing.assert_allclose(gradient.float().numpy(), 4 * values + 3, 0, 4 * tolerance)
        np.testing.assert_allclose(of_row.float().numpy(), values.sum(0), 0, 30 * tolerance)
        assert seed.eq(1).all()


@pytest.mark.parametrize("value", [0.0, -0.0, 1.5])
def test_a_fill_keeps_the_sign_of_zero(value):
    source = np.broadcast_to(np.float32(value), (200, 200))
    assert copy_into(np.ones((200, 200), "float32"), source).tobytes() == source.tobytes()


def test_long_ranges_are_formulas_of_their_positions():
    n, wide = 140_001, {"dtype": gt.float64}
    assert np.array_equal(gt.arange(5, -3 * n, -3).numpy(), np.arange(5, -3 * n, -3))
    assert np.array_equal(gt.linspace(-1, 0.3, n, **wide).numpy(), np.linspace(-1, 0.3, n))
    assert np.array_equal(gt.fft.fftfreq(n, 0.3, **wide).numpy(), np.fft.fftfreq(n, 0.3))
    assert np.array_equal(gt.fft.rfftfreq(2 * n, **wide).numpy(), np.fft.rfftfreq(2 * n))
    np.testing.assert_allclose(gt.logspace(-3, 2, n, **wide).numpy(), np.logspace(-3, 2, n), 1e-15)
    np.testing.assert_allclose(gt.hann_window(n, False).numpy(), np.hanning(n), 0, 1e-7)
    np.testing.assert_allclose(gt.kaiser_window(n, False, **wide).numpy(), np.kaiser(n, 12), 1e-12)


def test_large_lookups_of_rows_and_labels():
    rng = np.random.default_rng(0)
    x, picks = rng.random((30, 70, 40), "float32"), rng.integers(0, 70, 90)
    assert np.array_equal(gt.tensor(x).index_select(1, gt.tensor(picks)).numpy(), x[:, picks])
    with pytest.raises(gt.errors.OutOfRangeError, match="index 70"):
        gt.tensor(x).index_select(1, gt.tensor([*picks.tolist(), 70]))
    scores, labels = gt.tensor(x).requires_grad_(), rng.integers(0, 70, (30, 40))
    labels[::3] = -100
    gt.nll_loss(scores, gt.tensor(labels), 1).backward()
    expected = (labels[:, None] == np.arange(70)[:, None]) / -800
    np.testing.assert_allclose(scores.grad.numpy(), expected, 1e-6)


@pytest.mark.parametrize("axes", [(0,), (1,), (2,), (0, 2), (0, 1, 2)])
def test_sums_of_integers_are_exact_and_wrap_around(axes):
    x = np.random.default_rng(0).integers(-(2**63), 2**63, (3, 150, 70))
    for each in x, x.astype("int8"), x > 0, x >> 55:
        assert np.array_equal(gt.tensor(each).sum(axes).numpy(), each.sum(axes))


def test_a_large_glu_has_the_gradients_of_its_formula():
    x = gt.tensor(np.random.default_rng(0).normal(size=(2, 70, 30, 33))).requires_grad_()
    seed = x.detach()[:, :, :15].cos()

    def composed(x):
        return x[..., :15, :] * x[..., 15:, :].sigmoid()

    def results(glu):
        (plain,) = gt.autograd.grad(glu(x), x, seed)
        (first,) = gt.autograd.grad(glu(x), x, seed, create_graph=True)
        mapped = gt.func.vmap(gt.func.grad(lambda each: glu(each).sum()))(x.detach())
        return glu(x), plain, *gt.autograd.grad(first.sum(), x), mapped

    for actual, expected in zip(results(lambda x: gt.glu(x, -2)), results(composed), strict=True):
        np.testing.assert_allclose(actual.detach().numpy(), expected.detach().numpy(), 1e-6, 1e-6)
