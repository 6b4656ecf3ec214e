"""Refusals, symbolic shapes, precision, and what the operation table is too small to reach."""

import re

import numpy as np
import pytest

import gradten as gt
from gradten._rules.common.values import Unknown
from tests.ops.specs import RULES, shown, size, spec


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("x.amax('featur')", gt.ShapeError, "did you mean 'feature'?"),
        ("gt.zeros(2, 0).amin(1)", gt.ShapeError, "amin: there is nothing to pick"),
        ("gt.zeros(0).max()", gt.ShapeError, "max: there is nothing to pick"),
        ("gt.zeros(0).median(0)", gt.ShapeError, "median: there is nothing to pick"),
        ("gt.zeros(0).norm(np.inf)", gt.ShapeError, "norm: there is nothing to pick"),
        ("x.argmax((0, 1))", gt.ShapeError, "argmax: dim must be one name or index"),
        ("x.max(0.5)", gt.ShapeError, "max: a dim is selected by a name or an index"),
        ("x.max(n)", gt.DTypeError, "max: dtypes differ"),
        ("x.min(keepdim=True)", gt.ArgumentError, "min: keepdim needs a dim"),
        ("x.min(other=3)", gt.ArgumentError, "min: other must be a tensor"),
        ("n.var()", gt.DTypeError, "var: input must have a float dtype"),
        ("x.std(correction=0, unbiased=True)", gt.ArgumentError, "are both given"),
        ("x.var(False)", gt.ShapeError, "var: a dim is selected by a name or an index"),
        ("x.logsumexp(None)", gt.ShapeError, "logsumexp: dim must be"),
        ("x.to_sparse().cumsum(0)", gt.LayoutError, "cumsum: expected a dense tensor"),
        ("gt.sort([2, 1], 0)", gt.ArgumentError, "sort: input must be a tensor"),
        ("x.sort(0, 1)", gt.ArgumentError, "descending must be True or False"),
        ("x.topk(4, 'feature')", gt.ShapeError, "k is 4, but the dim holds only feature=3"),
        ("x.topk(-1, 0)", gt.ShapeError, "cannot be negative"),
        ("x.norm('feature')", gt.ArgumentError, "write dim='feature'"),
        ("gt.normalize(x, dim=0, eps=-1)", gt.ArgumentError, "eps must be at least 0"),
        ("gt.cosine_similarity(x, gt.ones(2, 1), 1)", gt.ShapeError, "lengths differ"),
        ("gt.cosine_similarity(x, gt.ones(3), 0)", gt.ShapeError, "x2 must have at least 2"),
        ("gt.cosine_similarity(x.sum(), x.sum(), 0)", gt.ShapeError, "cosine_similarity: no dim 0"),
        ("gt.cdist(x, x.mT)", gt.ShapeError, "cdist: last dims differ: feature=3 and batch=2"),
        ("gt.searchsorted(x, gt.ones(3, 1))", gt.ShapeError, "the dims before the last differ"),
        ("gt.searchsorted(n, 0.5)", gt.DTypeError, "a float scalar needs a float tensor"),
        ("gt.searchsorted(n, n, right=True, side='left')", gt.ArgumentError, "side is 'left'"),
        ("n.bincount()", gt.OutOfRangeError, "bincount: values cannot be negative, got -1"),
        ("n.abs().bincount(gt.ones(2))", gt.ShapeError, "bincount: "),
        ("n.abs().bincount([1, 2, 3])", gt.ArgumentError, "weights must be a tensor"),
        ("gt.tensor([2**62]).bincount()", gt.AllocationError, "bincount: cannot allocate"),
        ("gt.dot(x, x)", gt.ShapeError, "dot: input must have 1 dim"),
        ("gt.mm(x, x)", gt.ShapeError, "mm: inner dims differ"),
        ("gt.bmm(gt.ones(1, 2, 2), gt.ones(3, 2, 2))", gt.ShapeError, "batch dims differ: 1 and 3"),
        ("gt.trace(n)", gt.ShapeError, "trace: input must have 2 dims"),
        ("x.multinomial(4)", gt.ShapeError, "pass replacement=True"),
        ("x.multinomial(1, generator=0)", gt.ArgumentError, "must be a gt.Generator"),
        ("gt.tensor([1.0, -2.0]).multinomial(1)", gt.ArgumentError, "a weight is negative: -2"),
        ("gt.tensor([1.0, np.nan]).multinomial(1)", gt.ArgumentError, "a weight is NaN"),
        ("gt.tensor([1.0, np.inf]).multinomial(1)", gt.ArgumentError, "a weight is infinite"),
        ("gt.tensor([[1.0], [0.0]]).multinomial(1, True)", gt.ArgumentError, "of a row are 0"),
        ("gt.tensor([1.0, 0.0]).multinomial(2)", gt.ArgumentError, "only 1 can be drawn"),
        ("gt.normalize(x)", TypeError, "dim"),
        ("x.sort()", TypeError, "dim"),
        ("x.topk(1)", TypeError, "dim"),
    ],
)
def test_bad_input_is_refused(call, error, words):
    names = {"gt": gt, "np": np, "x": gt.ones(batch=2, feature=3), "n": gt.tensor([-1, 0, 4])}
    with pytest.raises(error, match=re.escape(words)):
        eval(call, names)


@pytest.mark.parametrize(
    ("name", "shapes", "options", "expected"),
    [
        ("argmax", ["*batch seq vocab"], {"dim": "vocab"}, "[*batch, seq]"),
        ("var", ["*batch d"], {"dim": -1, "keepdim": True}, "[*batch, 1]"),
        ("cumsum", ["*batch d"], {"dim": Unknown(int)}, "[*batch, d]"),
        ("topk", ["*batch vocab"], {"k": size("k"), "dim": -1}, "[*batch, vocab=k]"),
        ("topk", ["batch d"], {"k": 2, "dim": Unknown(int)}, "[batch=?, ?]"),
        ("max", ["batch seq"], {"dim": "seq"}, "[batch]"),
        ("multinomial", ["batch vocab"], {"num_samples": 1}, "[batch, 1]"),
        ("cdist", ["*batch n d", "m d"], {}, "[*batch, n, m]"),
        ("cosine_similarity", ["*batch d", "*batch d"], {"dim": -1}, "[*batch]"),
        ("bmm", ["...", "b k m"], {}, "[b, ?, m]"),
        ("outer", ["seq", "d//2"], {}, "[seq, d//2]"),
        ("unique", ["n"], {}, "[?]"),
    ],
)
def test_rules_keep_what_is_known(name, shapes, options, expected):
    result = RULES[name](*map(spec, shapes), **options)
    assert {shown(x) for x in (result if isinstance(result, tuple) else [result])} == {expected}


@pytest.mark.parametrize("dtype", ["float32", "float16", "int32", "uint8", "bool"])
@pytest.mark.parametrize("descending", [False, True])
def test_large_sorts_are_stable(dtype, descending):
    """From a few thousand elements on, the CPU sorts narrow dtypes in another way."""
    values = np.random.default_rng(0).integers(-9, 9, (700, 4)).astype(dtype)
    if values.dtype.kind == "f":
        values[::50], values[1::50], values[2::50], values[3::50] = np.nan, -0.0, -np.inf, -np.nan
    keys = np.nan_to_num(values.astype(np.float64), nan=99, neginf=-999)
    expected = np.argsort(-keys if descending else keys, 0, kind="stable")
    x = gt.from_numpy(values)
    np.testing.assert_array_equal(x.argsort(0, descending).numpy(), expected)
    for k in (1, 40, 700):
        np.testing.assert_array_equal(x.topk(k, 0, descending).indices.numpy(), expected[:k])
    if values.dtype.kind in "iu" and not descending:
        np.testing.assert_array_equal(x.median(0).indices.numpy(), expected[349])


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "bool"])
@pytest.mark.parametrize("name", ["amax", "amin"])
def test_extremes_of_many_short_rows(dtype, name):
    values = np.random.default_rng(0).integers(-2, 3, (20, 30, 5)).astype(dtype)
    if values.dtype.kind == "f":
        values.flat[::37] = np.nan
    found = getattr(gt, name)(gt.from_numpy(values), -1, True).numpy()
    np.testing.assert_array_equal(found, getattr(np, name)(values, -1, keepdims=True), strict=True)


@pytest.mark.parametrize("length", range(1, 10))
@pytest.mark.parametrize("side", ["left", "right"])
def test_each_row_is_searched_as_numpy_does(length, side):
    rows = np.sort(np.random.default_rng(length).integers(0, 6, (3, length)))
    keys = np.tile(np.arange(-1, 7), (3, 1))
    found = gt.searchsorted(gt.from_numpy(rows), gt.from_numpy(keys), side=side)
    assert found.tolist() == [np.searchsorted(row, keys[0], side).tolist() for row in rows]


def test_totals_do_not_stall():
    assert gt.ones(1000, dtype=gt.bfloat16).cumsum(0).max().item() == 1000
    assert gt.tensor([2.0**24, 1, 1, 1, 1]).cumsum(0).max().item() == 2**24 + 4
    assert gt.full((4,), 300.0, dtype=gt.float16).norm().item() == 600


def test_a_result_does_not_follow_a_write_to_its_input():
    for x in (gt.ones(()), gt.ones(1)):
        results = [x.amax(), x.prod(), x.cumsum(0), x.median(), x.norm(1), x.sort(0).values]
        x.assign(x * 5)
        assert [y.item() for y in results] == [1] * len(results)


WEIGHTS = np.array([1.0, 0.0, 2.0, 5.0])
DRAWS = 4000


def _assert_frequencies(drawn, probabilities):
    frequencies = np.bincount(drawn, minlength=len(probabilities)) / DRAWS
    np.testing.assert_allclose(frequencies, probabilities, atol=0.03)
    assert not frequencies[probabilities == 0].any()


def test_draws_with_replacement_follow_the_weights():
    drawn = gt.multinomial(gt.from_numpy(WEIGHTS * 3e307), DRAWS, True, generator=gt.Generator(0))
    _assert_frequencies(drawn.numpy(), WEIGHTS / WEIGHTS.sum())


@pytest.mark.parametrize("samples", [1, 3])
def test_draws_without_replacement_follow_the_remaining_weights(samples):
    rows = gt.from_numpy(np.tile(WEIGHTS, (DRAWS, 1)))
    drawn = gt.multinomial(rows, samples, generator=gt.Generator(0)).numpy()
    first = WEIGHTS / WEIGHTS.sum()
    _assert_frequencies(drawn[:, 0], first)
    if samples > 1:
        odds = first / (1 - first)
        _assert_frequencies(drawn[:, 1], first * (odds.sum() - odds))
        assert (np.sort(drawn) == [0, 2, 3]).all()


def test_draws_follow_the_generator():
    a, b, c = (gt.ones(50).multinomial(9, generator=gt.Generator(seed)) for seed in (1, 1, 2))
    assert a.tolist() == b.tolist() != c.tolist()
