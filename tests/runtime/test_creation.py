"""What the table cannot say about new tensors: their distributions, seeds and memory."""

import numpy as np
import pytest
from scipy import stats

import gradten as gt

FLOATS = [gt.float16, gt.bfloat16, gt.float32, gt.float64]


def test_a_seed_fixes_a_stream_that_moves_on():
    def draw(**options):
        return [sample(3, **options).tolist() for sample in (gt.rand, gt.randn, gt.randn)]

    first = draw(generator=gt.Generator(1))
    assert first[1] != first[2]
    assert draw(generator=gt.Generator(2)) != first
    gt.manual_seed(1)
    gt.rand(1, generator=gt.Generator(1))
    assert draw() == first


@pytest.mark.parametrize("dtype", FLOATS)
def test_samples_have_their_distribution(dtype):
    uniform, normal = (
        sample(20_000, dtype=dtype, generator=gt.Generator(0)).to(gt.float64).numpy()
        for sample in (gt.rand, gt.randn)
    )
    assert 0 <= uniform.min() <= uniform.max() < 1
    assert stats.kstest(uniform, "uniform").statistic < 0.015
    assert stats.kstest(normal, "norm").statistic < 0.015


def test_randint_leaves_out_its_upper_bound():
    assert set(gt.randint(-2, 2, 200, generator=gt.Generator(0)).tolist()) == {-2, -1, 0, 1}
    assert set(gt.randint(255, 256, 9, dtype=gt.uint8).tolist()) == {255}


@pytest.mark.parametrize("make", [gt.tensor, gt.from_numpy])
@pytest.mark.parametrize("size", [2, 1 << 15])
def test_a_tensor_copies_its_array(make, size):
    array = np.ones(size, ">f8")
    x = make(array[::-1])
    array[0] = 5
    assert (x.dtype, set(x.tolist())) == (gt.float64, {1.0})
    assert not x.numpy().flags.writeable


def test_numpy_scalars_change_no_dtype():
    x = gt.ones(np.int64(2))
    for y in (x * np.float64(2), np.float64(2) * x, gt.elu(x * 2, np.float64(1))):
        assert (y.dtype, y.numpy().dtype, y.tolist()) == (gt.float32, np.float32, [2.0, 2.0])


def test_bounds_beyond_int64_are_fine_if_no_value_is():
    assert gt.arange(0, 3, 2**70).tolist() == [0]
    assert gt.arange(2**70, 2**70).tolist() == []
