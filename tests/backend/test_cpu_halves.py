"""Conversions, and the kernels that read and write 16-bit floats directly, against NumPy."""

import numpy as np
import pytest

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
