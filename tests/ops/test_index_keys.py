"""`x[...]` against NumPy on generated keys, and its rule against the run time."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gradten as gt
from gradten._rules.common.extents import slice_size
from gradten._rules.common.values import Slice, Unknown
from gradten._rules.index.getitem import getitem
from gradten._spec import sizes
from gradten._spec.spec import Axis
from tests.ops.weakening import admits, map_specs, weaker_values, with_variables

NAMES = ("batch", None, "row", "column")


def slices(size):
    bound = st.none() | st.integers(-size - 1, size + 1)
    return st.builds(slice, bound, bound, st.sampled_from([None, None, 1, 2, 3, -1, -2]))


def arrays(elements, shape, dtype):
    count = int(np.prod(shape))
    lists = st.lists(elements, min_size=count, max_size=count)
    return lists.map(lambda values: np.array(values, dtype).reshape(shape))


@st.composite
def shapes_and_keys(draw):
    """In a key, an array stands for a tensor."""
    shape = tuple(draw(st.lists(st.sampled_from([2, 3, 4, 1, 0]), max_size=4)))
    key, axis = [], 0
    while axis < len(shape):
        size = shape[axis]
        kind = draw(st.sampled_from(["slice", "tensor", "int", "list", "mask", "new", "skip"]))
        span = 1
        if kind == "new":
            item, span = None, 0
        elif kind == "skip" and not any(item is ... for item in key):
            item, span = ..., draw(st.integers(0, len(shape) - axis))
        elif kind == "mask":
            span = draw(st.integers(0, min(2, len(shape) - axis)))
            item = draw(arrays(st.booleans(), shape[axis : axis + span], bool))
        elif kind == "int" and size:
            item = draw(st.integers(-size, size - 1))
        elif kind == "list" and size:
            item = draw(st.lists(st.integers(-size, size - 1), min_size=2, max_size=2))
        elif kind == "tensor" and size:
            block = draw(st.sampled_from([(2,), (), (1,), (3, 1), (3, 2)]))
            item = draw(arrays(st.integers(0, size - 1), block, np.int64))
        else:
            item = draw(st.just(slice(None)) | slices(size))
        key.append((item, axis))
        axis += span
    return shape, key


def starts_outside(item, size):
    """Whether a slice breaks what its rule assumes where sizes are not literals."""
    if not isinstance(item, slice) or (item.step or 1) < 0:
        return False
    start, stop = item.start or 0, size if item.stop is None else item.stop
    start, stop = max(start + size, 0) if start < 0 else start, stop + size if stop < 0 else stop
    return start >= size or start > stop


def described(item):
    if isinstance(item, gt.Tensor):
        return item._meta.spec
    if isinstance(item, slice):
        return Slice(item.start, item.stop, item.step)
    return tuple(item) if isinstance(item, list) else item


def weaker_keys(key):
    for index, item in enumerate(key):
        for field in ("start", "stop", "step") if isinstance(item, Slice) else ():
            yield (*key[:index], replace(item, **{field: Unknown(int)}), *key[index + 1 :])
        yield (*key[:index], Unknown(), *key[index + 1 :])


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(shapes_and_keys())
def test_indexing_matches_numpy_and_its_rule(drawn):
    shape, placed = drawn
    items = [item for item, _ in placed]
    if sum(item is ... for item in items) > 1:
        return
    numbers = np.arange(int(np.prod(shape))).reshape(shape)
    x = gt.tensor(numbers, dtype=gt.float64, names=NAMES[: len(shape)], requires_grad=True)
    key = tuple(gt.tensor(item) if isinstance(item, np.ndarray) else item for item in items)
    try:
        expected = np.asarray(numbers[tuple(items)])
    except IndexError:
        expected = None
    if expected is None:
        with pytest.raises(gt.ShapeError):
            x[key]
        return

    y = x[key]
    assert y.shape == expected.shape
    np.testing.assert_array_equal(y.numpy(), expected)
    weights = np.arange(1.0, expected.size + 1)
    y.backward(gt.tensor(weights.reshape(expected.shape)))
    sums = np.bincount(expected.ravel(), weights, numbers.size)
    np.testing.assert_array_equal(x.grad.numpy().ravel(), sums)

    spec, parts = arguments = x._meta.spec, tuple(map(described, key))
    assert admits(getitem(*arguments), y._meta.spec)
    if any(starts_outside(item, shape[axis]) for item, axis in placed):
        return
    weaker = [*weaker_values(arguments), *((spec, k) for k in weaker_keys(parts))]
    for each in weaker:
        assert admits(getitem(*each), y._meta.spec), each
    try:
        claim = getitem(*map_specs(with_variables, arguments))
    except gt.ShapeError:
        return
    assert admits(claim, y._meta.spec)


@pytest.mark.parametrize("size", [0, 1, 3])
def test_slices_clamp_as_those_of_a_list_do(size):
    numbers = [float(number) for number in range(size)]
    x = gt.tensor(numbers)
    bounds = [None, -(2**70), -4, -1, 0, 2, 3, 4, 2**70]
    for start, stop, step in itertools.product(bounds, bounds, [None, 2, -1]):
        assert x[start:stop:step].tolist() == numbers[start:stop:step]
        assert x[None][:, start:stop:step].tolist() == [numbers[start:stop:step]]


def test_a_symbolic_slice_that_starts_within_its_dim_never_claims_a_wrong_size():
    t, n = (sizes.variable(sizes.Var(name)) for name in "tn")
    minus_n = sizes.multiply(-1, n)
    bounds = [None, 0, 2, -1, -2, n, minus_n, sizes.add(n, 1), sizes.add(minus_n, -1)]
    bounds += [sizes.add(minus_n, 1), sizes.floor_divide(minus_n, 2), sizes.floor_divide(t, 2)]
    claims = 0
    for size, *parts in itertools.product([t, sizes.add(t, n)], bounds, bounds, [None, 2]):
        claim = slice_size(Slice(*parts), Axis(None, size))
        for values in itertools.product([0, 1, 4], [0, 1, 3, 7]) if claim is not None else ():

            def value(size, values=values):
                return sizes.substitute(size, lambda variable: values[variable.name == "n"])

            item = slice(*map(value, parts))
            if starts_outside(item, value(size)):
                continue
            actual = len(range(value(size))[item])
            assert value(claim) == actual, (size, parts, values)
            claims += 1
    assert claims > 500


def test_host_sequences_index_like_lists():
    x = gt.arange(12).reshape(3, 4)
    assert x[np.array([2, -3])].tolist() == x[[2, 0]].tolist() == [[8, 9, 10, 11], [0, 1, 2, 3]]
    assert x[range(3), gt.tensor([1, 0, 3])].tolist() == [1, 4, 11]
    assert x[np.int64(1), (0, 3)].tolist() == [4, 7]
    assert x[[True, False, True], 0].tolist() == [0, 8]
    assert x[0, gt.tensor(1) : gt.tensor(3)].tolist() == [1, 2]
    assert x[[]].shape == (0, 4)


def test_names_of_picked_dims():
    x = gt.zeros(batch=3, feature=4)
    assert x[[0, 2]].names == x[gt.tensor([True, False, True])].names == ("batch", "feature")
    assert x[gt.tensor([0, 1], names=("pick",))].names == ("pick", "feature")
    assert x[gt.tensor([0, 1])].names == (None, "feature")
    assert x[x == 0].names == x[[0, 1], [1, 2]].names == (None,)
