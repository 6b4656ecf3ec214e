"""Sorting, selecting, searching, scans and distances on both paths, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradten as gt
from gradten._core.dispatch import clear_plans
from tests.backend.support import laid_out, normal
from tests.backend.support import path as path

DTYPES = ["float32", "float64", "int64"]
SPECIAL = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-42, -1e-42]


@pytest.fixture(autouse=True)
def fresh_plans(path):
    clear_plans()
    yield
    clear_plans()


def awkward(shape, dtype):
    """Values with ties, with neighbours that differ in the last bit, and with the extremes."""
    rng = np.random.default_rng(sum(shape))
    if dtype.startswith("float"):
        few = np.array([*SPECIAL, 1.0, np.nextafter(np.array(1, dtype), 2)], dtype)
        many = rng.normal(size=shape).astype(dtype)
    else:
        limits = np.iinfo(dtype)
        few = np.array([limits.min, limits.min + 1, limits.max - 1, limits.max, 0], dtype)
        many = rng.integers(-50, 50, shape, dtype)
    return np.where(rng.random(shape) < 0.1, rng.choice(few, shape), many)


def tensor(array):
    return gt.from_numpy(array, copy=False)


def stable_order(x, axis, descending):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if descending else ranks, axis, kind="stable")


@pytest.mark.parametrize("dtype", [*DTYPES, "float16", "int8"])
@pytest.mark.parametrize(("shape", "axis"), [((500, 5), 1), ((2, 70, 17), 1), ((3, 1101), 1)])
def test_selections_follow_the_stable_order(shape, axis, dtype):
    for x in awkward(shape, dtype), np.sort(awkward(shape, dtype), axis), np.ones(shape, dtype):
        size = shape[axis]
        for descending in True, False:
            order = stable_order(x, axis, descending)
            assert_array_equal(tensor(x).argsort(axis, descending), order)
            for k in {1, 4, min(size, 40), min(size, 128), size // 5, size - 1}:
                assert_array_equal(tensor(x).topk(k, axis, descending).indices, order[:, :k])
        for k in 1, 3, size // 2, size:
            assert_array_equal(tensor(x).kthvalue(k, axis).indices, order[:, k - 1])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", ["contiguous", "transposed", "reversed"])
@pytest.mark.parametrize(("shape", "axis"), [((3, 300), 1), ((9, 300), 0), ((2, 7, 37), 1)])
def test_extremes_are_found_where_a_loop_finds_them(shape, axis, layout, dtype):
    x = laid_out(awkward(shape, dtype), layout)
    for name, beats in ("max", np.greater_equal), ("min", np.less_equal):
        assert_array_equal(getattr(tensor(x), f"arg{name}")(axis), getattr(x, f"arg{name}")(axis))
        lines = np.moveaxis(x, axis, 0)
        best, places = lines[0], np.zeros(lines.shape, int)
        for i, line in enumerate(lines):
            leads = beats(line, best) | (line != line)
            best, places[i] = np.where(leads, line, best), np.where(leads, i, places[i - 1])
        found = getattr(tensor(x), f"cum{name}")(axis).indices
        assert_array_equal(found, np.moveaxis(places, 0, axis))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("length", [1, 2, 7, 64, 333])
def test_searches_and_sets_agree_with_numpy(length, dtype):
    table, x = awkward((2, length), dtype), awkward((2, 700), dtype)
    table = np.sort(np.where(table == table, table, 0))
    for side in "left", "right":
        expected = [np.searchsorted(*pair, side) for pair in zip(table, x, strict=True)]
        assert_array_equal(gt.searchsorted(tensor(table), tensor(x), side=side), expected)
    assert_array_equal(gt.isin(tensor(x), tensor(x[:, :length])), np.isin(x, x[:, :length]))
    values, counts = tensor(x).unique(return_counts=True)
    again, inverse = tensor(x).unique(return_inverse=True)
    expected = np.unique(x, return_counts=True, equal_nan=False)
    assert_array_equal(values, expected[0])
    assert_array_equal(counts, expected[1])
    assert_array_equal(again[inverse], x)


@pytest.mark.parametrize("order", [(0, 2, 1), (2, 0, 1), (2, 1, 0)])
@pytest.mark.parametrize("dims", [(0,), (1,), (2,), (0, 2), (0, 1, 2)])
def test_a_permuted_tensor_is_reduced_along_its_own_dims(order, dims):
    x = normal((3, 37, 5)).transpose(order)
    for ours, theirs in ("sum", np.sum), ("amax", np.max), ("std", np.std):
        y = getattr(tensor(x), ours)(dims, **({"correction": 0} if ours == "std" else {}))
        assert_allclose(y, theirs(x.astype(float), dims), 1e-5, 1e-5)


@pytest.mark.parametrize("shape", [(300, 1100), (3, 2200), (1, 40)])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_slice_is_reduced_where_it_lies(shape, axis):
    whole = 1 + normal(shape) / 64
    for x in whole[:, 3:], whole[::-2, :-1], np.broadcast_to(whole[0], shape), whole[:, ::2]:
        for name in "mean", "amin", "prod":
            expected = getattr(np, name)(x.astype(float), axis)
            assert_allclose(getattr(tensor(x), name)(axis), expected, 2e-5)


@pytest.mark.parametrize(("shape", "axis"), [((7, 45), 1), ((5, 2, 3), 2), ((2, 9, 300), 1)])
def test_running_totals_agree_with_numpy(shape, axis):
    x = normal(shape)
    x.flat[7] = 0
    assert_allclose(tensor(x).cumprod(axis), x.astype(float).cumprod(axis), 1e-6, 1e-37)
    counts = (x * 9).astype(int)
    assert_array_equal(tensor(counts).cumsum(axis), counts.cumsum(axis))
    x = awkward(shape, "float32")
    with np.errstate(invalid="ignore"):
        expected = np.logaddexp.accumulate(x.astype(float), axis)
    assert_allclose(tensor(x).logcumsumexp(axis), expected, 1e-6, 1e-12)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_running_product_comes_back_from_beyond_float64(axis):
    exponents = np.repeat([[-100, 100], [100, -100], [-60, 60]], 12, 1)
    x = np.moveaxis(2.0**exponents, 1, axis).astype("float32")
    assert_array_equal(np.take(tensor(x).cumprod(axis).numpy(), -1, axis), [1, 1, 1])
    factors = tensor(1 + normal((5, 37)) / 8).requires_grad_()
    factors.cumprod(axis).sum().backward()
    wide = factors.detach().numpy().astype(float)
    later = np.flip(np.flip(wide.cumprod(axis), axis).cumsum(axis), axis)
    assert_allclose(factors.grad, later / wide, 1e-6)


@pytest.mark.parametrize("scale", [1, 1e-30, 1e30])
@pytest.mark.parametrize(("n", "m", "width"), [(27, 70, 3), (41, 2, 133)])
def test_distances_and_their_gradients_hold_at_any_scale(n, m, width, scale):
    a, b = normal((2, n, width)) * scale, normal((m, width), seed=1) * scale
    a[0, 1], weights = b[0], normal((2, n, m), seed=2)
    gaps = a[:, :, None].astype(float) - b
    expected = np.linalg.norm(gaps, axis=-1)
    shares = gaps * (weights / np.where(expected, expected, 1))[..., None]
    left, right = (gt.tensor(each, requires_grad=True) for each in (a, b))
    y = gt.cdist(left, right)
    y.backward(tensor(weights))
    assert_allclose(y.detach(), expected, 1e-6)
    assert_allclose(left.grad, shares.sum(2), 1e-4, 1e-5)
    assert_allclose(right.grad, -shares.sum((0, 1)), 1e-4, 1e-5)


@pytest.mark.parametrize("layout", ["contiguous", "transposed", "broadcast"])
def test_masks_and_indices_pick_what_numpy_picks(layout):
    x, mask = laid_out(normal((4, 5, 37)), layout), normal((4, 5, 37), seed=1) > 0
    assert_array_equal(tensor(mask).nonzero(), np.argwhere(mask))
    rows = np.array([3, 0, 3, 1, 2, 2])
    whole = slice(None)
    for key in (mask,), (mask[..., 0],), (rows,), (rows, rows), (whole, rows), (..., rows):
        source = tensor(x).requires_grad_()
        y = source[tuple(tensor(i) if isinstance(i, np.ndarray) else i for i in key)]
        assert_array_equal(y.detach(), x[key])
        y.backward(y.detach())
        expected = np.zeros(x.shape)
        np.add.at(expected, key, x[key])
        assert_allclose(source.grad, expected, 1e-6)
    assert_array_equal(tensor(np.tile(rows, 9)).bincount(), np.bincount(rows) * 9)


@pytest.mark.parametrize("bad", [-1, 2048, 2**40])
@pytest.mark.parametrize(
    "call",
    [
        "x.scatter_add_(1, index, x + 1)",
        "x.scatter_(0, index, 1)",
        "x.index_add_(0, index[:, 6], x + 1)",
        "x.index_put_((index, index), x + 1, True)",
        "x[index * 0, index]",
        "x[:, index[:, 6]]",
    ],
)
def test_a_bad_index_among_many_threads_writes_nothing(call, bad):
    x, index, before = gt.zeros(64, 2048), gt.ones(64, 2048).long(), gt.get_num_threads()
    index[50, 6] = bad
    gt.set_num_threads(3)
    try:
        with pytest.raises(gt.OutOfRangeError, match=f"index {bad} is out of range"):
            eval(call, {"x": x, "index": index})
    finally:
        gt.set_num_threads(before)
    assert not x.any()


@pytest.mark.parametrize("period", [1, 2, 19, 70001])
def test_a_long_median_is_right_whatever_its_sample_shows(period):
    x = np.random.default_rng(0).normal(size=80000)
    x[::period] += 50
    for each in x, x.round(), np.sort(x), x.astype("int32"):
        assert gt.median(gt.tensor(each)).item() == np.sort(each)[39999]
    x[7] = np.nan
    assert gt.median(gt.tensor(x)).isnan()
