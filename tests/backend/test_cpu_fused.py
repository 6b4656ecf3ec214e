"""Products, norms, cross entropy and attention, at sizes that cross the kernels' blocks.

The expected values are the textbook formulas in float64 NumPy.
"""

import itertools
import tracemalloc

import numpy as np
import pytest

import gradten as gt
from gradten._backend.cpu import BACKEND, buffers, numba_matmul
from gradten._backend.cpu.cpu_backend import compiles_product
from gradten._backend.fused import FusedBackend
from gradten._backend.protocol import ArrayType
from gradten._core.dispatch import clear_plans, wrap
from tests.backend.support import (
    LAYOUTS,
    assert_close,
    attention_and_gradients,
    laid_out,
    normal,
    path,  # noqa: F401
    type_of,
)

DTYPES = ["float32", "float64", "bfloat16"]


@pytest.fixture(autouse=True)
def fresh_plans():
    clear_plans()
    yield
    clear_plans()


def leaf(array, layout="contiguous"):
    x = wrap(gt.tensor(array, dtype=getattr(gt, array.dtype.name))._meta, laid_out(array, layout))
    return gt.parameter(x) if x.dtype.is_floating_point else x


def wide(*arrays):
    return [array.astype("float64") for array in arrays]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((53, 300), (300, 275)),
        ((1, 70), (70, 131)),
        ((5, 33), (33, 64)),
        ((3, 203), (203, 45)),
        ((9, 1), (1, 17)),
        ((40,), (40,)),
        ((21, 40), (40,)),
        ((40,), (3, 40, 9)),
        ((2, 7, 19), (19, 50)),
        ((3, 1, 11, 19), (2, 19, 35)),
        ((3, 11, 19), (3, 19, 1)),
    ],
)
def test_products(left, right, dtype):
    a, b = normal(left, dtype), normal(right, dtype, 1)
    expected = np.matmul(*wide(a, b))
    kernel = BACKEND.matmul(type_of(a), type_of(b), ArrayType(expected.shape, dtype))
    for first in LAYOUTS:
        for second in LAYOUTS:
            product = kernel(laid_out(a, first), laid_out(b, second))
            assert_close(product, expected, dtype, 32, scale=left[-1] ** 0.5)


@pytest.mark.parametrize("shape", [(50, 300, 70), (2, 300, 70), (50, 30, 1)])
@pytest.mark.parametrize("layout", ["contiguous", "transposed", "reversed"])
def test_linear(shape, layout):
    rows, inputs, outputs = shape
    arrays = normal((rows, inputs)), normal((outputs, inputs), seed=1), normal((outputs,), seed=2)
    x, weight, bias = wide(*arrays)
    y = gt.linear(*(leaf(array, layout) for array in arrays))
    assert_close(y.numpy(), x @ weight.T + bias, "float32", 32, scale=inputs**0.5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("batch", "m", "k", "n"),
    [
        ((), 7, 301, 240),
        ((), 16, 70, 1003),
        ((), 33, 515, 144),
        ((), 64, 261, 272),
        ((3,), 9, 260, 256),
        ((), 131, 300, 80),
        ((2,), 21, 700, 16),
    ],
)
def test_products_that_copy_no_large_operand(batch, m, k, n, dtype):
    a, b, bias = (
        normal((*batch, m, k), dtype),
        normal((*batch, k, n), dtype, 1),
        normal((n,), dtype),
    )
    expected, before = np.matmul(*wide(a, b)), gt.get_num_threads()
    kernel = numba_matmul.matmul(type_of(a), type_of(b), ArrayType(expected.shape, dtype))
    lefts = a, laid_out(a, "reversed"), a.mT.copy().mT
    for left, right in itertools.product(lefts, (b, b.mT.copy().mT)):
        assert_close(kernel(left, right, bias), expected + bias, dtype, 32, scale=k**0.5)
        products = []
        for count in 1, 3:
            gt.set_num_threads(count)
            products.append(kernel(left, right))
        gt.set_num_threads(before)
        assert_close(products[0], expected, dtype, 32, scale=k**0.5)
        np.testing.assert_array_equal(*products)


def test_a_product_has_the_same_bits_on_any_number_of_threads():
    a, b, before = leaf(normal((130, 600))), leaf(normal((600, 200), seed=1)), gt.get_num_threads()
    if not compiles_product(*[ArrayType((600, 600), "float32")] * 3):
        pytest.skip("BLAS makes no such promise")
    products = set()
    for count in 1, 2, 3:
        gt.set_num_threads(count)
        products.add((a @ b).numpy().tobytes())
    gt.set_num_threads(before)
    assert len(products) == 1


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("shape", [(300, 70), (2, 9000), (3, 1), (1, 70)])
def test_norms(shape, centred, dtype):
    arrays = normal(shape, dtype), normal(shape[1:], dtype, 1), normal(shape[1:], dtype, 2)
    seed = normal(shape, dtype, 3)
    x, weight, bias, g = wide(*arrays, seed)
    deviations = x - x.mean(1, keepdims=True) * centred
    spread = np.sqrt((deviations**2).mean(1, keepdims=True) + 0.01)
    unit, pulled = deviations / spread, g * weight
    along = unit * (pulled * unit).mean(1, keepdims=True)
    of_x = (pulled - pulled.mean(1, keepdims=True) * centred - along) / spread

    operands = [leaf(array, "transposed") for array in arrays[: 2 + centred]]
    norm = gt.layer_norm if centred else gt.rms_norm
    y = norm(operands[0], shape[1], *operands[1:], eps=0.01)
    assert_close(y.numpy(), unit * weight + bias * centred, dtype)
    gradients = gt.grad(y, operands, leaf(seed).detach())
    for actual, expected in zip(gradients, (of_x, (g * unit).sum(0), g.sum(0)), strict=False):
        assert_close(actual.numpy(), expected, dtype, scale=shape[0] ** 0.5 * 2)


@pytest.mark.parametrize("size", [1e-25, 1e-3, 1e25])
def test_the_norms_of_one_row_of_any_size(size):
    y = gt.rms_norm(gt.tensor([[size, -7 * size]]), 2, eps=0)
    assert y.tolist() == [pytest.approx([0.2, -1.4])]
    assert gt.layer_norm(gt.tensor([[size, -7 * size]]), 2, eps=0).tolist() == [
        pytest.approx([1, -1])
    ]


def test_a_norm_is_accurate_far_from_zero():
    x = gt.tensor([[9999.0, 10001.0] * 40])
    assert gt.layer_norm(x, 80, eps=0).tolist() == [[-1.0, 1.0] * 40]


@pytest.mark.parametrize("reduction", ["mean", "sum"])
@pytest.mark.parametrize("ignored", [-100, 3])
@pytest.mark.parametrize("shape", [(40, 7), (6, 9000)])
def test_cross_entropy(shape, ignored, reduction):
    logits, labels = normal(shape) * 20, np.random.default_rng(0).integers(0, shape[1], shape[0])
    labels[1::4] = ignored
    counted, (x,) = labels != ignored, wide(logits)
    scores = x - np.logaddexp.reduce(x, 1, keepdims=True)
    gold = (labels[:, None] == np.arange(shape[1])) * 1.0
    share = counted[:, None] / (counted.sum() if reduction == "mean" else 1)
    given = leaf(logits, "transposed")
    loss = gt.cross_entropy(
        given, leaf(labels, "stepped"), 1, ignore_index=ignored, reduction=reduction
    )
    assert_close(loss.numpy(), -(scores * gold * share).sum(), "float32")
    expected = 3 * (np.exp(scores) - gold) * share
    assert_close(gt.grad(3 * loss, given).numpy(), expected, "float32", 32)


@pytest.mark.parametrize("label", [7, -1])
def test_cross_entropy_refuses_a_bad_label(label):
    with pytest.raises(
        IndexError, match=f"cross_entropy: index {label} is out of range for size 7"
    ):
        gt.cross_entropy(gt.zeros(3, 7), gt.tensor([0, -100, label]), 1)


@pytest.mark.parametrize("axes", [(0,), (1,), (2,), (0, 2), (0, 1, 2)])
def test_extremes_and_lengths(axes):
    array = normal((35, 3, 1100))
    array[3, 1, 1050], array[:, 2] = np.nan, -np.inf
    x = leaf(array, "reversed")
    np.testing.assert_array_equal(x.amax(axes).numpy(), array.max(axes))
    np.testing.assert_array_equal(x.amin(axes).numpy(), array.min(axes))
    array = normal(array.shape)
    lengths = np.sqrt((array.astype("float64") ** 2).sum(axes))
    assert_close(leaf(array).norm(2, axes).numpy(), lengths, "float32")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_running_sums(axis, dtype):
    array = normal((3, 40, 9), dtype)
    x, (exact,) = leaf(array, "transposed"), wide(array)
    y = x.cumsum(axis)
    assert_close(y.numpy(), exact.cumsum(axis), dtype, 1)
    backwards = np.flip(np.flip(exact, axis).cumsum(axis), axis)
    assert_close(gt.grad(y, x, x.detach()).numpy(), backwards, dtype, 1)


def test_batch_norm_by_running_statistics():
    arrays = normal((2, 3, 7, 7)), *(normal((3,), seed=seed) ** 2 for seed in range(4))
    x, mean, variance, weight, bias = (leaf(array, "reversed").detach() for array in arrays)
    exact, *columns = wide(arrays[0], *(array[:, None, None] for array in arrays[1:]))
    unit = (exact - columns[0]) / np.sqrt(columns[1] + 1e-5)
    assert_close(gt.batch_norm(x, mean, variance).numpy(), unit, "float32")
    y = gt.batch_norm(x, mean, variance, weight, bias)
    assert_close(y.numpy(), unit * columns[2] + columns[3], "float32")


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("masking", [None, "padding", "bool", "float"])
@pytest.mark.parametrize(
    ("queries", "keys", "features", "width", "dtype", "layout"),
    [
        (170, 150, 20, 37, "float32", "contiguous"),
        (33, 270, 8, 3, "float64", "transposed"),
        (35, 35, 5, 16, "float32", "reversed"),
        (35, 35, 16, 16, "bfloat16", "stepped"),
        (1, 300, 40, 48, "float32", "contiguous"),
        (3, 129, 7, 16, "float64", "unaligned"),
        (1, 30, 16, 5, "float32", "contiguous"),
    ],
)
def test_attention(queries, keys, features, width, dtype, layout, masking, causal):
    shapes = (2, 4, queries, features), (2, 2, keys, features), (2, 2, keys, width)
    arrays = [normal(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    seed, mask, bias = normal((2, 4, queries, width), dtype, 3), None, 0.0
    if masking == "float":
        mask = normal((4, queries, keys), dtype, 4)
        (bias,) = wide(mask)
    elif masking:
        mask = normal((2, 1, 1, keys) if masking == "padding" else (queries, keys)) > -0.5
        # A whole sequence or query sees nothing, and another nothing in the first block of keys.
        mask[-1], mask[0, ..., :128] = False, keys < 128
        bias = np.where(mask, 0, -np.inf)
    if causal:
        bias = bias + np.where(np.tri(queries, keys), 0, -np.inf)

    operands = [leaf(array, layout) for array in arrays]
    given = None if mask is None else leaf(mask, layout).detach()
    y = gt.scaled_dot_product_attention(*operands, given, is_causal=causal, enable_gqa=True)
    results = y, *gt.grad(y, operands, leaf(seed).detach())
    expected = attention_and_gradients(*wide(*arrays), bias, *wide(seed))
    for actual, wanted in zip(results, expected, strict=True):
        assert_close(actual.numpy(), wanted, dtype, 16, scale=4)


@pytest.mark.parametrize(
    "shapes",
    [
        [(5, 4), (6, 4), (6, 3), (5, 6)],
        [(1, 5, 4), (3, 6, 4), (3, 6, 3), (3, 1, 6)],
        [(2, 3, 5, 4), (6, 4), (2, 1, 6, 3), (2, 1, 5, 1)],
        [(2, 1, 3, 5, 4), (7, 3, 6, 4), (2, 7, 3, 6, 3), (7, 1, 5, 6)],
        [(2, 3, 5, 4), (2, 1, 6, 4), (3, 6, 3), (1, 1)],
    ],
)
def test_attention_broadcasts(shapes):
    *operands, mask = [leaf(normal(shape, "float64", seed)) for seed, shape in enumerate(shapes)]
    q, k, v = operands
    y = gt.scaled_dot_product_attention(q, k, v, mask.detach())
    plain = gt.softmax(q @ k.mT / 2 + mask, -1) @ v
    for a, b in zip(*((z, *gt.grad((z * z).sum(), operands)) for z in (y, plain)), strict=True):
        assert_close(a.numpy(), b.numpy(), "float64", 64, scale=10)


def test_attention_needs_no_memory_for_the_scores(path):  # noqa: F811
    def peak(positions):
        q = leaf(normal((1, 1, positions, 8)))
        buffers.release()
        tracemalloc.start()
        gt.scaled_dot_product_attention(q, q, q, is_causal=True).sum().backward()
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(8)
    assert (peak(1024) < 1024 * 1024) == (path == "numba")


def test_a_back_end_may_decline_everything(monkeypatch):
    def run():
        x, weight = leaf(normal((2, 9, 8), "float64")), leaf(normal((8, 8), "float64", 1))
        y = gt.linear(gt.layer_norm(x, 8, weight[0], weight[1]), weight, weight[2])
        y = gt.scaled_dot_product_attention(y, x, gt.rms_norm(x, 8), is_causal=True)
        loss = gt.cross_entropy(y, gt.ones(2, 9, dtype=gt.int64), -1)
        return [z.numpy() for z in (loss, *gt.grad(loss, [x, weight]))]

    fused = run()
    clear_plans()
    monkeypatch.setattr(BACKEND, "fused", FusedBackend())
    for a, b in zip(fused, run(), strict=True):
        assert_close(a, b, "float64", 64)


@pytest.mark.parametrize("leading", [(120,), (2, 60)])
def test_the_gradients_of_a_large_linear_map(leading):
    arrays = normal((*leading, 150)), normal((70, 150), seed=1), normal((70,), seed=2)
    seed = normal((*leading, 70), seed=3)
    x, weight, g = (array.reshape(-1, array.shape[-1]) for array in wide(*arrays[:2], seed))
    operands = [leaf(array, "transposed") for array in arrays]
    found = gt.grad(gt.linear(*operands), operands, leaf(seed, "transposed").detach())
    expected = (g @ weight).reshape(*leading, 150), g.T @ x, g.sum(0)
    for actual, wanted in zip(found, expected, strict=True):
        assert_close(actual.numpy(), wanted, "float32", 32, scale=11)


def test_rows_of_a_table_that_is_prefetched():
    table, picks = normal((20_000, 60)), np.random.default_rng(0).integers(0, 20_000, 300)
    x = gt.tensor(table, requires_grad=True)
    rows = x[gt.from_numpy(picks)]
    np.testing.assert_array_equal(rows.numpy(), table[picks])
    rows.sum().backward()
    np.testing.assert_array_equal(x.grad[:, 59].numpy(), np.bincount(picks, minlength=20_000))
    with pytest.raises(gt.OutOfRangeError):
        gt.embedding(x, gt.from_numpy(picks << 40))


def test_looked_up_rows_are_added_to_the_gradient_so_far():
    x, seed = gt.zeros(700, 100, requires_grad=True), gt.ones(700, 100)
    picks = [np.random.default_rng(i).integers(0, 700, n) for i, n in enumerate([300, 5, 400, 200])]
    parts = [x[gt.from_numpy(each)] for each in picks] + [x + 0]
    (found,) = gt.autograd.grad(parts, [x], [gt.ones_like(part) for part in parts[:-1]] + [seed])
    counts = 1 + np.bincount(np.concatenate(picks), minlength=700)
    np.testing.assert_array_equal(found.numpy(), counts[:, None].repeat(100, 1))
    assert bool((seed == 1).all())


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("axis", [0, 1])
def test_sums_of_16_bit_floats_that_lie_apart(axis, dtype):
    array = normal((300, 2100), dtype)
    x, (values,) = leaf(array).detach()[:, 3:-4], wide(array[:, 3:-4])
    assert_close(x.sum(axis).numpy(), values.sum(axis), dtype, scale=10)


@pytest.mark.parametrize("shape", [(2, 2, 17_000), (2, 1, 17_000), (17_000,), (2, 2, 1), ()])
def test_rows_are_added_in_place_from_values_that_broadcast(shape):
    picks, values = np.array([[2, 0], [2, 2]], np.int32), np.asarray(normal(shape))
    x, expected = gt.ones(3, 17_000), np.ones((3, 17_000))
    np.add.at(expected, picks, values)
    x.index_put_((gt.from_numpy(picks),), gt.from_numpy(values), accumulate=True)
    assert_close(x.numpy(), expected, "float32", scale=4)
