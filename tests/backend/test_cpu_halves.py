"""Conversions, and the kernels that read and write 16-bit floats directly, against NumPy."""

import numpy as np
import pytest

import gradten as gt
from gradten._backend.common import numpy_dtype
from gradten._backend.cpu import BACKEND, copying, numba_matmul, pool, threads
from gradten._backend.protocol import ArrayType
from tests.backend.support import assert_close, laid_out, normal, type_of

HALVES = ["bfloat16", "float16"]


def assert_same(actual, expected):
    assert actual.dtype == expected.dtype
    with np.errstate(all="ignore"):
        actual, expected = actual.astype("float64"), expected.astype("float64")
    np.testing.assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


@pytest.mark.parametrize("dtype", HALVES)
def test_every_16_bit_float_is_widened_and_every_tie_is_rounded_to_even(dtype):
    assert pool.TASK_ELEMENTS  # Conversions are compiled only once the pool is loaded.
    every = np.arange(1 << 16, dtype=np.uint16).view(numpy_dtype(dtype))
    with np.errstate(all="ignore"):
        wide = every.astype("float32")
        ties = (wide[:-1] / 2 + wide[1:] / 2).view(np.uint32)
        near = np.concatenate([ties - 1, ties, ties + 1]).view(np.float32)
        finer = near.astype("float64") * (1 + 2.0**-40)
        assert_same(BACKEND.astype(every, "float32"), wide)
        for x in near, finer:
            assert_same(BACKEND.astype(x, dtype), x.astype(every.dtype))


@pytest.mark.parametrize(
    ("source", "target"),
    [("float32", "bfloat16"), ("int64", "float32"), ("float32", "uint8"), ("int32", "bool")],
)
def test_conversions_of_any_layout(source, target):
    x = np.random.default_rng(0).uniform(0, 200, (301, 259)).astype(numpy_dtype(source))
    expected = x.astype(numpy_dtype(target))
    assert copying._converter(x.shape, x.dtype, x.shape, expected.dtype)
    for layout in "contiguous", "transposed", "reversed", "stepped", "unaligned":
        assert_same(BACKEND.astype(laid_out(x, layout), target), expected)
        into = laid_out(np.zeros_like(expected), layout)
        assert_same(copying.copy_into(into, x[7]), np.broadcast_to(expected[7], x.shape))
    assert_same(BACKEND.astype(x.astype(x.dtype.newbyteorder()), target), expected)


PRODUCTS = [
    ((53, 300), (300, 275)),
    ((510, 1061), (1061, 35)),
    ((1, 131), (131, 70)),
    ((3, 203), (203, 45)),
    ((9, 1), (1, 17)),
    ((21, 40), (40, 1)),
    ((3, 1, 11, 19), (2, 19, 35)),
    ((2, 4, 130), (2, 130, 9)),
]


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(("left", "right"), PRODUCTS)
def test_products_are_summed_in_float32_and_rounded_once(left, right, dtype):
    a, b, bias = normal(left, dtype), normal(right, dtype, 1), normal(right[-1:], dtype, 2)
    expected = a.astype("float64") @ b.astype("float64") + bias.astype("float64")
    kernel = numba_matmul.matmul(type_of(a), type_of(b), ArrayType(expected.shape, dtype))
    for first in "unaligned", "transposed", "reversed":
        for second in "unaligned", "transposed", "stepped":
            product = kernel(laid_out(a, first), laid_out(b, second), bias)
            assert_close(product, expected, dtype, scale=0.1)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("rows", [2, 9])
def test_a_product_of_odd_depth_ignores_what_lies_beside_its_operands(rows, dtype):
    def amid_nans(shape, order):
        memory = np.full([size + 2 for size in shape], np.nan, numpy_dtype(dtype), order)
        memory[1:-1, 1:-1] = 1
        return memory[1:-1, 1:-1]

    for orders in "CC", "CF", "FC", "FF":
        a, b = amid_nans((rows, 99), orders[0]), amid_nans((99, 21), orders[1])
        a[0, -1] = np.inf
        expected = np.full((rows, 21), 99, a.dtype)
        expected[0] = np.inf
        assert_same(numba_matmul.matmul(*map(type_of, (a, b, expected)))(a, b), expected)


@pytest.mark.parametrize("rows", [2, 130])
def test_a_product_has_the_same_bits_on_any_number_of_threads(rows):
    a, b = normal((rows, 600), "bfloat16"), normal((300, 600), "bfloat16", 1).T
    kernel = numba_matmul.matmul(type_of(a), type_of(b), ArrayType((rows, 300), "bfloat16"))
    before, products = threads.get_num_threads(), set()
    try:
        for count in 1, 2, 3:
            threads.set_num_threads(count)
            products.add(kernel(a, b).tobytes())
    finally:
        threads.set_num_threads(before)
    assert len(products) == 1


def tensor(shape, dtype, seed=0):
    return gt.tensor(normal(shape, seed=seed)).to(getattr(gt, dtype))


def assert_rounded(actual, expected, dtype, scale=0.01):
    assert_close(actual.detach().numpy(), expected.detach().numpy(), dtype, scale=scale)


def test_norms_and_cross_entropy_round_only_their_results():
    labels = gt.arange(250) % 75 - 1

    def results(dtype):
        x, weight = (tensor(shape, "bfloat16", 1).to(dtype) for shape in ((250, 75), (75,)))
        x, weight = (x + 0).requires_grad_(), weight.requires_grad_()
        y = gt.layer_norm(x, (75,), weight)
        loss = gt.cross_entropy(x, labels, dim=1, ignore_index=-1)
        seed = tensor(y.shape, "bfloat16", 2).to(dtype)
        gradients = gt.autograd.grad(y, (x, weight), seed)
        return y, loss, *gradients, *gt.autograd.grad(loss * 256, x)

    for actual, expected in zip(results(gt.bfloat16), results(gt.float32), strict=True):
        assert_rounded(actual, expected, "bfloat16")


@pytest.mark.parametrize("width", [48, 20])
def test_attention_of_few_queries(width):
    shapes = (2, 4, 3, 40), (2, 2, 150, 40), (2, 2, 150, width)
    operands = [tensor(shape, "bfloat16", seed) for seed, shape in enumerate(shapes)]
    mask = tensor((3, 150), "float32") < 1
    actual, expected = (
        gt.scaled_dot_product_attention(*given, mask, enable_gqa=True)
        for given in (operands, [x.float() for x in operands])
    )
    assert_rounded(actual, expected, "bfloat16")


@pytest.mark.parametrize("dtype", HALVES)
def test_a_step_keeps_the_master_copy_unless_the_parameter_was_changed(dtype):
    p = gt.nn.Parameter(gt.ones(20_003, dtype=getattr(gt, dtype)))
    optimizer = gt.optim.SGD([p], lr=2.0**-13)
    for step in range(64):
        p.grad = gt.ones_like(p)
        optimizer.step()
        if step == 31:
            with gt.no_grad():
                p[-2:] = 0.5
    assert set(p[:-2].tolist()) == {1 - 2.0**-7}
    assert p[-2:].tolist() == [0.5 - 2.0**-8] * 2


def test_arithmetic_on_few_bfloat16s_is_rounded_from_float32():
    bits = np.random.default_rng(0).integers(0, 1 << 16, (2, 1000), np.uint16)
    a, b = gt.from_numpy(bits.view(numpy_dtype("bfloat16"))).unbind(0)
    for operation in gt.add, gt.sub, gt.mul, gt.div:
        assert_same(operation(a, b).numpy(), operation(a.float(), b.float()).bfloat16().numpy())
