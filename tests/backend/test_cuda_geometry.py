"""Launch arithmetic, at sizes far beyond what the kernel tests can afford."""

import itertools
import math

import numpy as np
import pytest

from gradten._backend.cuda import geometry
from gradten._backend.cuda.geometry import Walk

SIZES = sorted({2**power + step for power in range(18) for step in (-1, 0, 1)} - {0} | {768, 50257})


def assert_valid(launch):
    assert 0 < launch.blocks < 2**31
    assert math.prod(launch.threads) in range(32, 1025, 32)


def offsets(shape, strides):
    return [int(np.dot(at, strides)) for at in np.ndindex(shape)]


def test_collapsing_keeps_the_order_of_elements():
    rng = np.random.default_rng(0)
    for _ in range(300):
        shape = tuple(rng.integers(1, 4, rng.integers(1, 5)).tolist())
        dense = np.array(np.empty(shape, np.uint8).strides)
        strides = [tuple(dense * rng.choice([1, 1, 1, 0, -1, 2], len(shape))) for _ in range(2)]
        walk = geometry.collapse(shape, strides)
        for before, after in zip(strides, walk.strides, strict=True):
            assert offsets(walk.sizes, after) == offsets(shape, before)


def test_collapsing_merges_all_that_it_can():
    dense, bias = (12, 12, 4, 1), geometry.broadcast_strides((4,), (1,), 4)
    assert geometry.collapse((2, 1, 3, 4), [dense, (0,) * 4]) == Walk((24,), ((1,), (0,)))
    assert geometry.collapse((2, 1, 3, 4), [dense, bias]) == Walk((6, 4), ((4, 1), (0, 1)))


@pytest.mark.parametrize(
    ("walk", "itemsizes", "addresses", "width"),
    [
        (Walk((1001,), ((1,), (1,))), (4, 4), (0, 16), 4),
        (Walk((1001,), ((1,), (1,))), (2, 2), (0, 0), 8),
        (Walk((1001,), ((1,), (1,))), (1, 8), (2, 0), 2),
        (Walk((1001,), ((1,), (0,))), (4, 4), (0, 4), 4),
        (Walk((1001,), ((1,), (1,))), (4, 4), (0, 4), 1),
        (Walk((1001,), ((1,), (1,))), (4, 4), (8, 0), 1),
        (Walk((1001,), ((1,), (-1,))), (4, 4), (0, 0), 1),
        (Walk((5, 8), ((8, 1), (0, 1))), (4, 4), (0, 0), 4),
        (Walk((5, 8), ((8, 1), (1, 0))), (4, 4), (0, 0), 4),
        (Walk((5, 8), ((8, 1), (9, 1))), (4, 4), (0, 0), 1),
        (Walk((5, 6), ((8, 1), (0, 1))), (4, 4), (0, 0), 1),
    ],
)
def test_pack_width(walk, itemsizes, addresses, width):
    assert geometry.pack_width(walk, itemsizes, addresses) == width


@pytest.mark.parametrize("count", [1, 256, 257, 2**31 + 1, 2**38])
def test_a_flat_launch_covers_its_items_with_no_idle_block(count):
    launch = geometry.flat_launch(count)
    assert_valid(launch)
    assert 0 <= launch.blocks * launch.threads[0] - count < launch.threads[0]


@pytest.mark.parametrize("itemsize", [2, 4, 8])
def test_softmax_launches_meet_their_kernels_conditions(itemsize):
    for length, inner, aligned in itertools.product(SIZES, [1, 2, 33, 1024], [False, True]):
        outer = max(3, 2**33 // (length * inner))
        variant, launch = geometry.softmax_launch(outer, length, inner, itemsize, aligned)
        across, down = launch.threads
        assert_valid(launch)
        assert variant.packs >= 1
        assert variant.width == 1 or (aligned and variant.width * itemsize == 16)
        if variant.traversal == "columns":
            assert down.bit_count() == 1
            assert launch.blocks * across >= outer * inner
            continue
        assert inner == 1
        assert across.bit_count() == 1 if across <= 32 else down == 1
        assert 0 <= launch.blocks * down - outer < down
        if variant.traversal == "in_registers":
            assert length % variant.width == 0
            assert across * variant.packs * variant.width >= length


def test_row_launches_cover_every_row():
    for rows, width in itertools.product([1, 1000, 2**30], [0, *SIZES]):
        launch = geometry.row_launch(rows, width)
        assert_valid(launch)
        assert 0 <= launch.blocks * launch.threads[1] - rows < launch.threads[1]


@pytest.mark.parametrize(
    ("width", "strides", "address", "word"),
    [
        (8, (8, 1), 0, 16),
        (8, (8, 1), 8, 8),
        (8, (9, 1), 0, 4),
        (6, (8, 1), 0, 8),
        (8, (1, 8), 0, 4),
    ],
)
def test_row_word(width, strides, address, word):
    assert geometry.row_word(width, strides, 4, address) == word


@pytest.mark.parametrize("along", [False, True])
def test_each_pass_of_a_sum_covers_its_terms_and_shrinks_them(along):
    for outputs, terms in itertools.product([1, 3, 33, 4096], [0, *SIZES, 2**26]):
        lanes, chunks, launch = geometry.reduce_pass(outputs, terms, along)
        assert_valid(launch)
        assert lanes.bit_count() == 1
        assert chunks * lanes * geometry.REDUCE_RUN >= terms
        assert chunks == 1 or chunks <= terms // geometry.REDUCE_RUN
        assert launch.blocks == chunks * math.ceil(outputs / (geometry.THREADS // lanes))
