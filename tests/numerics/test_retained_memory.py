"""What is kept between calls is bounded in bytes, however many sizes a program meets."""

import gc
import tracemalloc

import pytest

import gradten as gt
from gradten._backend.cpu import buffers
from gradten._backend.retention import LARGEST_CONSTANT
from gradten._core import plan_cache
from gradten._core.dispatch import clear_plans
from gradten._core.plans import OPERATIONS

BOUND = 2 << 20


@pytest.fixture
def small_caches(monkeypatch):
    monkeypatch.setattr(plan_cache, "BYTES_PER_CACHE", BOUND // 2)
    monkeypatch.setattr(plan_cache, "BYTES_IN_ALL", BOUND)
    clear_plans()


def growth(function, sizes):
    """The bytes that calls on all but the first size leave behind."""
    function(sizes[0])
    tracemalloc.start()
    try:
        for size in sizes[1:]:
            function(size)
        buffers.release()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "call",
    [
        "gt.interpolate(x, scale_factor=2.0, mode='linear')",
        "gt.interpolate(x, scale_factor=1.5)",
        "gt.adaptive_avg_pool1d(x, 7)",
        "gt.adaptive_max_pool1d(x, 7)",
        "gt.avg_pool1d(x, 2, 1)",
        "gt.layer_norm(x, x.shape[-1])",
    ],
)
def test_tables_of_many_lengths_are_not_all_kept(call, small_caches):
    def run(length):
        x = gt.parameter(gt.ones(1, 1, length))
        eval(call, {"gt": gt, "x": x}).sum().backward()

    assert growth(run, range(50_000, 50_025)) < 2 * BOUND


def test_a_large_table_is_not_kept_at_all():
    def run(length):
        return gt.interpolate(gt.ones(1, 1, 2), length)[0, 0, -1].item()

    assert growth(run, [20_000, LARGEST_CONSTANT // 4]) < LARGEST_CONSTANT // 8
    assert run(LARGEST_CONSTANT // 4) == 1


def test_the_number_of_plans_is_bounded_over_all_operations(small_caches):
    for size in range(1, 150):
        x = gt.ones(size)
        assert (x.exp().log() + x.abs() * x.neg()).sum().item() == pytest.approx(0, abs=1e-3)
    assert 0 < sum(op.plan.cache_info().currsize for op in OPERATIONS) <= BOUND // 6000
