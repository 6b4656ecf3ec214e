"""Scatters and gathers along an axis on both paths, against Python loops."""

import operator

import numpy as np
import pytest

import gradten as gt
from gradten._backend.cpu import BACKEND
from gradten._core.dispatch import clear_plans
from tests.backend.support import laid_out, normal, type_of
from tests.backend.support import path as path

COMBINE = {"put": lambda old, new: new, "sum": operator.add, "amax": max}


@pytest.fixture(autouse=True)
def fresh_plans(path):
    clear_plans()
    yield
    clear_plans()


@pytest.mark.parametrize("layout", ["contiguous", "transposed", "reversed", "broadcast"])
@pytest.mark.parametrize(
    ("shape", "axis", "picks"), [((5,), 0, 9), ((7, 4), 1, 1), ((3, 300), 0, 4), ((2, 3, 5), 1, 6)]
)
def test_each_value_meets_its_place_in_order(shape, axis, picks, layout):
    picked = (*shape[:axis], picks, *shape[axis + 1 :])
    index = np.random.default_rng(0).integers(0, shape[axis], picked)
    if layout == "broadcast":
        index = np.broadcast_to(index.astype("int32")[..., :1], picked)
    else:
        index = laid_out(index, layout)
    x, source = (laid_out(normal(each, seed=len(each)), layout) for each in (shape, picked))
    for table in x, (x * 1e6).astype("int64"):
        gathered = BACKEND.gather(type_of(table), type_of(index), axis)(table, index)
        np.testing.assert_array_equal(gathered, np.take_along_axis(table, index, axis), strict=True)
    for how, combine in COMBINE.items():
        expected = x.copy()
        for at in np.ndindex(picked):
            place = (*at[:axis], index[at], *at[axis + 1 :])
            expected[place] = combine(expected[place], source[at])
        kernel = BACKEND.slicing.scatter(type_of(x), type_of(index), axis, how)
        np.testing.assert_array_equal(kernel(x, source, index), expected, strict=True)


@pytest.mark.parametrize("bad", [-1, 3, 2**40])
@pytest.mark.parametrize(
    "write",
    [
        "x.scatter_(0, index, values)",
        "x.scatter_add_(0, index, values)",
        "x.scatter_reduce_(0, index, values, 'amax')",
        "x.index_add_(0, index[:, 1], values)",
        "x.index_reduce_(0, index[:, 1], values, 'mean', include_self=False)",
    ],
)
def test_a_bad_index_is_named_and_nothing_is_written(write, bad):
    x, index, values = gt.zeros(3, 2), gt.tensor([[0, 1], [2, bad], [1, 0]]), gt.ones(3, 2)
    with pytest.raises(gt.OutOfRangeError, match=f"index {bad} is out of range for size 3"):
        eval(write, {"x": x, "index": index, "values": values})
    assert not x.any()


def test_any_number_of_threads_gives_the_same_bits():
    gt.manual_seed(0)
    x, index = gt.randn(8, 512, requires_grad=True), gt.randint(0, 8, (200, 512))
    values, before, found = gt.randn(200, 512), gt.get_num_threads(), []
    try:
        for count in 1, 3:
            gt.set_num_threads(count)
            results = (
                x.scatter_add(0, index, values),
                gt.grad((x.gather(0, index) * values).sum(), x),
            )
            found.append([y.numpy().tobytes() for y in results])
    finally:
        gt.set_num_threads(before)
    assert found[0] == found[1]
